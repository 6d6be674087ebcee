"""Things that belong together because a chain of links joins them."""

from collections.abc import Hashable, Iterable
from typing import Generic, TypeVar

T = TypeVar("T", bound=Hashable)


class UnionFind(Generic[T]):
    def __init__(self) -> None:
        self._parents: dict[T, T] = {}

    def root(self, member: T) -> T:
        """The member that stands for its group."""
        while (parent := self._parents.setdefault(member, member)) != member:
            self._parents[member] = self._parents[parent]
            member = parent
        return member

    def join(self, first: T, *others: T) -> None:
        """The group of `first` takes in those of the others."""
        root = self.root(first)
        for other in others:
            self._parents[self.root(other)] = root

    def roots(self) -> dict[T, T]:
        return {member: self.root(member) for member in list(self._parents)}

    def groups(self) -> list[list[T]]:
        """Those of two or more."""
        members: dict[T, list[T]] = {}
        for member, root in self.roots().items():
            members.setdefault(root, []).append(member)
        return [group for group in members.values() if len(group) > 1]


def connected(links: Iterable[tuple[Hashable, Hashable]]) -> dict[Hashable, Hashable]:
    """For each node, one node that stands for all that it is linked with: the second of some link."""
    groups = UnionFind[Hashable]()
    for one, other in links:
        groups.join(other, one)
    return groups.roots()
