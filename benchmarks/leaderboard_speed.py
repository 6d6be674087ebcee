"""A leaderboard of the 33 published models, against `import mteb`. The target is a ratio under 1/3.

Both are whole processes, run in turn, after one run of each to fill the disk and bytecode caches.
"""

import json
from statistics import median
from typing import Any

from benchmarks.harness import SHARED, timed_process

LEADERBOARD = ["-m", "mveb_sdk", "leaderboard", str(SHARED / "published-results"), "--json", "--benchmark"]
COMMANDS = {
    "import mteb": ["-c", "import mteb"],
    "MVEB(video)": [*LEADERBOARD, "MVEB(video)"],
    "MVEB": [*LEADERBOARD, "MVEB"],
}


def measure(repeats: int = 3) -> dict[str, Any]:
    outputs = {name: timed_process(*arguments)[1] for name, arguments in COMMANDS.items()}
    rounds = [
        {name: timed_process(*arguments)[0] for name, arguments in COMMANDS.items()} for _ in range(repeats)
    ]
    seconds = {name: median(times[name] for times in rounds) for name in COMMANDS}
    benchmarks = [name for name in COMMANDS if name != "import mteb"]
    return {
        "repeats": repeats,
        "median_seconds": seconds,
        "models_ranked": {name: len(json.loads(outputs[name])) for name in benchmarks},
        "ratio_to_import_mteb": {name: seconds[name] / seconds["import mteb"] for name in benchmarks},
    }
