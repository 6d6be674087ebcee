"""What an audit finds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from mveb_sdk.audit.clips import ListedClip
from mveb_sdk.media.source import Span


@dataclass(frozen=True)
class Finding:
    kind: Literal["copy", "overlap", "label"]
    clips: Sequence[ListedClip]
    excluded: Sequence[ListedClip]
    """Those of them that are better left out."""
    shared: Sequence[Span] = ()
    """For an overlap, the stretch of each clip's file that the other shows too."""
    suggested: str | None = None
    doubt: float | None = None
    """The estimated probability that the label is wrong."""

    @property
    def across(self) -> Literal["folders", "splits"] | None:
        if any(clip.is_in_second_folder for clip in self.clips):
            return "folders"
        return "splits" if len({clip.split for clip in self.clips} - {None}) > 1 else None

    @property
    def labels_differ(self) -> bool:
        return len({clip.label for clip in self.clips} - {None}) > 1

    def described(self) -> dict[str, Any]:
        """As JSON values."""
        clips: list[dict[str, Any]] = [
            {
                "file": clip.name, "span": clip.source.span, "split": clip.split, "label": clip.label,
                "second_folder": clip.is_in_second_folder, "excluded": clip in self.excluded,
            }
            for clip in self.clips
        ]  # fmt: skip
        for clip, span in zip(clips, self.shared, strict=False):
            clip["shared"] = [round(seconds, 2) for seconds in span]
        own: dict[str, Any] = {"across": self.across}
        if self.kind == "label":
            own = {"suggested": self.suggested, "doubt": self.doubt, "model_labelled": True}
        return {"kind": self.kind, "files": [clip.name for clip in self.clips], **own, "clips": clips}
