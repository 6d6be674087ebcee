"""A tiny video-text model, and pictures to train it on. The starter suite is its held-out test."""

import random
from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import nn
from torch.nn import functional

from mveb_sdk import ALL_CONTEXT, Clip, Context, ModelSpec, Preprocessor, Sampling

SIDE = 40
STEPS = 300
BATCH_SIZE = 32
LEARNING_RATE = 3e-3
TASKS = ["starter.zero-shot.v", "starter.retrieval.t2v"]

COLOURS = {"red": (220, 30, 30), "green": (20, 170, 50), "blue": (30, 70, 230), "yellow": (245, 215, 20)}
SHAPES = ["circle", "square", "triangle", "cross"]
WORDS = [*COLOURS, *SHAPES]
CLASSES = list(product(COLOURS, SHAPES))


class Shrink(Preprocessor):
    def video(self, clip: Clip) -> Clip:
        small = [np.asarray(Image.fromarray(frame).resize((SIDE, SIDE))) for frame in clip.frames]
        return replace(clip, frames=np.stack(small))


class ShapeModel(nn.Module):
    spec = ModelSpec(
        name="example/shapes",
        modalities={"video", "text"},
        sampling=Sampling(num_frames=2),
        ignores=ALL_CONTEXT,
    )
    preprocessor = Shrink()

    def __init__(self) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for before, after in ((3, 16), (16, 32), (32, 32)):
            layers += [nn.Conv2d(before, after, 5, stride=2, padding=2), nn.BatchNorm2d(after), nn.ReLU()]
        self.vision = nn.Sequential(
            *layers, nn.AdaptiveMaxPool2d(1), nn.Flatten(), nn.Dropout(0.05), nn.Linear(32, 16)
        )
        self.words = nn.Linear(len(WORDS), 16)

    def encode_video(self, clips: Sequence[Clip], context: Context) -> torch.Tensor:
        frames = torch.from_numpy(np.stack([clip.frames for clip in clips]))
        return self._pictures(frames.flatten(0, 1)).view(*frames.shape[:2], -1).mean(1)

    def encode_text(self, texts: Sequence[str], context: Context) -> torch.Tensor:
        counts = torch.tensor([[float(word in text.split()) for word in WORDS] for text in texts])
        vectors: torch.Tensor = self.words(counts.to(self.words.weight.device))
        return vectors

    def _pictures(self, pictures: torch.Tensor) -> torch.Tensor:
        vectors: torch.Tensor = self.vision(pictures.to(self.words.weight.device).permute(0, 3, 1, 2) / 255)
        return vectors

    def forward(self, pictures: torch.Tensor, labels: torch.Tensor) -> dict[str, torch.Tensor]:
        texts = self.encode_text([" ".join(words) for words in CLASSES], Context())
        similarity = functional.cosine_similarity(self._pictures(pictures)[:, None], texts, dim=2)
        return {"loss": functional.cross_entropy(10 * similarity, labels)}


class Pictures(torch.utils.data.Dataset[dict[str, torch.Tensor]]):
    def __len__(self) -> int:
        return STEPS * BATCH_SIZE

    def __getitem__(self, index: int) -> dict[str, torch.Tensor]:
        draw_at = random.Random(index)
        label = draw_at.randrange(len(CLASSES))
        colour, shape = COLOURS[CLASSES[label][0]], CLASSES[label][1]
        x, y, r = draw_at.uniform(20, 60), draw_at.uniform(20, 60), draw_at.uniform(13, 19)
        picture = Image.new("RGB", (80, 80), (draw_at.randint(220, 255),) * 3)
        draw = ImageDraw.Draw(picture)
        if shape == "circle":
            draw.circle((x, y), r, colour)
        elif shape == "triangle":
            draw.polygon([(x, y - r), (x + r, y + r), (x - r, y + r)], colour)
        else:
            for w, h in [(0.9 * r, 0.9 * r)] if shape == "square" else [(r, r / 3), (r / 3, r)]:
                draw.rectangle((x - w, y - h, x + w, y + h), colour)
        pixels = np.array(picture.resize((SIDE, SIDE)))
        return {"pictures": torch.from_numpy(pixels), "labels": torch.tensor(label)}
