"""A convolutional encoder of sound, run piece by piece with the result of running it whole."""

import math

import torch


class InWindows(torch.nn.Module):
    """Whole, PE-AV's encoder takes about 150 MB for each second. `steps` of its output are made at a time."""

    def __init__(self, encoder: torch.nn.Module, steps: int = 125) -> None:
        super().__init__()
        self.encoder, self.steps = encoder, steps
        self.hop, reach = 1, 0
        for layer in encoder.modules():  # which are declared in the order that they run
            if isinstance(layer, torch.nn.Conv1d):
                span, padding = (layer.kernel_size[0] - 1) * layer.dilation[0], int(layer.padding[0])
                reach += max(padding, span - padding) * self.hop
                self.hop *= layer.stride[0]
        self.margin = math.ceil(reach / self.hop)
        """The steps at a window's edge that its padding can reach, and that are dropped."""

    def forward(self, samples: torch.Tensor) -> torch.Tensor:
        total = samples.shape[-1] // self.hop
        if len(samples) * total <= self.steps:
            whole: torch.Tensor = self.encoder(samples)
            return whole
        starts = range(0, total, self.steps)
        rows = [[self._window(sound, start) for start in starts] for sound in samples.split(1)]
        return torch.cat([torch.cat(row, dim=-1) for row in rows])

    def _window(self, sound: torch.Tensor, start: int) -> torch.Tensor:
        first, end = max(0, start - self.margin), start + self.steps + self.margin
        states: torch.Tensor = self.encoder(sound[..., first * self.hop : end * self.hop])
        return states[..., start - first :][..., : self.steps]
