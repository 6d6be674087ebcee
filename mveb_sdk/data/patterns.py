"""A column built from others, as by `{youtube_id}_{start:06d}.mp4`."""

import re
from collections.abc import Callable, Sequence

from mveb_sdk.data.cells import whole_number
from mveb_sdk.errors import DataError

_FIELD = re.compile(r"\{([^{}:]+)(?::([^{}]*))?\}")


def pattern_fields(name: str) -> list[str]:
    """The headers that a pattern names. Empty for a plain header."""
    return [field[1] for field in _FIELD.finditer(name)]


def fill_pattern(pattern: str, texts_of: Callable[[str], Sequence[str]]) -> list[str]:
    columns = {header: texts_of(header) for header in pattern_fields(pattern)}

    def filled(field: re.Match[str], row: int) -> str:
        text = columns[field[1]][row]
        if not field[2]:
            return text
        if not (width := re.fullmatch(r"0(\d\d?)d?", field[2])):
            raise DataError(
                f"In the pattern {pattern!r}, write a field as {{header}}, or padded as {{header:06d}}."
            )
        return (text if (whole := whole_number(text)) is None else str(whole)).zfill(int(width[1]))

    size = len(next(iter(columns.values())))
    return [_FIELD.sub(lambda field, row=row: filled(field, row), pattern) for row in range(size)]  # type: ignore[misc]
