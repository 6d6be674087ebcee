"""Which files belong together, and so must not be split between learning and testing."""

import re
from collections.abc import Hashable, Iterable, Sequence

from mveb_sdk.data.faults import refuse
from mveb_sdk.data.table import Table
from mveb_sdk.media.source import Source


def declared_groups(
    table: Table, files: Sequence[Source], column: str, pattern: str | None
) -> dict[Source, str]:
    """By whole file. Groups that share a file are one."""
    names: list[tuple[Source, str | None]] = []
    if column and (table.has(column) or column != "group" or table.nearly(column)):
        names += zip(files, table.optional_texts(column), strict=True)
    if pattern:
        matches = [re.search(pattern, file.name) for file in files]
        refuse([
            f"{place}: {file.name} does not match the group pattern {pattern!r}. Correct one of them."
            for place, file, match in zip(table.places, files, matches, strict=True)
            if not match
        ])  # fmt: skip
        names += [(file, "".join(m.groups("")) or m[0]) for file, m in zip(files, matches, strict=True) if m]
    named = [(file.whole, name) for file, name in names if name]
    roots = connected(named)
    return {file: str(roots[name]) for file, name in named}


def connected(links: Iterable[tuple[Hashable, Hashable]]) -> dict[Hashable, Hashable]:
    """For each node, one node that stands for all that it is linked with: the second of some link."""
    parents: dict[Hashable, Hashable] = {}

    def root(node: Hashable) -> Hashable:
        while (parent := parents.setdefault(node, node)) != node:
            parents[node] = parents[parent]
            node = parent
        return node

    for one, other in links:
        parents[root(one)] = root(other)
    return {node: root(node) for node in list(parents)}
