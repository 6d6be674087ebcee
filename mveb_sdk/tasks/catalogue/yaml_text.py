"""YAML whose values stay text until a schema reads them: `no`, `007` and `1e5` are names too."""

from pathlib import Path
from typing import Any

import yaml

from mveb_sdk.errors import UsageError


def read_yaml(path: Path) -> Any:
    try:
        root = yaml.compose(path.read_bytes(), Loader=yaml.CSafeLoader)
        return root and _plain(root, path)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UsageError(
            f"{path}{line}: not valid YAML ({error.problem}). Indent with spaces, and put quotes around "
            "a value that holds ': ' or starts with a symbol."
        ) from None
    except yaml.YAMLError:
        raise UsageError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except RecursionError:
        raise UsageError(f"{path}: an alias refers to the block that holds it.") from None


def _plain(node: yaml.Node, path: Path) -> Any:
    if isinstance(node, yaml.SequenceNode):
        return [_plain(child, path) for child in node.value]
    if not isinstance(node, yaml.MappingNode):
        return None if node.tag.endswith(":null") else node.value
    values = {}
    for key, child in node.value:
        place = f"{path}, line {key.start_mark.line + 1}"
        if not isinstance(key, yaml.ScalarNode):
            raise UsageError(f"{place}: a key must be plain text.")
        if key.value in values:
            raise UsageError(f"{place}: {key.value!r} is given twice. Keep one.")
        values[key.value] = _plain(child, path)
    return values
