"""A model's `model_meta.json`, in the keys and values that mteb accepts."""

from collections.abc import Mapping
from typing import Any

from mveb_sdk.encoders import MODALITIES, ModelSpec
from mveb_sdk.results.layout import NO_REVISION

# mteb refuses the whole file over a licence that is neither one of these nor a URL.
LICENSES = frozenset({
    "afl-3.0", "apache-2.0", "bsd-3-clause", "cc-by-2.0", "cc-by-3.0", "cc-by-4.0", "cc-by-nc-3.0",
    "cc-by-nc-4.0", "cc-by-nc-nd-4.0", "cc-by-nc-sa-3.0", "cc-by-nc-sa-4.0", "cc-by-nd-2.1-jp",
    "cc-by-nd-4.0", "cc-by-sa-3.0", "cc-by-sa-4.0", "cc0-1.0", "cdla-sharing-1.0", "eupl-1.2", "gemma",
    "gpl-3.0", "lgpl", "lgpl-3.0", "mit", "mpl-2.0", "msr-la-nc", "multiple", "not specified", "odc-by",
    "openmdw-1.1", "openrail", "openrail++",
})  # fmt: skip
_REQUIRED_BUT_UNKNOWN = (
    "loader", "languages", "memory_usage_mb", "open_weights", "public_training_code", "public_training_data",
    "use_instructions",
)  # fmt: skip


def model_meta(spec: ModelSpec, experiment: Mapping[str, Any], earlier: Mapping[str, Any]) -> dict[str, Any]:
    """What an `earlier` file says beyond the spec, such as a citation that mteb wrote, is kept."""
    declared = {
        "name": spec.name,
        "revision": spec.revision or NO_REVISION,
        "release_date": spec.release_date,
        "n_parameters": spec.n_parameters,
        "max_tokens": spec.max_tokens,
        "embed_dim": spec.embed_dim,
        "license": _license(spec.license or ""),
        "similarity_fn_name": spec.similarity,
        "training_datasets": spec.training_datasets,
        "adapted_from": spec.adapted_from,
        "modalities": [modality for modality in MODALITIES if modality in spec.modalities],
        "experiment_kwargs": dict(experiment) or None,
    }
    return {**declared, **dict.fromkeys(_REQUIRED_BUT_UNKNOWN), "framework": [], **earlier, **declared}


def _license(name: str) -> str | None:
    if name.startswith(("https://", "http://")):
        return name
    return name.lower() if name.lower() in LICENSES else None
