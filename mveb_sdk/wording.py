"""Lists, counts and quotations as messages give them."""

from collections.abc import Iterable, Sequence

from mveb_sdk.errors import DataError

MAX_LISTED = 20


def refuse(faults: Sequence[str]) -> None:
    """Raise a `DataError` that lists `faults`, if there are any."""
    if len(faults) == 1:
        raise DataError(faults[0])
    if faults:
        more = [f"and {len(faults) - MAX_LISTED} more"] if len(faults) > MAX_LISTED else []
        raise DataError("\n  ".join([f"{len(faults)} faults:", *faults[:MAX_LISTED], *more]))


def quoted(text: str) -> str:
    return repr(text if len(text) <= 120 else f"{text[:120]}...")


def some(texts: Iterable[str], limit: int = 12) -> str:
    every = list(texts)
    more = f" and {len(every) - limit} more" if len(every) > limit else ""
    return ", ".join(map(quoted, every[:limit])) + more
