"""Evaluation under Lightning: `python examples/training/with_lightning.py`."""

import torch
from lightning.pytorch import LightningModule, Trainer, seed_everything
from lightning.pytorch.loggers import CSVLogger
from shapes import BATCH_SIZE, LEARNING_RATE, STEPS, TASKS, Pictures, ShapeModel

from mveb_sdk import Evaluator
from mveb_sdk.training.lightning import MvebLightningCallback


class Learner(LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.model = ShapeModel()

    def training_step(self, batch: dict[str, torch.Tensor]) -> torch.Tensor:
        loss: torch.Tensor = self.model(**batch)["loss"]
        return loss

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(self.parameters(), LEARNING_RATE)


seed_everything(0)
callback = MvebLightningCallback(Evaluator(TASKS), every_n_steps=100, encoder=lambda learner: learner.model)
trainer = Trainer(
    max_steps=STEPS, callbacks=[callback], logger=CSVLogger("out", "lightning"), enable_checkpointing=False
)
trainer.fit(Learner(), torch.utils.data.DataLoader(Pictures(), BATCH_SIZE))
print({name: round(value.item(), 3) for name, value in trainer.callback_metrics.items()})
