"""Runs the commands on one world, and holds what they say against its truth."""

import io
import json
import shutil
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass

import pytest

from mveb_sdk.cli.main import main
from support.worlds import World

WORTHLESS = ("blind", "memorising", "unit-knowing")


@dataclass
class Outcome:
    seed: int
    task: str
    perfect: float
    moved_by_rescaling: float
    covered: list
    """Whether the truth is in the fair model's interval, and in that of its gap to the perfect one."""
    winner: str | None
    """Among the worthless models."""


def command(*arguments):
    out, messages = io.StringIO(), io.StringIO()
    with redirect_stdout(out), redirect_stderr(messages), pytest.raises(SystemExit) as stop:
        main([*map(str, arguments)])
    assert not stop.value.code, f"{arguments}: {messages.getvalue()}{out.getvalue()}"
    return json.loads(out.getvalue()) if "--json" in arguments else None


def play(seed, footage):
    world, place = World(seed), footage.parent / f"world-{seed}"
    folder, out, fakes = world.write_folder(place / "clips", footage), place / "out", place / "fakes"
    models, name = world.models(), f"clips.{world.task}"
    files = {model: world.write_vectors(place / f"{model}.parquet", *own) for model, own in models.items()}
    files["rescaled"] = world.write_vectors(place / "rescaled.parquet", *models["fair"], is_rescaled=True)
    limit = ["--limit", 40] if world.is_limited else []

    def scores(models, output, *options):
        named = [word for model in models for word in ("--model", files[model])]
        common = ["--data", folder, "--only", name, "--workers", 0, "--output", output, "--json"]
        runs = command("evaluate", *named, *common, *limit, *options)
        return {run["model"].removeprefix("vectors/"): run["scores"].get(name) for run in reversed(runs)}

    real = scores(["perfect", "fair", "rescaled"], out, *world.experiment)
    scores(WORTHLESS, fakes)
    truth = world.true_score()
    compared = command("compare", *(main_run(out, model) for model in ("fair", "perfect")), "--json")
    low, high = compared["tasks"][0]["interval"]
    covered, winner = [low <= 1 - truth <= high], None
    if not world.is_limited:  # a trial is never ranked
        rows = command("leaderboard", out, "--per-task", "--json")
        low, high = next(row["interval"] for row in rows if row["model"] == "vectors/fair")
        covered.append(low <= truth <= high)
        (verdict,) = command("leaderboard", fakes, "--verdict", "--json")
        winner = verdict["model"].removeprefix("vectors/") if verdict["is_clear"] else None
    command("report", out)
    checks_labels = ["--model", files["fair"]] if world.task == "zero-shot.v" else []
    command("audit", folder, "--workers", 0, "--show", 2, "--output", place / "audit", *checks_labels)
    shutil.rmtree(place)
    return Outcome(seed, world.task, real["perfect"], abs(real["fair"] - real["rescaled"]), covered, winner)


def main_run(out, model):
    return min(out.glob(f"results/*{model}/**/clips.*.json"), key=lambda path: len(str(path))).parent
