"""Imports between the packages of the core run one way, also under TYPE_CHECKING and inside functions."""

import ast
from collections import defaultdict
from graphlib import CycleError, TopologicalSorter
from importlib.util import resolve_name
from itertools import pairwise
from pathlib import Path

import pytest

CORE = Path(__file__).parents[1] / "mveb_sdk"


def imported_names(path, root):
    """Each import of the file that reaches into `root`, as the parts of its path below that."""
    package = ".".join(path.relative_to(root.parent).parts[:-1])
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                name = alias.name
                if isinstance(node, ast.ImportFrom):
                    name = f"{resolve_name('.' * node.level + (node.module or ''), package)}.{name}"
                top, *below = name.split(".")
                if top == root.name and below:
                    yield below


def find_cycle(root):
    """The imports of one cycle. A name that the top exports counts for the package that it comes from."""
    homes = {parts[-1]: parts[0] for parts in imported_names(root / "__init__.py", root)}
    imports = defaultdict(dict)
    for path in sorted(set(root.rglob("*.py")) - {root / "__init__.py"}):
        file = path.relative_to(root)
        package = file.parts[0].removesuffix(".py")
        for first, *rest in imported_names(path, root):
            if (target := first if rest else homes.get(first, first)) != package:
                imports[package].setdefault(target, file.as_posix())
    try:
        TopologicalSorter(imports).prepare()
    except CycleError as error:
        return {f"{imports[user][used]} imports {used}" for used, user in pairwise(error.args[1])}
    return set()


def test_the_core_has_no_cycle():
    assert find_cycle(CORE) == set()


@pytest.mark.parametrize(
    "closing",
    [
        "import core.high.run",
        "from core import high",
        "from core import evaluate",
        "from ..high.run import evaluate",
        "if TYPE_CHECKING:\n    from core.high.run import evaluate",
        "def later():\n    from core.high import run",
    ],
)
def test_a_cycle_is_found(tmp_path, closing):
    root = tmp_path / "core"
    for name, text in {
        "__init__.py": "if TYPE_CHECKING:\n    from core.high.run import evaluate",
        "high/run.py": "from core.middle import plan",
        "middle.py": "from core.low.types import Item",
        "low/types.py": "from core.low import other",
    }.items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text(text)
    assert find_cycle(root) == set()

    (root / "low/types.py").write_text(closing)
    assert find_cycle(root) == {
        "high/run.py imports middle",
        "middle.py imports low",
        "low/types.py imports high",
    }
