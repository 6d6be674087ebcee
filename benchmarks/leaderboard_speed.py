"""A leaderboard of the 33 published models, against `import mteb`. The target is a ratio under 1/3.

Both are whole processes, run in turn, after one run of each to fill the disk and bytecode caches.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from typing import Any

DATA = Path(os.environ.get("MVEB_TEST_DATA") or Path(__file__).resolve().parents[2] / "shared")
LEADERBOARD = ["-m", "mveb_sdk", "leaderboard", str(DATA / "published-results"), "--json", "--benchmark"]
COMMANDS = {
    "import mteb": ["-c", "import mteb"],
    "MVEB(video)": [*LEADERBOARD, "MVEB(video)"],
    "MVEB": [*LEADERBOARD, "MVEB"],
}


def _run(arguments: list[str]) -> tuple[float, str]:
    start = time.perf_counter()
    output = subprocess.run([sys.executable, *arguments], check=True, capture_output=True, text=True).stdout
    return time.perf_counter() - start, output


def measure(repeats: int = 5) -> dict[str, Any]:
    outputs = {name: _run(arguments)[1] for name, arguments in COMMANDS.items()}
    rounds = [{name: _run(arguments)[0] for name, arguments in COMMANDS.items()} for _ in range(repeats)]
    seconds = {name: median(times[name] for times in rounds) for name in COMMANDS}
    benchmarks = [name for name in COMMANDS if name != "import mteb"]
    return {
        "repeats": repeats,
        "median_seconds": seconds,
        "models_ranked": {name: len(json.loads(outputs[name])) for name in benchmarks},
        "ratio_to_import_mteb": {name: seconds[name] / seconds["import mteb"] for name in benchmarks},
    }


if __name__ == "__main__":
    print(json.dumps(measure(), indent=2))
