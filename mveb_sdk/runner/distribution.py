"""Sharing the encoding among ranks. Only the leader plans, scores, writes and opens the store."""

import socket
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from mveb_sdk.errors import DistributedError
from mveb_sdk.runner.encoding import Encoding, Share
from mveb_sdk.runner.live import copy_of_buffers, with_buffers
from mveb_sdk.runner.plan import deal
from mveb_sdk.runner.run import Run
from mveb_sdk.runner.team import LEADER, Team
from mveb_sdk.runner.units import Outcome, Unit
from mveb_sdk.runner.variants import live_encoders
from mveb_sdk.tasks.task import Task, TaskData


@dataclass(frozen=True)
class _Order:
    share: Share
    host: str
    setup: list[Any]
    task_names: list[str]
    buffers: list[Any]


class _ShareDone:
    pass


def _setup(local: Encoding) -> list[Any]:
    return [
        (variant.subject.identity or variant.subject.spec.name, variant.sampling, local.decoder.version)
        for variant in local.variants
    ]


def encode_together(
    team: Team, local: Encoding, loaded: dict[str, TaskData], work: Share, is_wanted: Callable[[Unit], bool]
) -> Iterator[Outcome]:
    own, *others = (Share(groups, work.stamps) for groups in deal(work.groups, team.size))
    buffers = copy_of_buffers(live_encoders(local.variants))
    for rank, share in enumerate(others, start=1):
        team.send(rank, _Order(share, socket.gethostname(), _setup(local), list(loaded), buffers))
    busy = len(others)

    def arrivals(wait: bool) -> Iterator[Outcome]:
        nonlocal busy
        while (busy or not wait) and (message := team.receive(wait)):
            if isinstance(message, _ShareDone):
                busy -= 1
            else:
                yield message

    for outcome in local.outcomes(own, is_wanted):
        yield outcome
        yield from arrivals(wait=False)
    yield from local.clock.timed("waiting for other ranks", arrivals(wait=True))


def follow(team: Team, local: Encoding, tasks: Sequence[Task]) -> list[Run]:
    """Encode what the leader sends, until it sends the runs."""
    settings = local.settings
    while isinstance(order := team.receive(), _Order):
        if order.setup != _setup(local):
            raise DistributedError("its model, adapter, sampling or decoder differs from that of rank 0.")
        if order.host != socket.gethostname():
            for task in tasks:
                if task.name in order.task_names:
                    task.load(settings.protocol, settings.cache_dir)  # brings the media to this machine
        with with_buffers(live_encoders(local.variants), order.buffers):
            for outcome in local.outcomes(order.share):
                team.send(LEADER, outcome)
                team.receive(wait=False)  # raises if the run has ended elsewhere
        team.send(LEADER, _ShareDone())
    return list(order)
