"""The item: the unit of data that gets one vector."""

from dataclasses import dataclass, field

from mveb_sdk.encoders import MODALITIES, Modality
from mveb_sdk.media.source import Source

_MEDIA = tuple(name for name in MODALITIES if name != "text")


@dataclass(frozen=True, slots=True)
class Item:
    """A text, media or a mix of them that gets one vector. Its media is not decoded yet.

    Parameters
    ----------
    text
        The item's text, if it has one.
    image
        The place of its still image, if it has one.
    video
        The place of its frames, if it has any.
    audio
        The place of its sound, if it has any. That may be a video file, whose sound track is then read.
    group
        The name shared by items that are not independent. They share a fold, and count as one in an interval.
    """

    text: str | None = None
    image: Source | None = None
    video: Source | None = None
    audio: Source | None = None
    group: str | None = field(default=None, compare=False)

    @property
    def modalities(self) -> tuple[Modality, ...]:
        """The modalities that the item has, in the order of `MODALITIES`."""
        return tuple(name for name in MODALITIES if getattr(self, name) is not None)

    @property
    def media(self) -> dict[Modality, Source]:
        """The item's image, video and audio by modality, without those that it lacks."""
        return {name: source for name in _MEDIA if (source := getattr(self, name))}

    def __str__(self) -> str:
        names = dict.fromkeys(str(source) for source in self.media.values())
        return " + ".join([*names, *([] if self.text is None else [repr(self.text[:80])])])
