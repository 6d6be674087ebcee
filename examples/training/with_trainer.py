"""Evaluation under the Hugging Face Trainer: `python examples/training/with_trainer.py`."""

from shapes import BATCH_SIZE, LEARNING_RATE, STEPS, TASKS, Pictures, ShapeModel
from transformers import Trainer, TrainingArguments, set_seed

from mveb_sdk import Evaluator
from mveb_sdk.training.trainer import MvebTrainerCallback

set_seed(0)
arguments = TrainingArguments(
    output_dir="out/trainer",
    max_steps=STEPS,
    per_device_train_batch_size=BATCH_SIZE,
    learning_rate=LEARNING_RATE,
    lr_scheduler_type="constant",
    logging_steps=100,
    save_strategy="no",
    report_to="none",
)
trainer = Trainer(ShapeModel(), arguments, train_dataset=Pictures())
trainer.add_callback(MvebTrainerCallback(trainer, Evaluator(TASKS), every_n_steps=100))  # type: ignore[arg-type]
trainer.train()
