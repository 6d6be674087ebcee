"""A server as a model: its address, and what the address's query says of it."""

import json
from dataclasses import dataclass
from typing import Any, Literal
from urllib.parse import parse_qsl, urlsplit

from pydantic import Field, Json, NonNegativeInt, PositiveFloat, PositiveInt

from mveb_sdk.encoders import ALL_CONTEXT, Modality, ModelSpec, Sampling, Similarity
from mveb_sdk.encoders.schema import Schema
from mveb_sdk.encoders.spec import Fusion
from mveb_sdk.errors import UsageError
from mveb_sdk.models.external import ExternalLoader

KEY_VARIABLE = "MVEB_API_KEY"
_REQUEST_VERSION = 1
"""Raise it with any change to what a server is sent."""
_EXAMPLE = "'http://localhost:8000/v1?model=NAME'"


class ServerOptions(Schema):
    """Described in docs/vectors.md."""

    model: str = Field(min_length=1)
    revision: str | None = Field(default=None, min_length=1)
    name: str | None = Field(default=None, min_length=1)
    modalities: tuple[Modality, ...] = ("text", "image", "video")
    frames: PositiveInt = 16
    instruction: Literal["none", "system", "user"] = "none"
    fusion: Fusion = "joint"
    similarity: Similarity = "cosine"
    extra: Json[dict[str, Any]] | None = None
    key_variable: str = KEY_VARIABLE
    concurrency: int = Field(default=16, ge=1, le=256)
    retries: NonNegativeInt = 8
    timeout: PositiveFloat = 300


@dataclass(frozen=True)
class Server(ExternalLoader):
    url: str
    options: ServerOptions

    @property
    def is_cached(self) -> bool:
        return bool(self.options.revision)


def server_at(address: str) -> Server:
    """No message repeats a value from the address, since a key may have been typed into it."""
    try:
        parts = urlsplit(address)
        has_host = parts.hostname and parts.port != 0 and (parts.netloc + parts.path).isascii()
    except ValueError:
        has_host = False
    if not has_host or parts.fragment or " " in parts.netloc + parts.path:
        raise UsageError(f"Write a server's address as {_EXAMPLE}.")
    pairs = parse_qsl(parts.query, keep_blank_values=True)
    given: dict[str, Any] = dict(pairs)
    if "@" in parts.netloc or given.keys() - ServerOptions.model_fields.keys() or len(given) < len(pairs):
        raise UsageError(
            f"A server's address takes only these options, each once: {', '.join(ServerOptions.model_fields)}"
            f". A key goes into the environment variable {KEY_VARIABLE}."
        )
    if "model" not in given:
        raise UsageError(f"Say which model the server runs, in quotes for the shell: {_EXAMPLE}.")
    if "modalities" in given:
        given["modalities"] = sorted(set(given["modalities"].replace(",", " ").split()))
    options = ServerOptions(**given)
    if taken := {"model", "input", "messages", "encoding_format"}.intersection(options.extra or {}):
        raise UsageError(f"`extra` cannot set {min(taken)}, which every request fills in itself.")
    path = parts.path.rstrip("/").removesuffix("/embeddings") or "/v1"
    url = f"{parts.scheme}://{parts.netloc}{path}/embeddings"
    spec = ModelSpec(
        name=options.name or f"server/{options.model}",
        revision=options.revision,
        modalities=set(options.modalities),
        sampling=Sampling(num_frames=options.frames),
        similarity=options.similarity,
        fusion=options.fusion,
        ignores=ALL_CONTEXT if options.instruction == "none" else ALL_CONTEXT - {"instruction"},
        dtype="bfloat16",  # unknown, so cached vectors are compared as loosely as that type needs
    )
    asked = options.model_dump(exclude={"name", "key_variable", "concurrency", "retries", "timeout"})
    identity = json.dumps([_REQUEST_VERSION, options.revision or url, asked], sort_keys=True)
    return Server(spec, identity, url, options)
