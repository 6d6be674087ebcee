"""A Parquet file of vectors as a model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from mveb_sdk.data.faults import refuse, some
from mveb_sdk.data.paths import AUDIO_SUFFIXES, IMAGE_SUFFIXES, VIDEO_SUFFIXES, printable, suffix
from mveb_sdk.encoders import MODALITIES, Modality, ModelSpec
from mveb_sdk.errors import DataError, UsageError
from mveb_sdk.media.hashing import stamp_of
from mveb_sdk.models.external import ExternalLoader
from mveb_sdk.models.file_digests import file_digests
from mveb_sdk.models.vector_table import CONTEXT_FIELDS, VectorTable

_SOUND_ALONE = AUDIO_SUFFIXES - VIDEO_SUFFIXES
_PLAIN_STEMS = ("vectors", "embeddings", "features")
_INHERITED = ("sampling", "paradigm", "n_parameters", "license", "release_date", "training_datasets")


@dataclass(frozen=True)
class VectorFile(ExternalLoader):
    table: VectorTable
    modalities: Sequence[tuple[Modality, ...]]
    """Of each row."""
    goes_by_name = True

    def check_experiment(self, experiment: Mapping[str, Any], protocol: str) -> None:
        if fixed := experiment.keys() - {"protocol", "limit", "seed", "step"}:
            raise UsageError(
                f"The vectors in {self.table.path.name} are made already, so the setting {max(fixed)} cannot "
                "apply."
            )
        if (own := self.table.facts.get("protocol", protocol)) != protocol:
            raise UsageError(f"{self.table.path.name} was embedded for --protocol {own}. Pass that.")


def vector_file(path: Path) -> VectorFile:
    if not path.is_file():
        raise UsageError(f"There is no file of vectors {str(path)!r}. `mveb-sdk embed` writes one.")
    return _read(path.absolute(), stamp_of(path))


@lru_cache(maxsize=2)
def _read(path: Path, stamp: str | None) -> VectorFile:
    table = VectorTable(path)
    modalities = _modalities(table)
    mixes, model = set(modalities), _only_value(table, "model")
    _only_value(table, "revision")
    digest = (file_digests([str(table.path)])[str(table.path)] or "")[:16]
    name = (model or table.path.parent.name) if path.stem.casefold() in _PLAIN_STEMS else path.stem
    inherited = {key: value for key, value in table.facts.get("spec", {}).items() if key in _INHERITED}
    spec = ModelSpec(
        **inherited,
        name=f"vectors/{printable(name)}",
        revision=digest,
        adapted_from=model,
        modalities={modality for mix in mixes for modality in mix},
        similarity=_only_value(table, "similarity") or "cosine",
        fusion=_only_value(table, "fusion") or ("joint" if max(map(len, mixes)) > 1 else "sum"),
        ignores={field for field in CONTEXT_FIELDS if not table.values(field)},
    )
    return VectorFile(spec, digest, table, modalities)


def _only_value(table: VectorTable, name: str) -> Any:
    if len(values := table.values(name)) > 1:
        raise DataError(f"{table.path} mixes vectors of the {name} {some(sorted(values))}. Split the file.")
    return next(iter(values), None)


def _modalities(table: VectorTable) -> list[tuple[Modality, ...]]:
    mixes, faults = [], []
    cells = zip(table["modality"], table["file_name"], table["text"], strict=True)
    for row, (written, file, text) in enumerate(cells, start=1):
        mixes.append(mix := _mix(written or (_modality_of(file) if file else "text")))
        if not mix:
            fault = f"{written!r} is no modality. Write {', '.join(MODALITIES)}, or several joined by +."
        elif file and text and not written:
            fault = "it has a file and a text. Say in a `modality` column which of them its vector is of."
        elif ("text" in mix and text is None) or (mix != ("text",) and not file):
            fault = "its file name or text is blank. Fill it in, or remove the row."
        else:
            continue
        faults.append(f"{table.path}, row {row}: {fault}")
    refuse(faults)
    return mixes


def _modality_of(file_name: str) -> str:
    ending = suffix(file_name)
    return "image" if ending in IMAGE_SUFFIXES else "audio" if ending in _SOUND_ALONE else "video"


@lru_cache(maxsize=64)
def _mix(written: str) -> tuple[Modality, ...]:
    """Empty if it names anything else."""
    names = {name.strip() for name in written.casefold().split("+")}
    return tuple(name for name in MODALITIES if name in names) if names <= set(MODALITIES) else ()
