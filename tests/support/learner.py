"""A small torch encoder with dropout and batch norm. As a script, it trains under DDP and evaluates."""

import json
import sys
from pathlib import Path

import numpy as np
import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.fsdp import fully_shard

from mveb_sdk import Evaluator, UsageError, evaluate
from support.toy import SPEC, retrieval, vector_of


class Learner(nn.Module):
    spec = SPEC.replace(name="toy/learner", modalities={"video", "text"})

    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(nn.Linear(16, 16), nn.BatchNorm1d(16), nn.Dropout(0.5), nn.Linear(16, 16))
        self.clips_seen = 0

    def forward(self, inputs):
        return self.net(inputs)

    def encode_video(self, clips, context):
        self.clips_seen += len(clips)
        torch.rand(1), np.random.random()  # as a model that draws random numbers would
        return self(torch.tensor(np.stack([vector_of(clip.frames.tobytes()) for clip in clips])))

    def encode_text(self, texts, context):
        return np.stack([vector_of(text.encode()) for text in texts])


def train(evaluator, seed=0, wrap=lambda model: model):
    """Evaluates between the backward pass and the step, where it could do the most harm."""
    torch.manual_seed(seed), np.random.seed(seed)
    model = Learner()
    wrapped, losses, metrics = wrap(model), [], []
    optimizer = torch.optim.Adam(model.parameters(), 0.05)
    for step in range(8):
        inputs = torch.randn(8, 16) + np.random.random()
        loss = (wrapped(inputs) - inputs).square().mean()
        loss.backward()
        if evaluator and step % 2:
            metrics.append(evaluator(wrapped))
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
    return model, losses, metrics


if __name__ == "__main__":
    dist.init_process_group("gloo")
    rank, task = dist.get_rank(), retrieval(sorted(Path(sys.argv[1]).glob("*.mp4")))
    together = Evaluator(task, distributed=True, workers=0)
    _, plain, _ = train(None, rank, nn.parallel.DistributedDataParallel)
    model, losses, _ = train(together, rank, nn.parallel.DistributedDataParallel)
    model.clips_seen = 0
    report = {"same_losses": losses == plain, "metrics": together(model), "clips": model.clips_seen}
    if rank == 0:
        report["alone"] = evaluate(model, task, workers=0).scores
    try:
        together(fully_shard(Learner()))
    except UsageError as error:
        report["sharded"] = str(error)
    dist.barrier()
    Path(sys.argv[2], f"{rank}.json").write_text(json.dumps(report))
    dist.destroy_process_group()
