"""The text that stands for a class in zero-shot tasks."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Self

from pydantic import model_validator

from mveb_sdk.data.table import Table
from mveb_sdk.errors import DataError
from mveb_sdk.families.definition import Definition
from mveb_sdk.families.family import Roles

DEFAULT_TEMPLATE = "a video of {label}"
_TEMPLATES_WITHOUT_VIDEO = {"a": "the sound of {label}", "i": "a photo of {label}"}
_NEEDS_NAMES = (
    "the labels are numbers, and zero-shot needs class names. Name another column as the label or, if the "
    "numbers are what the clips show, give a template such as 'the digit {label}'."
)


class TemplateKeys(Definition):
    template: str | None = None
    underscores_to_spaces: bool = False
    class_texts: Mapping[str, str] = {}

    @model_validator(mode="after")
    def _template_holds_the_label(self) -> Self:
        if self.template is not None and "{label}" not in self.template:
            raise ValueError(
                f"the template {self.template!r} must hold {{label}}, as in {DEFAULT_TEMPLATE!r}"
            )
        return self

    def texts(self, names: Sequence[str]) -> list[str]:
        if unknown := set(self.class_texts) - set(names):
            raise DataError(f"class_texts names {min(unknown)!r}, but the classes are: {', '.join(names)}.")
        if not (self.class_texts or self.template) and _are_numbers(names):
            raise DataError(f"{self.dataset}: {_NEEDS_NAMES}")
        if self.untidy_rows == "keep":
            template = self.template or DEFAULT_TEMPLATE
            spoken = [name.replace("_", " ") if self.underscores_to_spaces else name for name in names]
        else:
            template = self.template or _TEMPLATES_WITHOUT_VIDEO.get(
                self.category.split("2")[0], DEFAULT_TEMPLATE
            )
            spoken = [_as_words(name) for name in names]
        return [
            self.class_texts.get(name, template.replace("{label}", words))
            for name, words in zip(names, spoken, strict=True)
        ]


def _as_words(name: str) -> str:
    """`PaintRedWall` and `paint_red_wall` become `paint red wall`. `iPhone` and `T-shirt` stay."""
    if " " in name:
        return name.replace("_", " ")
    parts = re.split(r"[_.]+(?=[^\W\d_])|_+" + ("|-" if name.count("-") > 1 else ""), name)
    words = [
        word
        for part in parts
        for word in re.split(r"(?<=\w[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", part)
        if word
    ]
    if len(words) < 2:
        return name
    return " ".join(
        word if word.isupper() and not name.isupper() and len(word) > 1 else word.lower() for word in words
    )


def can_be_spoken(roles: Roles, header: str) -> bool:
    """Whether a folder's labels can go into a template. If not, says so."""
    table = roles.table
    with suppress(DataError):  # which the task then fails with
        labels = (label for labels in table.gathered_lists(header) for label in labels)
        if (
            not roles.keys.get("template")
            and _are_numbers(labels)
            and not (table.has(header) and table.column(header).class_names)
        ):
            table.warn(f"there is no zero-shot task, since {_NEEDS_NAMES}")
            return False
    return True


def refuse_numbers(table: Table, column: str, texts: Sequence[str]) -> None:
    """A model would be asked for the clips that look like a topic's number."""
    if texts and _are_numbers(texts):
        raise DataError(
            f"{table.title}: {column!r} holds only numbers, such as {texts[0]}, and a model needs words. "
            "Write each one's text, or name another column."
        )


def _are_numbers(labels: Iterable[str]) -> bool:
    return all(re.fullmatch(r"[-+\d.,;|\s]*", label) for label in labels)
