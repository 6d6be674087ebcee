"""Fine-tunes ResNet-18 on labelled clips and keeps the best step: `python fine_tune_resnet.py CLIPS`.

CLIPS holds a metadata.csv with `file_name`, `label` and `split`. Only its `train` clips are trained on.
"""

import csv
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import timm
import torch
from lightning.pytorch import LightningModule, Trainer, seed_everything
from lightning.pytorch.callbacks import ModelCheckpoint
from PIL import Image, ImageOps
from torch.utils.data import DataLoader, TensorDataset

from mveb_sdk import (
    ALL_CONTEXT,
    Clip,
    Context,
    Evaluator,
    ModelSpec,
    Preprocessor,
    Sampling,
    folder_tasks,
    read_video,
    table_tasks,
)
from mveb_sdk.training.lightning import MvebLightningCallback

SIDE, STEPS, EVERY = 96, 60, 10
MEAN, DEVIATION = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])


class Shrink(Preprocessor):
    def video(self, clip: Clip) -> Clip:
        small = [np.asarray(ImageOps.fit(Image.fromarray(frame), (SIDE, SIDE))) for frame in clip.frames]
        return replace(clip, frames=np.stack(small))


class Frames(LightningModule):
    """It learns to classify single frames. A clip's vector is the mean of its frames'."""

    spec = ModelSpec(
        name="example/resnet18", modalities={"video"}, sampling=Sampling(num_frames=4), ignores=ALL_CONTEXT
    )
    preprocessor = Shrink()

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.save_hyperparameters()
        self.resnet = timm.create_model("hf-hub:timm/resnet18.a1_in1k", pretrained=True, num_classes=0)
        self.head = torch.nn.Sequential(torch.nn.Dropout(0.2), torch.nn.Linear(512, classes))

    def forward(self, frames: torch.Tensor) -> torch.Tensor:
        pixels = (frames.to(self.device) / 255 - MEAN.to(self.device)) / DEVIATION.to(self.device)
        vectors: torch.Tensor = self.resnet(pixels.permute(0, 3, 1, 2))
        return vectors

    def encode_video(self, clips: Sequence[Clip], context: Context) -> torch.Tensor:
        frames = torch.from_numpy(np.stack([clip.frames for clip in clips]))
        vectors: torch.Tensor = self(frames.flatten(0, 1)).unflatten(0, frames.shape[:2]).mean(1)
        return vectors

    def training_step(self, batch: list[torch.Tensor]) -> torch.Tensor:
        return torch.nn.functional.cross_entropy(self.head(self(batch[0])), batch[1])

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(self.parameters(), 2e-4)


folder = Path(sys.argv[1])
with (folder / "metadata.csv").open(encoding="utf-8-sig") as file:
    table = list(csv.DictReader(file))
rows = [row for row in table if row["split"] == "train"]
classes = sorted({row["label"] for row in rows})
clips = [Shrink().video(read_video(folder / row["file_name"], Sampling(num_frames=8))) for row in rows]
labels = [classes.index(row["label"]) for row, clip in zip(rows, clips, strict=True) for _ in clip.frames]
pictures = TensorDataset(torch.from_numpy(np.concatenate([c.frames for c in clips])), torch.tensor(labels))

seed_everything(0)
model = Frames(len(classes))
# Clustering takes every clip of a table, so it gets one without those that are trained on.
others = [{"file_name": row["file_name"], "label": row["label"]} for row in table if row["split"] != "train"]
held_out = table_tasks(others, root=folder, name="held-out", sound=False)
tasks = [task for task in folder_tasks(folder, sound=False) if task.family == "classification"]
tasks += [task for task in held_out if task.family == "clustering"]
evaluator = Evaluator(tasks, output="out/resnet")
evaluator(model, step=0)
best = ModelCheckpoint("out/resnet-checkpoints", monitor="mveb/mean", mode="max", every_n_train_steps=EVERY)
callbacks = [MvebLightningCallback(evaluator, every_n_steps=EVERY), best]
Trainer(max_steps=STEPS, callbacks=callbacks, logger=False, devices=1).fit(
    model, DataLoader(pictures, 24, shuffle=True)
)

reloaded = evaluator(Frames.load_from_checkpoint(best.best_model_path))["mveb/mean"]
print(*evaluator.history, sep="\n")
print(f"{best.best_model_path} was kept with {best.best_model_score:.6f}, and scores {reloaded:.6f} again.")
