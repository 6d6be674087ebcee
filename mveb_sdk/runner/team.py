"""Messages between ranks, over a Gloo group of our own.

One thread on each rank swaps mail with the leader many times a second, whatever the main thread is
doing. So vectors reach the leader's store batch by batch, and a dead rank is noticed at once.
"""

import queue
import threading
import time
from dataclasses import dataclass
from datetime import timedelta
from types import TracebackType
from typing import Any, Self

import torch.distributed as dist

from mveb_sdk.errors import DistributedError, UsageError

LEADER = 0
SILENCE_LIMIT = timedelta(minutes=5)
_SECONDS_BETWEEN_ROUNDS = 0.02


@dataclass(frozen=True)
class _End:
    problem: str | None = None


class Team:
    def __init__(self) -> None:
        if not dist.is_initialized():
            raise UsageError("distributed=True needs torch.distributed.init_process_group to have run.")
        self.rank, self.size = dist.get_rank(), dist.get_world_size()
        self._outbox: queue.SimpleQueue[tuple[int, Any]] = queue.SimpleQueue()
        self._inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._courier = threading.Thread(target=self._swap_until_the_end, name="mveb-team", daemon=True)

    def __enter__(self) -> Self:
        try:
            self._group: Any = dist.new_group(backend="gloo", timeout=SILENCE_LIMIT)
        except RuntimeError as error:
            raise DistributedError(f"Not every rank joined the evaluation: {error}") from None
        self._courier.start()
        return self

    def __exit__(self, _: object, error: BaseException | None, __: TracebackType | None) -> None:
        if error:
            self.send(LEADER, _End(f"Rank {self.rank} stopped with {type(error).__name__}: {error}"))
        elif self.rank == LEADER:
            self.send(LEADER, _End())
        self._courier.join()
        dist.destroy_process_group(self._group)

    def send(self, rank: int, message: Any) -> None:
        self._outbox.put((rank, message))

    def receive(self, wait: bool = True) -> Any:
        """The next message, or `None` if there is none yet. Raises once any rank has failed."""
        try:
            message = self._inbox.get(block=wait)
        except queue.Empty:
            return None
        if isinstance(message, _End):
            raise DistributedError(f"{message.problem} Finished vectors are kept in the cache, if it is on.")
        return message

    def _swap_until_the_end(self) -> None:
        while True:
            try:
                mail = self._swap()
            except Exception as error:
                reason = str(error).strip().splitlines()[0]
                mail = [_End(f"Rank {self.rank} lost contact with another rank, which died ({reason}).")]
            for message in mail:
                self._inbox.put(message)
            if any(isinstance(message, _End) for message in mail):
                return
            time.sleep(_SECONDS_BETWEEN_ROUNDS)

    def _swap(self) -> list[Any]:
        outgoing = [self._outbox.get() for _ in range(self._outbox.qsize())]
        gathered: list[Any] | None = [None] * self.size if self.rank == LEADER else None
        dist.gather_object(outgoing, gathered, dst=LEADER, group=self._group)
        by_rank = gathered and [
            [message for sent in gathered for to, message in sent if to == rank or isinstance(message, _End)]
            for rank in range(self.size)
        ]
        received: list[Any] = [None]
        dist.scatter_object_list(received, by_rank, src=LEADER, group=self._group)
        return list(received[0])
