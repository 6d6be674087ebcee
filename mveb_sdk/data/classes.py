"""A column of labels as classes."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from mveb_sdk.data.cells import column_key
from mveb_sdk.data.table import BLANK, Table
from mveb_sdk.wording import quoted, refuse

UNLABELLED = "-1"


def optional_classes(table: Table, name: str) -> list[str | None]:
    """Each row's class by name."""
    declared, texts = table.column(name).class_names, table.optional_texts(name)
    if not declared:
        check_spellings(table, [(row, text) for row, text in enumerate(texts) if text])
        return texts
    names = {UNLABELLED: UNLABELLED, **{each: each for each in declared}}
    names |= {str(number): each for number, each in enumerate(declared)}
    refuse(
        table.fault(name, row, f"holds {text!r}, which is none of its {len(declared)} classes.")
        for row, text in enumerate(texts)
        if text is not None and text not in names
    )
    return [text and names[text] for text in texts]


def row_classes(table: Table, name: str) -> list[str]:
    classes = optional_classes(table, name)
    refuse([table.fault(name, row, BLANK) for row, each in enumerate(classes) if each is None])
    return [each or "" for each in classes]


def class_order(table: Table, name: str, found: Iterable[str]) -> list[str]:
    """The classes that the column declares, then the others of `found`."""
    return list(dict.fromkeys([*table.column(name).class_names, *found]))


def without_unlabelled(table: Table, name: str) -> Table:
    """Less the rows whose label says that they have none."""
    rows = [row for row, text in enumerate(table.optional_texts(name)) if not means_no_label(text or "")]
    if len(rows) < len(table):
        table.warn(
            f"the tasks that use labels leave out {len(table) - len(rows)} rows that are marked as "
            f"unlabelled."
        )
    return table.take(rows) if len(rows) < len(table) else table


def means_no_label(name: str) -> bool:
    return column_key(name) in (
        "unlabeled",
        "unlabelled",
        "unannotated",
        "unsorted",
        "unclassified",
        "nolabel",
    )


def check_spellings(table: Table, labels: Sequence[tuple[int, str]], noun: str = "label") -> None:
    """For any column whose values name something. Each comes with its row."""
    first_rows = {
        label: row for row, label in sorted(labels, key=lambda each: -(table.places[each[0]].row or 0))
    }
    spellings: dict[str, str] = {}
    faults = []
    for label in sorted(first_rows, key=lambda label: (table.places[first_rows[label]].row or 0, label)):
        other = spellings.setdefault(_plain(label), label)
        if other != label:
            place = table.places[first_rows[label]]
            faults.append(
                f"{place}: the {noun} {quoted(label)} differs only in case, spacing or form from "
                f"{quoted(other)} ({table.places[first_rows[other]].seen_from(place)}). "
                "Spell them alike, or rename one."
            )
        parts = [part.strip() for part in re.split("[;|,]", label)]
        if noun == "label" and len(parts) > 1 and all(part in first_rows for part in parts):
            faults.append(
                f"{table.places[first_rows[label]]}: {quoted(label)} is several labels. "
                "For tags, separate them by ';' and name the column `tags`."
            )
    table.reject_or_warn(faults)


def _plain(label: str) -> str:
    label = unicodedata.normalize("NFKC", label).casefold().replace("\u2019", "'")
    label = re.sub(r"(?<=\d)[\s_]+(?=\d)", "/", label)  # 1_11 is not 11_1
    return re.sub(r"[\s_\u200b]+|(?<=\w)-(?=\D)|(?<=\d)\.0+$|(?<=\w)\.$", "", label)
