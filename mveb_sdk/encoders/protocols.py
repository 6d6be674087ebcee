"""The adapter contract: how a model is offered and loaded, and one method for each of its modalities."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

from mveb_sdk.encoders.inputs import Clip, Context, Image, Parts, Waveform
from mveb_sdk.encoders.spec import DType, ModelSpec

if TYPE_CHECKING:
    import torch
    from numpy.typing import NDArray

Vectors: TypeAlias = "NDArray[Any] | torch.Tensor"
"""An array or tensor of shape (items, dimensions), of any float type, on any device."""
Outputs: TypeAlias = "Vectors | Mapping[str, Vectors]"
"""The result of an `encode_*` method: vectors, or vectors by output name if the spec declares `outputs`."""


class Encoder(Protocol):
    """A loaded model: any object with a `spec`, and an `encode_*` method for each modality in that spec.

    It need not inherit from anything. The methods are those of `TextEncoder`, `VideoEncoder`, `AudioEncoder`,
    `ImageEncoder` and `JointEncoder`. Each gets a batch and a `Context`, runs without gradients, and returns
    one row for each item. All methods must give vectors of one size.

    An encoder may also have any of these:

    - `preprocessor` is a `Preprocessor`, which prepares the media in the processes that decode it.
    - `cut_text(text)` returns the part of a text that the model reads. A run then tells the user how many
      texts were cut.
    - `kernels` is the adapter kit's `CpuKernels`, for faster arithmetic on a CPU.
    - `takes_clips_in_turn = True` makes inputs that share a clip come one after another.

    Examples
    --------
    >>> import numpy as np
    >>> from mveb_sdk import ModelSpec, Parts, embed
    >>> class Vowels:
    ...     spec = ModelSpec(name="me/vowels", modalities={"text"})
    ...
    ...     def encode_text(self, texts, context):
    ...         return np.array([[text.count(vowel) for vowel in "aeiou"] for text in texts])
    >>> embed(Vowels(), [Parts(text="a banana")])
    array([[4., 0., 0., 0., 0.]], dtype=float32)
    """

    @property
    def spec(self) -> ModelSpec:
        """What the model declares about itself, such as its name, modalities and sampling."""
        ...


class TextEncoder(Encoder, Protocol):
    """An encoder that embeds text."""

    def encode_text(self, texts: Sequence[str], context: Context) -> Outputs:
        """Embed a batch of texts.

        Parameters
        ----------
        texts
            The texts. They may be of any length, and may be empty.
        context
            The purpose of the vectors.

        Returns
        -------
        Outputs
            `Vectors` with one row for each text, or a dict of them by name if the spec has `outputs`.
        """


class VideoEncoder(Encoder, Protocol):
    """An encoder that embeds video frames."""

    def encode_video(self, clips: Sequence[Clip], context: Context) -> Outputs:
        """Embed a batch of clips.

        Parameters
        ----------
        clips
            The frames that the spec's sampling took from each video, after any preprocessor.
        context
            The purpose of the vectors.

        Returns
        -------
        Outputs
            `Vectors` with one row for each clip, or a dict of them by name if the spec has `outputs`.
        """


class AudioEncoder(Encoder, Protocol):
    """An encoder that embeds sound."""

    def encode_audio(self, waveforms: Sequence[Waveform], context: Context) -> Outputs:
        """Embed a batch of sounds.

        Parameters
        ----------
        waveforms
            The sounds at the rate of the spec's sampling, after any preprocessor.
        context
            The purpose of the vectors.

        Returns
        -------
        Outputs
            `Vectors` with one row for each sound, or a dict of them by name if the spec has `outputs`.
        """


class ImageEncoder(Encoder, Protocol):
    """An encoder that embeds still images."""

    def encode_image(self, images: Sequence[Image], context: Context) -> Outputs:
        """Embed a batch of still images.

        Parameters
        ----------
        images
            The images, after any preprocessor.
        context
            The purpose of the vectors.

        Returns
        -------
        Outputs
            `Vectors` with one row for each image, or a dict of them by name if the spec has `outputs`.
        """


class JointEncoder(Encoder, Protocol):
    """An encoder that embeds all of an item's modalities together. Its spec must say `fusion="joint"`."""

    def encode_joint(self, items: Sequence[Parts], context: Context) -> Outputs:
        """Embed a batch of items, each with all of its modalities together.

        Parameters
        ----------
        items
            The items, which all have the same modalities. That may be a single one, if the encoder has no
            method for it.
        context
            The purpose of the vectors.

        Returns
        -------
        Outputs
            `Vectors` with one row for each item, or a dict of them by name if the spec has `outputs`.
        """


class LoadedEncoder(Encoder, Protocol):
    """An encoder that was loaded by name, so that a type checker cannot know its modalities.

    It has the `encode_*` methods that its `spec` calls for, and only those. They return whatever its adapter
    returns, and expect inputs that its preprocessor has prepared. `embed` does that for you.
    """

    def encode_text(self, texts: Sequence[str], context: Context) -> Any: ...

    def encode_video(self, clips: Sequence[Clip], context: Context) -> Any: ...

    def encode_audio(self, waveforms: Sequence[Waveform], context: Context) -> Any: ...

    def encode_image(self, images: Sequence[Image], context: Context) -> Any: ...

    def encode_joint(self, items: Sequence[Parts], context: Context) -> Any: ...


class Preprocessor:
    """Prepares a model's inputs with work that needs no weights, such as shrinking frames.

    Subclass it, override the methods that you need, and keep an instance as the encoder's `preprocessor`. The
    encoder gets only what the methods return. They must not be random, and may put further arrays into an
    input's `features`.

    The preprocessor is copied to the worker processes that decode. So it holds no weights, and lives in a
    module that is cheap to import.

    Examples
    --------
    >>> from dataclasses import replace
    >>> from mveb_sdk import Preprocessor, read_video
    >>> class TopLeft(Preprocessor):
    ...     def video(self, clip):
    ...         return replace(clip, frames=clip.frames[:, :8, :8])
    >>> TopLeft().video(read_video("clips/red/0.mp4")).frames.shape
    (..., 8, 8, 3)
    """

    def video(self, clip: Clip) -> Clip:
        """Return a clip as the encoder should get it. By default it is unchanged.

        Parameters
        ----------
        clip
            The sampled frames, at the video's own size.
        """
        return clip

    def audio(self, waveform: Waveform) -> Waveform:
        """Return a sound as the encoder should get it. By default it is unchanged.

        Parameters
        ----------
        waveform
            The decoded sound, at the rate of the spec's sampling.
        """
        return waveform

    def image(self, image: Image) -> Image:
        """Return an image as the encoder should get it. By default it is unchanged.

        Parameters
        ----------
        image
            The decoded image, at its own size.
        """
        return image


class Kernels(ABC):
    """Another way to do an encoder's arithmetic. An encoder opts in by keeping one as its `kernels`."""

    @abstractmethod
    def run(self, encode: Callable[[Sequence[Parts]], Any], items: Sequence[Parts], context: Context) -> Any:
        """Return what `encode(items)` would, computed with these kernels."""

    @property
    def seconds_that_bfloat16_would_save(self) -> float:
        """The estimated time that bfloat16 would have saved in all calls so far, or 0 with no estimate."""
        return 0


@dataclass(frozen=True)
class LoadOptions:
    """Tells a loader which checkpoint to load, on which device and in which precision.

    A run fails if the user chose a checkpoint, a precision or a set of weights that the loader never reads.

    Parameters
    ----------
    checkpoint
        The Hub id, folder or file to load. It is the name that you registered, unless the user gave
        another checkpoint. The loader's spec is then renamed after that checkpoint.
    revision
        The Hub revision to load, or `None` for a local checkpoint that the user gave.
    device
        The torch device to put the model on.
    dtype
        The precision, as the name of a torch type: `getattr(torch, options.dtype)`.
    trust_remote_code
        Whether the user allows code from the model's repository to run.
    weight_set
        The set of weights to take from a checkpoint that holds several, if the user gave `PATH#NAME`.
    """

    checkpoint: str
    revision: str | None = None
    device: str = "cpu"
    dtype: DType = "float32"
    trust_remote_code: bool = False
    weight_set: str | None = None


@dataclass(frozen=True)
class ModelEntry:
    """A model as a plugin offers it: its spec, and the way to load it.

    Parameters
    ----------
    spec
        What the model declares about itself.
    loader
        The function or class that makes the encoder. It is called with the spec and the `LoadOptions`, and
        the encoder keeps that spec. If it is given as `"module:name"`, it is imported only when the model
        loads.
    spec_for_config
        A function that fits the spec to a user's checkpoint, such as to its frame count. It gets the spec and
        the content of the checkpoint's `config.json`, and returns the new spec.
    is_pinned
        Whether later runs may reuse the model's vectors. That is safe if the spec's `revision`, the
        checkpoint and the files of your package or script decide them. It is not safe if the encoder reads
        any other file, or an environment variable. A spec without a `revision` is never pinned.

    Examples
    --------
    >>> from mveb_sdk import ModelEntry, ModelSpec, hookimpl
    >>> SPEC = ModelSpec(name="me/bag", revision="1", modalities={"video", "text"})
    >>> @hookimpl
    ... def mveb_models():
    ...     yield ModelEntry(SPEC, "mveb_adapter_bag.encoder:Bag", is_pinned=True)
    >>> [entry.spec.name for entry in mveb_models()]
    ['me/bag']
    """

    spec: ModelSpec
    loader: str | Callable[[ModelSpec, LoadOptions], Encoder]
    spec_for_config: Callable[[ModelSpec, Mapping[str, Any]], ModelSpec] | None = None
    is_pinned: bool = False

    def load(self, spec: ModelSpec, options: LoadOptions) -> Encoder:
        """Call the loader, importing it first if it is given by name, and return its encoder."""
        loader = resolve_name(self.loader) if isinstance(self.loader, str) else self.loader
        encoder: Encoder = loader(spec, options)
        return encoder


class Candidate(Protocol):
    """An unregistered model that an adapter may recognise: a folder, or a Hub repository at one commit."""

    @property
    def name(self) -> str:
        """Its Hub id, or `local/` and the name of its folder."""

    @property
    def config(self) -> Mapping[str, Any]:
        """The content of the model's `config.json`, which is empty if there is no such file."""

    @property
    def has_own_code(self) -> bool:
        """Whether the config names a model class in the repository, which no stock class can replace."""

    @property
    def is_plain(self) -> bool:
        """Whether a stock class is enough: the model has no custom code or sentence-transformers pooling."""

    @property
    def dtype(self) -> DType:
        """The precision that the model's config names, or else `float32`."""

    @property
    def audio_rate(self) -> int | None:
        """The sampling rate of the model's feature extractor, or `None` if it has none."""

    def json(self, name: str) -> Any:
        """Return the parsed content of one of the model's JSON files, or `{}` if there is no such file.

        Parameters
        ----------
        name
            The file's path within the model's folder or repository.
        """

    def file(self, name: str) -> Path | None:
        """Return the local path of one of the model's files, downloading it if need be, or `None` if it is
        absent.

        Parameters
        ----------
        name
            The file's path within the model's folder or repository.
        """
