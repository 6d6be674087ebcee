"""Seeded folders in which the truth is known, and files of vectors from models whose worth is known."""

import csv
import shutil
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from sklearn.cluster import KMeans
from sklearn.metrics import average_precision_score, balanced_accuracy_score, v_measure_score

from support.clips import write_clip
from support.copies import reencode

BY_CLASS = (
    "classification.v",
    "zero-shot.v",
    "clustering.v",
    "pairs.v",
    "qa.v",
    "tags.v",
    "zero-shot-tags.v",
)
BY_SCENE = ("retrieval.t2v", "retrieval.v2t", "search.t2v", "moments.t2v")
TASKS = (*BY_CLASS, *BY_SCENE)
EXPERIMENTS = ((), (), ("--precision", "int8,binary"), ("--dimensions", "3"))
NAMES = ("walk", "fall", "wave", "outdoors")
"""Three classes, and a further tag."""
QUESTION = "What happens?"
FILES, SECONDS = 200, 20
SIGNAL = 2.0
"""How far the fair model's classes stand out of its noise."""
SHARE_SEEN = 0.7
"""Of the scenes, by the fair model."""


def write_footage(folder):
    """Videos that have nothing in common, each with a re-encoded copy."""
    for number in range(FILES):
        cells = np.random.default_rng(number).integers(30, 225, (SECONDS, 4, 4, 3), np.uint8)
        write_clip(folder / f"{number}.mp4", cells.repeat(8, 1).repeat(8, 2), fps=1)
        reencode(folder / f"{number}.mp4", folder / f"{number}-again.mp4", crf="20")
    return folder


@dataclass(frozen=True)
class Clip:
    name: str
    footage: str
    span: tuple
    scene: int
    """Shared with its copies."""
    unit: int
    group: str
    tags: tuple
    """Its class comes first."""
    split: str


class World:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.task = TASKS[seed % len(TASKS)]
        flags = (self.random.random(8) < [0.5, 0.5, 0.5, 0.5, 0.5, 0.5, 0.5, 0.2]).tolist()
        self.has_split, self.has_groups, self.has_segments, self.has_copies, self.is_skewed = flags[:5]
        self.units_share_a_class, self.units_share_errors, self.is_limited = flags[5:]
        self.has_segments |= self.task == "moments.t2v"
        self.experiment = EXPERIMENTS[self.random.integers(len(EXPERIMENTS))]
        self.shares = (0.7, 0.2, 0.1) if self.is_skewed else (1 / 3,) * 3
        self.clips = self._originals()
        self.scenes = len(self.clips)
        self.clips += self._copies() if self.has_copies else []

    def _originals(self):
        clips, files = [], iter(self.random.permutation(FILES).tolist())
        units = int(self.random.integers(30, 50))
        for unit in range(units * (1 + self.has_split)):
            split = "train" if unit >= units else "test"
            is_seeded = unit % units < 12  # four units of each class, or the table would be refused
            shared = unit % units % 3 if is_seeded else self.random.choice(3, p=self.shares)
            for file in (next(files) for _ in range(self.random.integers(1, 3) if self.has_groups else 1)):
                for span in self._spans():
                    is_shared = is_seeded or self.units_share_a_class
                    label = int(shared if is_shared else self.random.choice(3, p=self.shares))
                    tags = (label, 3) if self.random.random() < 0.3 else (label,)
                    name = f"{file}.mp4"
                    clips.append(Clip(name, name, span, len(clips), unit, f"source {unit}", tags, split))
        return clips

    def _spans(self):
        cuts = (0, int(self.random.integers(3, 9)), int(self.random.integers(12, 18)), SECONDS)
        return list(pairwise(cuts)) if self.has_segments else [(None, None)]

    def _copies(self):
        """Without a group, and all in the test split, so that those of training clips leak."""
        names = sorted({clip.name for clip in self.clips})
        copied = {name: self.random.choice(["", "-again"]) for name in names if self.random.random() < 0.25}
        return [
            replace(
                clip,
                name=f"copy-{clip.name}",
                footage=clip.name.replace(".", f"{copied[clip.name]}."),
                group="",
                split="test",
            )
            for clip in self.clips
            if clip.name in copied
        ]

    def write_folder(self, folder, footage):
        folder.mkdir(parents=True)
        for name, source in {clip.name: clip.footage for clip in self.clips}.items():
            shutil.copy(footage / source, folder / name)
        rows = [self._row(self.clips[row]) for row in self.random.permutation(len(self.clips))]
        with (folder / "metadata.csv").open("w", newline="") as file:
            csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
        return folder

    def _row(self, clip):
        row = {"file_name": clip.name}
        row |= dict(zip(("start_s", "end_s"), clip.span, strict=True)) if self.has_segments else {}
        row |= {"group": clip.group} if self.has_groups else {}
        row |= {"split": clip.split} if self.has_split else {}
        if self.task in BY_SCENE:
            return row | {"query" if "search" in self.task else "caption": f"scene {clip.scene}"}
        if "tags" in self.task:
            return row | {"tags": ";".join(NAMES[tag] for tag in clip.tags)}
        if self.task == "qa.v":
            options = {f"option_{n}": NAMES[label] for n, label in enumerate(self.random.permutation(3))}
            return row | {"question": QUESTION, **options, "answer": NAMES[clip.tags[0]]}
        return row | {"label": NAMES[clip.tags[0]]}

    def models(self):
        """By name, a vector for each scene and one for each class or caption."""
        originals = self.clips[: self.scenes]
        units = [clip.unit for clip in originals]
        errors = units if self.units_share_errors else list(range(self.scenes))
        if self.task in BY_SCENE:
            texts = perfect = self.random.normal(size=(self.scenes, 256))
            fair = perfect * np.where(self.random.random((self.scenes, 1)) < SHARE_SEEN, 1, -1)[errors]
        else:
            texts = np.eye(4, 6)
            perfect = np.array([texts[list(self._shown(clip))].sum(axis=0) for clip in originals])
            fair = seen_fairly(perfect, self.random.normal(size=perfect.shape)[errors])

        def noise(like=perfect):
            return self.random.normal(size=like.shape)

        is_learnt = np.array([[clip.split == "train"] for clip in originals])
        favourite = noise(texts)
        return {
            "perfect": (perfect, texts),
            "fair": (fair, texts),
            "blind": (favourite[0] + noise() / 2, favourite),
            "memorising": (np.where(is_learnt, perfect, noise()), texts),
            "unit-knowing": (noise()[units] + noise() / 5, noise(texts)),
        }

    def _shown(self, clip):
        return clip.tags if "tags" in self.task else clip.tags[:1]

    def write_vectors(self, path, scenes, texts, is_rescaled=False):
        rows = [(clip.name, *clip.span, None, scenes[clip.scene]) for clip in self.clips]
        if self.task == "moments.t2v":
            cells = {(c.name, second): scenes[c.scene] for c in self.clips for second in range(*c.span)}
            rows = [
                (name, second, second + 2, None, vector + cells[name, second + 1])
                for (name, second), vector in cells.items()
                if second + 1 < SECONDS
            ]
        if self.task in BY_SCENE:
            said = {f"scene {scene}": vector for scene, vector in enumerate(texts)}
        else:
            said = {form + name: texts[n] for n, name in enumerate(NAMES) for form in ("", "a video of ")}
            said[QUESTION] = np.eye(6)[5]
        rows += [(None, None, None, text, vector) for text, vector in said.items()]
        *cells, vectors = zip(*rows, strict=True)
        lengths = 10 ** self.random.uniform(-2, 2, (len(rows), 1)) if is_rescaled else 1
        columns = dict(zip(("file_name", "start", "end", "text"), cells, strict=True))
        pq.write_table(pa.table(columns | {"vector": list(np.float32(np.array(vectors) * lengths))}), path)
        return path

    def true_score(self):
        """What the fair model scores on endless clips of this world."""
        if self.task in BY_SCENE:
            return SHARE_SEEN
        labels = [clip.tags[0] for clip in self.clips[: self.scenes] if clip.split == "test"]
        return _true_score(self.task, tuple(np.round(np.bincount(labels) / len(labels), 2)))


def seen_fairly(perfect, noise):
    """A large fifth value keeps all lengths alike, so that the first four decide."""
    return SIGNAL * perfect + noise * [1, 1, 1, 1, 0, 0] + [0, 0, 0, 0, 20, 0]


@cache
def _true_score(task, shares):
    random, size = np.random.default_rng(0), 20_000
    labels = random.choice(3, size, p=np.array(shares) / sum(shares))

    def seen(truth):
        return seen_fairly(truth, random.normal(size=truth.shape))[:, :4]

    truth = np.eye(6)[labels]
    if "tags" in task:
        truth[:, 3] = random.random(size) < 0.3
        vectors = seen(truth)
        if task == "tags.v":  # a probe also learns that the classes exclude each other
            with_constant = np.column_stack([vectors, np.ones(size)])
            vectors = with_constant @ np.linalg.lstsq(with_constant, truth[:, :4])[0]
        return average_precision_score(truth[:, :4], vectors)
    if task == "clustering.v":
        return v_measure_score(labels, KMeans(3, n_init=3, random_state=0).fit_predict(seen(truth)))
    if task == "pairs.v":
        strangers = np.eye(6)[(labels + random.integers(1, 3, size)) % 3]
        distances = [np.linalg.norm(seen(truth) - seen(other), axis=1) for other in (truth, strangers)]
        return average_precision_score([1] * size + [0] * size, -np.concatenate(distances))
    return balanced_accuracy_score(labels, seen(truth)[:, :3].argmax(axis=1))
