"""Evaluation in a plain loop: `python examples/training/plain_loop.py`."""

import torch
from shapes import BATCH_SIZE, LEARNING_RATE, TASKS, Pictures, ShapeModel

from mveb_sdk import Evaluator

torch.manual_seed(0)
model = ShapeModel()
optimizer = torch.optim.AdamW(model.parameters(), LEARNING_RATE)
evaluator = Evaluator(TASKS)

history = [evaluator(model)]
print(0, history[-1])
for step, batch in enumerate(torch.utils.data.DataLoader(Pictures(), BATCH_SIZE), start=1):
    model(**batch)["loss"].backward()
    optimizer.step()
    optimizer.zero_grad()
    if step % 100 == 0:
        history.append(evaluator(model))
        print(step, history[-1])
