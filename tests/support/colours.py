"""Clips of one colour, with a model that sees it and a model that only tells clips apart."""

import re
import zlib

import numpy as np

from mveb_sdk import ALL_CONTEXT, ModelSpec, Sampling, evaluate, folder_tasks
from support.clips import write_clip

COLOURS = {"red": (1, -1, -1), "green": (-1, 1, -1), "blue": (-1, -1, 1), "yellow": (1, 1, -1)}


def colour_frames(colour, seed, count=2):
    """Each seed gives another texture, which says nothing of the colour."""
    texture = np.random.default_rng(seed).integers(-30, 30, (count, 4, 4, 1)).repeat(8, 1).repeat(8, 2)
    return (128 + 80 * np.array(COLOURS[colour]) + texture).astype(np.uint8)


def write_classes(folder, pattern="{colour}/{n}.mp4", colours=("red", "green", "blue"), each=3, seed=0):
    names = [(pattern.format(colour=colour, n=n), colour) for colour in colours for n in range(each)]
    for number, (name, colour) in enumerate(names, seed):
        write_clip(folder / name, colour_frames(colour, number))
    return names


class Perfect:
    spec = ModelSpec(
        name="lab/colour",
        modalities={"video", "image", "text"},
        sampling=Sampling(num_frames=2),
        ignores=ALL_CONTEXT,
    )

    def __init__(self):
        self.texts = []

    def encode_video(self, clips, context):
        return np.stack([clip.frames.mean(axis=(0, 1, 2)) / 16 - 8 for clip in clips])

    def encode_image(self, images, context):
        return np.stack([image.pixels.mean(axis=(0, 1)) / 16 - 8 for image in images])

    def encode_text(self, texts, context):
        self.texts += texts
        words = [re.findall(r"\w+", text.lower()) for text in texts]
        return np.array([np.sum([COLOURS.get(word, (0, 0, 0.01)) for word in own], axis=0) for own in words])


class Backwards(Perfect):
    """It finds the clips that are least like a text."""

    spec = Perfect.spec.replace(name="lab/backwards")

    def encode_text(self, texts, context):
        return -super().encode_text(texts, context)


class Memoriser:
    spec = ModelSpec(
        name="lab/memory", modalities={"video"}, sampling=Sampling(num_frames=2), ignores=ALL_CONTEXT
    )

    def encode_video(self, clips, context):
        return np.stack(
            [np.random.default_rng(zlib.crc32(clip.frames.tobytes())).normal(size=64) for clip in clips]
        )


def scores(model, folder, *only, **options):
    """By task name less the folder's. `only` holds such names."""
    tasks = {task.name.split(".", 1)[1]: task for task in folder_tasks(folder, **{"sound": False, **options})}
    run = evaluate(model, [tasks[name] for name in only or tasks], workers=0)
    return {name.split(".", 1)[1]: score for name, score in run.scores.items()}
