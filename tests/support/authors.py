"""Sound toy adapters, for tests to break."""

import numpy as np

from mveb_sdk import ALL_CONTEXT, ModelSpec, Sampling

SIZE = 32
_PROJECTION = np.random.default_rng(0).normal(size=(1000, SIZE)) / 10


def noise(text):
    return np.random.default_rng([0, *text.encode()]).normal(size=SIZE)


def pooled(values):
    """A fixed random projection of a thousand evenly spaced values."""
    picked = values.ravel()[np.linspace(0, values.size - 1, 1000).astype(int)]
    scaled = picked / 255 - 0.5 if values.dtype == np.uint8 else picked + 0.01
    return scaled @ _PROJECTION


class Sound:
    def __init__(self, **changes):
        self.spec = ModelSpec(
            name="toy/sound",
            modalities={"text", "image", "video", "audio"},
            sampling=Sampling(num_frames=4),
            ignores=ALL_CONTEXT,
        ).replace(**changes)

    def encode_text(self, texts, context):
        return np.stack([noise(text) for text in texts])

    def encode_image(self, images, context):
        return np.stack([pooled(image.pixels) for image in images])

    def encode_video(self, clips, context):
        return np.stack([pooled(clip.frames) for clip in clips])

    def encode_audio(self, waveforms, context):
        return np.stack([pooled(waveform.samples) for waveform in waveforms])


class Joint(Sound):
    def __init__(self, **changes):
        super().__init__(fusion="joint", **changes)

    def encode_joint(self, items, context):
        parts = [
            getattr(self, f"encode_{name}")([getattr(item, name) for item in items], context)
            for name in items[0].modalities
        ]
        return np.tanh(np.mean(parts, axis=0))
