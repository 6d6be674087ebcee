"""A model whose quality at each step is scripted, and lies wholly in its weights."""

import numpy as np
import torch
from torch import nn

from mveb_sdk import Sampling, read_video
from support.learner import features
from support.toy import SPEC, vector_of

NOISE = [9.0, 5.0, 3.5, 0.1, 2.5, 4.0, 6.0, 7.0, 8.0]
"""By step. The third is the best, and lies in the middle of an epoch of two."""
BEST_STEP = 3


class Wandering(nn.Module):
    """Plain gradient descent at a rate of 1 takes its one weight through `NOISE`."""

    spec = SPEC.replace(name="toy/wandering", modalities={"video", "text"})

    def __init__(self, clips, noise=NOISE[0]):
        super().__init__()
        self.noise = nn.Parameter(torch.tensor(noise))
        self.answers = features([read_video(clip, Sampling(num_frames=4)) for clip in clips])

    def loss(self, step):
        return (self.noise - NOISE[step + 1]).square() / 2

    def encode_video(self, clips, context):
        return features(clips)

    def encode_text(self, texts, context):
        scramble = torch.tensor(np.stack([vector_of(text.encode()) for text in texts]))
        return self.answers[[int(text.split()[1]) for text in texts]] + self.noise * scramble
