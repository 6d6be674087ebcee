"""What a rule is, and the inputs that rules apply to."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import combinations

from mveb_sdk.encoders import MODALITIES, ModelSpec
from mveb_sdk.testing.probe import Mix, Probe


@dataclass(frozen=True)
class Rule:
    name: str
    statement: str
    likely_cause: str
    applies_to: Callable[[ModelSpec], Iterable[Mix]]
    find_fault: Callable[[Probe, Mix], str | None]
    """What was seen, if the rule is broken. An exception breaks it too."""


def single_modalities(spec: ModelSpec) -> list[Mix]:
    return [(name,) for name in MODALITIES if name in spec.modalities]


def fused_mixes(spec: ModelSpec) -> list[Mix]:
    """Every mix of text, video and audio. An image is only paired, as in the tasks."""
    main = [name for name in MODALITIES if name in spec.modalities and name != "image"]
    mixes: list[Mix] = [mix for size in (2, 3) for mix in combinations(main, size)]
    if "image" in spec.modalities and main:
        mixes.append(tuple(name for name in MODALITIES if name in ("image", main[0])))
    return mixes


def encoded_mixes(spec: ModelSpec) -> list[Mix]:
    """Those that reach the encoder whole. The core does late fusion itself."""
    return single_modalities(spec) + (fused_mixes(spec) if spec.fusion == "joint" else [])
