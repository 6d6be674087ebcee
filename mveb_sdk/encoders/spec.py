"""The facts that a model declares about itself. They can be read without torch, numpy or the weights."""

from collections.abc import Iterable, Set
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, get_args

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    PositiveFloat,
    PositiveInt,
    SerializerFunctionWrapHandler,
    TypeAdapter,
    ValidationError,
    model_serializer,
    model_validator,
)

from mveb_sdk.errors import UsageError
from mveb_sdk.files import local_path


def explain(error: ValidationError) -> str:
    """Return pydantic's error as text with one clause per wrong field, without its links and type codes."""
    clauses = []
    for problem in error.errors():
        field = ".".join(map(str, problem["loc"]))
        reason = problem["msg"].removeprefix("Value error, ")
        clauses.append(f"{field}: {reason}" if field else reason)
    return "; ".join(clauses)


def one_or_several(value: Any) -> Any:
    """Return a collection as it is, and wrap any other value in a list. A string counts as one value."""
    return value if isinstance(value, Iterable) and not isinstance(value, str) else [value]


@cache
def _validator(kind: Any) -> TypeAdapter[Any]:
    """Return pydantic's validator of a type, which is slow to build."""
    return TypeAdapter(kind)


def checked(name: str, value: Any, kind: Any) -> Any:
    """Return an argument as a value of the type `kind`, or raise a `UsageError` that names it."""
    try:
        return _validator(kind).validate_python(value)
    except ValidationError as error:
        raise UsageError(f"`{name}` cannot be {value!r:.80}. {error.errors()[0]['msg']}.") from None


def checked_list(name: str, value: Any, kind: Any) -> list[Any]:
    """Return an argument that is one value of the type `kind`, or several, as a list. See `checked`."""
    return [checked(name, item, kind) for item in one_or_several(value)]


class Schema(BaseModel):
    """The base class of validated, immutable settings. A wrong or unknown field raises `UsageError`."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    if not TYPE_CHECKING:  # type checkers keep the signature that pydantic derives from the fields

        def __init__(self, **values: Any) -> None:
            try:
                super().__init__(**values)
            except ValidationError as error:
                raise UsageError(f"Invalid {type(self).__name__}: {explain(error)}") from None

    @model_validator(mode="after")
    def _paths_are_local(self) -> Self:
        """Refuse an address such as `s3://…` in a field that takes a path."""
        for value in self.__dict__.values():
            if isinstance(value, Path):
                local_path(value)
        return self

    def replace(self, **changes: Any) -> Self:
        """Return a validated copy with some fields changed.

        Parameters
        ----------
        **changes
            The new value of each field that changes.
        """
        return type(self)(**{**dict(self), **changes})


Modality = Literal["text", "image", "video", "audio"]
"""The name of a kind of input."""
Role = Literal["query", "document"]
Similarity = Literal["cosine", "dot", "euclidean", "manhattan"]
"""The name of a way to compare two vectors."""
Fusion = Literal["sum", "normalized_sum", "joint"]
DType = Literal["float32", "bfloat16", "float16"]
"""The name of a precision that a model can be loaded in."""
ProtocolName = Literal["own", "v1", "paper"]
ContextField = Literal["role", "instruction", "task", "family", "counterpart"]
Paradigm = Literal[
    "self-supervised", "video-text", "audio-visual", "binding", "mllm-embedding", "generative-mllm"
]

MODALITIES: tuple[Modality, ...] = get_args(Modality)
"""All four modalities, in a fixed order."""
ALL_CONTEXT: frozenset[ContextField] = frozenset(get_args(ContextField))
"""All the fields of `Context`. Give it as a spec's `ignores` if the model never reads its context."""


class Sampling(Schema):
    """The choice of frames and sound that a model gets. Give the fields as keywords.

    With neither `num_frames` nor `fps`, the model gets every frame.

    Attributes
    ----------
    num_frames
        The number of frames to take from each clip. Frames repeat if a clip has fewer.
    fps
        The frames to take for each second of a clip, in place of `num_frames`.
    min_frames
        The fewest frames to take with `fps`, if the clip has that many. The default is 1.
    max_frames
        The most frames to take with `fps`. By default there is no limit.
    method
        How to spread the frames. `"uniform"`, the default, goes from the first frame to the last. `"stride"`
        takes every n-th frame from the start, as the paper did.
    display_aspect
        Whether to stretch non-square pixels as a player does. By default the stored grid is kept.
    as_shown
        Whether to sample variable frame rates evenly in time, and to tone-map HDR. The protocol `own` sets
        it.
    audio_rate
        The rate that sound is resampled to. The default is 16,000 samples a second.
    audio_max_seconds
        The most seconds of sound to take from a clip's start. By default there is no limit.

    Raises
    ------
    UsageError
        If a field is wrong, or two contradict each other.

    Examples
    --------
    >>> from mveb_sdk import Sampling, sample_indices
    >>> sample_indices(Sampling(fps=1, max_frames=3), 300, 10.0)
    [0, 150, 299]
    """

    num_frames: PositiveInt | None = None
    fps: PositiveFloat | None = None
    min_frames: PositiveInt = 1
    max_frames: PositiveInt | None = None
    method: Literal["uniform", "stride"] = "uniform"
    display_aspect: bool = False
    as_shown: bool = False
    audio_rate: PositiveInt = 16000
    audio_max_seconds: PositiveFloat | None = None

    @model_validator(mode="after")
    def _one_frame_rule(self) -> Self:
        """Refuse frame settings that contradict each other."""
        if self.num_frames is not None and self.fps is not None:
            raise ValueError("give num_frames or fps, not both")
        if self.fps is None and (self.max_frames is not None or self.min_frames > 1):
            raise ValueError("min_frames and max_frames bound fps sampling, so they need fps")
        if self.max_frames is not None and self.min_frames > self.max_frames:
            raise ValueError("min_frames is above max_frames")
        return self

    @model_serializer(mode="wrap")
    def _as_stored(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Serialise the fields, leaving out `as_shown` when it is false.

        Cache keys are made from the result, and the keys of ordinary clips must not change.
        """
        return {name: value for name, value in dump(self).items() if value or name != "as_shown"}


class ModelSpec(Schema):
    """What a model takes in, how its vectors are used, and what it needs to load. Give the fields as
    keywords.

    Only `name` and `modalities` are required. A spec is read without loading the model, and cannot be
    changed.

    Attributes
    ----------
    name
        The model's name, as `org/model`. It is also the default checkpoint that the loader gets.
    modalities
        What the model embeds: any of `"text"`, `"image"`, `"video"` and `"audio"`.
    revision
        The version of the weights, such as a Hub commit. A model without one cannot be pinned.
    sampling
        The frames and sound that the model gets. The default is every frame, so a video model should set it.
    sampling_paper
        The sampling under the protocol `paper`, if the paper's runs used another.
    fixed_frames
        Whether the architecture takes exactly `sampling.num_frames` frames. Other counts are then refused.
    similarity
        How two vectors are compared: `"cosine"`, which is the default, `"dot"`, `"euclidean"` or
        `"manhattan"`.
    fusion
        How an item of several modalities gets one vector. `"sum"`, the default, adds the vectors of its
        parts. `"normalized_sum"` scales the parts and their sum to unit length. `"joint"` calls
        `encode_joint`.
    ignores
        The fields of `Context` that never change a vector, or `ALL_CONTEXT`. Tasks that differ only in those
        share their vectors. By default there are none, so each task encodes its items again.
    ignores_without_text
        Further fields of `Context` that never change the vector of an input without text.
    outputs
        Names for several vectors that come from one forward pass. Each `encode_*` method then returns a dict
        with these keys. Each output is scored, and the first is the main run.
    default_output
        The output that is the main run. The others are then scored only when the option `outputs` asks.
    dtype
        The default precision of the weights. It is `"float32"` unless you set it.
    batch_size
        The default number of inputs in a batch. It is 8 unless you set it.
    embed_dim
        The size of a vector.
    max_tokens
        The most tokens of a text that the model reads.
    n_parameters
        The number of weights, which leaderboards show as the model's size.
    requires
        Packages that the model needs, such as `"transformers>=5.3"`. They are checked when it loads.
    needs_remote_code
        Whether it runs code from its repository. The user must then pass `trust_remote_code`.
    training_datasets
        The names of the tasks whose data the model was trained on. `None`, the default, means unknown, and
        `()` means none.
    train_split_only
        Those of `training_datasets` of which only the training split was used. Scores on them are then not
        called too high, though they still count against `Unseen %`, as in mteb.
    paradigm
        The kind of model: `"self-supervised"`, `"video-text"`, `"audio-visual"`, `"binding"`,
        `"mllm-embedding"` or `"generative-mllm"`.
    license
        The licence of the weights, such as `"mit"`.
    release_date
        The day that the model was published, as `YYYY-MM-DD`.
    adapted_from
        The name of the model that this one was tuned from.
    languages
        Language codes such as `"eng-Latn"`. This field and those below serve only mteb's `model_meta.json`.
    framework
        The libraries that run the model, such as `"PyTorch"`.
    open_weights
        Whether anyone can download the weights.
    public_training_code
        The address of the code that trained the model.
    public_training_data
        The address of its training data.
    reference
        The address of the model's page.
    citation
        A BibTeX entry for it.

    Raises
    ------
    UsageError
        If a field is wrong or unknown.

    Examples
    --------
    >>> from mveb_sdk import ALL_CONTEXT, ModelSpec, Sampling
    >>> spec = ModelSpec(
    ...     name="me/clip", modalities={"video", "text"}, sampling=Sampling(num_frames=8), ignores=ALL_CONTEXT
    ... )
    >>> spec.replace(revision="2").revision
    '2'
    """

    name: str = Field(min_length=1)
    modalities: Set[Modality] = Field(min_length=1)
    sampling: Sampling = Sampling()
    sampling_paper: Sampling | None = None
    fixed_frames: bool = False
    revision: str | None = None
    paradigm: Paradigm | None = None
    similarity: Similarity = "cosine"
    fusion: Fusion = "sum"
    ignores: Set[ContextField] = frozenset()
    ignores_without_text: Set[ContextField] = frozenset()
    outputs: tuple[str, ...] = ()
    default_output: str | None = None
    dtype: DType = "float32"
    batch_size: PositiveInt = 8
    n_parameters: int | None = None
    embed_dim: PositiveInt | None = None
    max_tokens: PositiveInt | None = None
    license: str | None = None
    release_date: str | None = Field(default=None, pattern=r"^\d{4}-\d{2}-\d{2}$")
    training_datasets: tuple[str, ...] | None = None
    train_split_only: tuple[str, ...] = ()
    adapted_from: str | None = None
    languages: tuple[str, ...] | None = None
    framework: tuple[str, ...] = ()
    open_weights: bool | None = None
    public_training_code: str | None = None
    public_training_data: str | None = None
    reference: str | None = Field(default=None, pattern="^https?://")
    citation: str | None = None
    needs_remote_code: bool = False
    requires: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _fixed_count_is_given(self) -> Self:
        """Refuse `fixed_frames` without a number of frames."""
        if self.fixed_frames and self.sampling.num_frames is None:
            raise ValueError("fixed_frames needs sampling.num_frames")
        return self

    @model_validator(mode="after")
    def _training_splits_are_declared(self) -> Self:
        """Refuse a name in `train_split_only` that `training_datasets` lacks."""
        if lacking := set(self.train_split_only) - set(self.training_datasets or ()):
            raise ValueError(f"train_split_only names {min(lacking)!r}. List it in training_datasets too")
        return self

    @model_validator(mode="after")
    def _outputs_are_told_apart(self) -> Self:
        """Refuse output names that are empty or equal apart from case, and an unknown `default_output`."""
        if "" in self.outputs or len({name.casefold() for name in self.outputs}) < len(self.outputs):
            raise ValueError("each of the outputs needs a name of its own")
        if self.default_output not in (None, *self.outputs):
            raise ValueError(f"the default_output {self.default_output!r} is not among the outputs")
        return self

    @property
    def main_output(self) -> str | None:
        """The output that represents the model: the default one, or else the first. `None` if it has none."""
        return self.default_output or next(iter(self.outputs), None)

    def ignored_for(self, modalities: Set[Modality]) -> frozenset[ContextField]:
        """Return the context fields that do not change the vector of an input with these modalities."""
        extra = () if "text" in modalities else self.ignores_without_text
        return frozenset(self.ignores).union(extra)
