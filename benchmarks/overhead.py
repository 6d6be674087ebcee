"""One task with real X-CLIP against the bare forward pass: cold, and as a training loop's second call."""

from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import KINETICS, MODEL, imports_done, timed
from mveb_sdk import Context, Encoder, Evaluator, Parts, folder_tasks, load_model, read_video
from mveb_sdk.encoders.dispatch import Matrix, encode_batch, prepare, preprocessor_of


def _forward(encoder: Encoder, items: list[Parts]) -> Matrix:
    size = encoder.spec.batch_size
    return np.concatenate(
        [encode_batch(encoder, items[i : i + size], Context()) for i in range(0, len(items), size)]
    )


def measure() -> dict[str, Any]:
    encoder = load_model(MODEL, device="cpu")
    (task,) = (task for task in folder_tasks(KINETICS, sound=False) if task.family == "zero_shot")
    (problem,) = task.load("own", Path()).problems
    inputs = {
        side: [
            prepare(
                preprocessor_of(encoder),
                Parts(text=item.text, video=item.video and read_video(item.video, encoder.spec.sampling)),
            )
            for item in items
        ]
        for side, items in problem.sides().items()
    }
    _forward(encoder, inputs["query"][:8])
    evaluator = Evaluator(task)
    with imports_done():
        cold, run = timed(evaluator.run, encoder)
    forward, vectors = timed(lambda: {side: _forward(encoder, items) for side, items in inputs.items()})
    scoring, _ = timed(problem.score, vectors, "cosine", task.main_score)
    second, _ = timed(evaluator, encoder)
    return {
        "seconds": {"forward": forward, "scoring": scoring, "cold": cold, "second": second},
        "cold_phases": dict(run.seconds),
        "cold_over_forward": cold / forward,
        "second_over_forward_and_scoring": second / (forward + scoring),
    }
