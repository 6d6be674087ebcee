"""The spec of an unregistered sentence-transformers model, from its own files."""

from pathlib import PurePosixPath

from mveb_sdk import ALL_CONTEXT, MODALITIES, Candidate, ModelEntry, ModelSpec, Sampling, UsageError


def entry_for(candidate: Candidate) -> ModelEntry | None:
    if not (modules := candidate.json("modules.json")):
        return None
    settings, first = candidate.json("config_sentence_transformers.json"), modules[0]
    if (kind := settings.get("model_type", "SentenceTransformer")) != "SentenceTransformer":
        raise UsageError(f"{candidate.name} is a {kind}, which does not give one dense vector an input.")
    reading = candidate.json(str(PurePosixPath(first["path"], "sentence_bert_config.json")))
    # Older versions wrote no modalities, and had one class for images.
    declared = set(
        reading.get("modality_config") or ["text", *["image"] * first["type"].endswith("CLIPModel")]
    )
    modalities = {name for name in MODALITIES if name in declared}
    is_joint = "message" in declared
    if "image" in modalities and not is_joint:
        modalities.add("video")  # pooled over frames, unless it is declared too
    has_roles = any((settings.get("prompts") or {}).values()) or any("Router" in m["type"] for m in modules)
    spec = ModelSpec(
        name=candidate.name,
        paradigm="mllm-embedding" if is_joint else None,
        modalities=modalities,
        sampling=Sampling(num_frames=8, audio_rate=candidate.audio_rate or 16_000, audio_max_seconds=300),
        similarity=settings.get("similarity_fn_name") or "cosine",
        fusion="joint" if is_joint else "sum",
        ignores=ALL_CONTEXT - {"role"} if has_roles else ALL_CONTEXT,
        dtype=candidate.dtype,
        needs_remote_code=candidate.has_own_code
        or not all(module["type"].startswith("sentence_transformers.") for module in modules),
    )
    return ModelEntry(
        spec, f"{__package__}.declared:{'InOneMessage' if is_joint else 'InTowers'}", is_pinned=True
    )
