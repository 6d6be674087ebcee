"""`mveb-sdk models` against `import mteb`, as whole processes in turn."""

from statistics import median
from typing import Any

from benchmarks.harness import timed_process

COMMANDS = {"models": ("-m", "mveb_sdk", "models"), "import mteb": ("-c", "import mteb")}


def measure(repeats: int = 3) -> dict[str, Any]:
    rounds = [
        {name: timed_process(*words)[0] for name, words in COMMANDS.items()} for _ in range(repeats + 1)
    ]
    seconds = {name: median(times[name] for times in rounds[1:]) for name in COMMANDS}
    return {"median_seconds": seconds, "ratio_to_import_mteb": seconds["models"] / seconds["import mteb"]}
