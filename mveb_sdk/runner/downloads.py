"""Fetching the stages' media in the background, in their order, within the disk's room and the budget."""

import logging
import shutil
import threading
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import takewhile
from pathlib import Path
from typing import Self

from mveb_sdk.data.cache import ClipStore
from mveb_sdk.data.references import Needs, Piece, parallel_pieces
from mveb_sdk.errors import StorageError, UsageError
from mveb_sdk.progress import Progress
from mveb_sdk.runner.loading import Stage
from mveb_sdk.runner.settings import Settings

logger = logging.getLogger(__name__)
_STAGES_AT_ONCE = 8


def size_text(size: float) -> str:
    return f"{size / 1e9:.3g} GB" if size >= 1e9 else f"{size / 1e6:.3g} MB"


def _droppable_bytes(stage: Stage, piece: Piece) -> int:
    return 0 if piece.folder else stage.needs.disk_bytes(piece)


def require_room(stages: Sequence[Stage], settings: Settings) -> None:
    sizes = {stage: sum(_droppable_bytes(stage, piece) for piece in stage.needs.rows) for stage in stages}
    budget, largest = settings.disk_budget_bytes, max(sizes, key=sizes.__getitem__)
    if sizes[largest] > budget:
        raise UsageError(
            f"{largest.dataset} alone takes {size_text(sizes[largest])}. Raise --disk-budget-gb, or leave "
            "its tasks out."
        )
    needs = Needs({piece: rows for stage in stages for piece, rows in stage.needs.rows.items()})
    remedy = (
        f"Make room, give another --cache-dir, or set --disk-budget-gb to at least "
        f"{size_text(sizes[largest])}, which drops each data set after its tasks."
    )
    require_free_space(needs, settings, remedy)


def require_free_space(needs: Needs, settings: Settings, remedy: str) -> None:
    own = sum(needs.disk_bytes(piece) for piece in needs.rows if not piece.folder)
    by_folder = Counter({settings.cache_dir: int(min(settings.disk_budget_bytes, own))})
    for piece in needs.rows:
        by_folder.update({piece.folder: piece.disk_bytes} if piece.folder else {})
    disks = {folder: next(filter(Path.exists, (folder, *folder.parents))) for folder in by_folder}
    for folder, disk in disks.items():
        needed = sum(n for other, n in by_folder.items() if disks[other].stat().st_dev == disk.stat().st_dev)
        if needed > (free := shutil.disk_usage(disk).free):
            raise StorageError(
                f"The media takes {size_text(needed)}, but {folder} has only {size_text(free)} free. {remedy}"
            )


class Downloads:
    """Yields the stages whose media is in. With a budget, one at a time, and it goes before the next."""

    def __init__(self, stages: Sequence[Stage], settings: Settings, progress: Progress) -> None:
        self._stages, self._settings, self._progress = deque(stages), settings, progress
        self._queue = deque((stage, piece) for stage in stages for piece in stage.needs.rows)
        self._unfinished = Counter(stage for stage, _ in self._queue)
        self._held = {s: sum(store.temporary_bytes() for store in self._stores(s)) for s in stages}
        self._failed: set[Stage] = set()
        self._changed, self._undo = threading.Condition(), ExitStack()

    def __enter__(self) -> Self:
        if not self._queue:
            return self
        require_room(self._stages, self._settings)
        total = sum(stage.needs.download_bytes(piece) for stage, piece in self._queue)
        logger.info("Media to fetch: %s.", size_text(total))
        self._bar = self._undo.enter_context(self._progress.bar("Fetching, MB", total // 10**6))
        self._fetched_bytes = 0
        # All start now: what a thread reads that starts during a model's call counts as the model's.
        for _ in range(min(parallel_pieces(), len(self._queue))):
            (thread := threading.Thread(target=self._work, name="mveb-download", daemon=True)).start()
            self._undo.callback(thread.join)
        return self

    def __exit__(self, *_: object) -> None:
        with self._changed:
            self._queue.clear()
            self._changed.notify_all()
        self._undo.close()

    def __iter__(self) -> Iterator[list[Stage]]:
        most = 1 if self._settings.disk_budget_gb else _STAGES_AT_ONCE
        while self._stages:
            if self._unfinished[self._stages[0]]:
                with self._progress.phase("waiting for downloads"), self._changed:
                    self._changed.wait_for(lambda: not self._unfinished[self._stages[0]])
            arrived = list(takewhile(lambda stage: not self._unfinished[stage], list(self._stages)[:most]))
            yield arrived
            for stage in arrived:
                for store in self._stores(stage):
                    store.drop_temporary()
                with self._changed:
                    del self._held[self._stages.popleft()]
                    self._changed.notify_all()

    def _stores(self, stage: Stage) -> list[ClipStore]:
        return (
            ClipStore.all_of(stage.dataset, self._settings.cache_dir) if self._settings.disk_budget_gb else []
        )

    def _may_go_on(self) -> bool:
        if not self._queue:
            return True
        stage, piece = self._queue[0]
        room = self._settings.disk_budget_bytes - sum(self._held.values())
        return stage is self._stages[0] or _droppable_bytes(stage, piece) <= room

    def _work(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(self._may_go_on)
                if not self._queue:
                    return
                stage, piece = self._queue.popleft()
                self._held[stage] += _droppable_bytes(stage, piece)
            try:
                if stage not in self._failed:
                    piece.fetch(stage.needs.rows[piece], bool(self._settings.disk_budget_gb))
            except Exception:  # its tasks try once more, and then fail with the cause
                logger.debug("A download failed", exc_info=True)
                self._failed.add(stage)
            with self._changed:
                self._unfinished[stage] -= 1
                self._changed.notify_all()
                before = self._fetched_bytes // 10**6
                self._fetched_bytes += stage.needs.download_bytes(piece)
                self._bar.advance(self._fetched_bytes // 10**6 - before)
