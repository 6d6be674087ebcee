"""A small torch encoder with dropout and batch norm, and a loop that trains it."""

import numpy as np
import torch
from torch import nn

from support.toy import SPEC, vector_of


def features(clips):
    return torch.tensor(np.stack([vector_of(clip.frames.tobytes()) for clip in clips]))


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
        return self(features(clips))

    def encode_text(self, texts, context):
        return np.stack([vector_of(text.encode()) for text in texts])


def train(evaluator, seed=0, wrap=lambda model: model, make=Learner, encoder=lambda model: model):
    """Evaluates between the backward pass and the step, where it could do the most harm."""
    torch.manual_seed(seed), np.random.seed(seed)
    model = make()
    wrapped, losses, metrics = wrap(model), [], []
    optimizer = torch.optim.Adam(wrapped.parameters(), 0.05)
    for step in range(8):
        inputs = torch.randn(8, 16) + np.random.random()
        loss = (wrapped(inputs) - inputs).square().mean()
        loss.backward()
        if evaluator and step % 2:
            metrics.append(evaluator(encoder(wrapped)))
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
    return model, losses, metrics
