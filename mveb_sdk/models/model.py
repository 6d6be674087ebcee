"""A model that has been found but not loaded, and the code that loads it."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, ClassVar, NoReturn, cast

from mveb_sdk.encoders import DType, Encoder, LoadedEncoder, LoadOptions, ModelEntry, ModelSpec
from mveb_sdk.encoders.spec import checked
from mveb_sdk.errors import ModelError, MvebError, UsageError
from mveb_sdk.plugins.installing import unmet_requirements
from mveb_sdk.plugins.registry import Plugin
from mveb_sdk.rules import Rules


@dataclass(frozen=True)
class Model:
    """A model that `get_model` has found, and whose weights are not loaded yet.

    Attributes
    ----------
    spec
        What the model declares about itself.
    entry
        The entry by which a plugin offers it.
    plugin
        That plugin.
    checkpoint
        The Hub id, folder or file that holds its weights.
    hub_revision
        The revision of `checkpoint` on the Hub, or `None` if it is local.
    base_commit
        For a LoRA whose base is on the Hub, the commit of that base.
    weight_set
        The set of weights that the user picked from the checkpoint, if any.
    """

    spec: ModelSpec
    entry: ModelEntry
    plugin: Plugin
    checkpoint: str
    hub_revision: str | None
    base_commit: str | None = None
    weight_set: str | None = None

    @property
    def is_pinned(self) -> bool:
        """Whether its author vouches that its revision, checkpoint and adapter's files decide its vectors."""
        return self.entry.is_pinned and bool(self.spec.revision)

    @property
    def loader_module(self) -> str:
        """The name of the module that defines the model's loader."""
        loader: Any = getattr(self.entry.loader, "func", self.entry.loader)  # sees through a partial
        return loader.partition(":")[0] if isinstance(loader, str) else str(loader.__module__)

    def check_loadable(self, trust_remote_code: bool) -> None:
        """Refuse a model that needs remote code that is not trusted, or a package that is not installed.

        The first raises `UsageError`. The second, which includes a wrong version, raises `ModelError`.
        `trust_remote_code` allows a model to run Python code from its own repository.
        """
        if self.spec.needs_remote_code and not trust_remote_code:
            raise UsageError(
                f"{self.spec.name} runs Python code from its own repository. Read it at revision "
                f"{self.spec.revision}, then pass --trust-remote-code (trust_remote_code=True in Python)."
            )
        if advice := unmet_requirements(self.entry.spec.name, self.spec.requires, self.plugin.distribution):
            raise ModelError(advice)

    def load(
        self, device: str | None = None, dtype: DType | None = None, trust_remote_code: bool = False
    ) -> LoadedEncoder:
        """Load the model through its adapter, and check the encoder's methods against its spec.

        Parameters
        ----------
        device
            The torch device. The default is CUDA, else MPS, else the CPU.
        dtype
            The precision to load the weights in. The default is the spec's.
        trust_remote_code
            Whether the model may run Python code from its own repository.

        Returns
        -------
        LoadedEncoder
            The encoder.

        Raises
        ------
        ModelError
            If the adapter raises an exception that is no `MvebError`, or the encoder lacks a method.
        """
        from mveb_sdk.encoders.dispatch import check_methods

        self.check_loadable(trust_remote_code)
        options = LoadOptions(
            self.checkpoint,
            self.hub_revision,
            pick_device(device),
            checked("dtype", dtype, DType | None) or self.spec.dtype,
            trust_remote_code,
            self.weight_set,
        )
        try:
            encoder = self.entry.load(self.spec, options)
        except MvebError:
            raise
        except Exception as error:
            raise ModelError(f"{self.spec.name} did not load: {type(error).__name__}: {error}") from error
        check_methods(encoder)
        return cast(LoadedEncoder, encoder)

    def fetch(self, trust_remote_code: bool = False) -> None:
        """Download all that the model needs, by loading it once on the CPU.

        Only loading finds every file, such as a backbone or a LoRA's base. A model that is not pinned also
        encodes made-up inputs. Nothing is done for a vector file or a server.

        `trust_remote_code` allows a model to run Python code from its own repository.
        """
        from mveb_sdk.encoders.dispatch import call_encoder
        from mveb_sdk.models.made_up import encode_made_up

        if not isinstance(self.entry.loader, ExternalLoader):
            encoder = self.load("cpu", None, trust_remote_code)
            if not self.entry.is_pinned:  # it may download more files when it first encodes
                encode_made_up(encoder, call_encoder)


def pick_device(wanted: str | None = None) -> str:
    """Return the device `wanted`, or raise `UsageError` if torch cannot use it.

    For `None` or "auto", return CUDA if it is available, else MPS, else the CPU.
    """
    if wanted == "cpu":
        return wanted
    import torch

    if wanted in (None, "auto"):
        if torch.cuda.is_available():
            return "cuda"
        return "mps" if torch.backends.mps.is_available() else "cpu"
    try:
        torch.empty(1, device=wanted)
    except Exception as error:  # torch raises several unrelated types here
        reason = str(error).splitlines()[0]
        raise UsageError(f"The device {wanted!r} cannot be used ({reason}). Try --device cpu.") from None
    return str(wanted)


@dataclass(frozen=True)
class ExternalLoader:
    """The stand-in for an adapter's loader, for a model whose vectors come from a file or a server.

    Calling it raises `UsageError`, since there is no encoder to load.
    """

    spec: ModelSpec
    identity: str
    """The text that identifies the source of the vectors in a result."""
    goes_by_name: ClassVar[bool] = False
    """Whether it looks a clip up by name, so that copies of a clip may have different vectors."""

    def __call__(self, spec: ModelSpec, options: LoadOptions) -> NoReturn:
        raise UsageError(f"{spec.name} has no encoder to load. It works with `evaluate` and `embed`.")

    @property
    def entry(self) -> ModelEntry:
        """A model entry with this loader's spec, and this object as its loader."""
        return ModelEntry(self.spec, self)

    @property
    def is_cached(self) -> bool:
        """Whether its vectors may be kept in the vector cache."""
        return False

    def check_experiment(self, experiment: Mapping[str, Any], rules: Rules) -> None:
        """Refuse settings that a result would be filed under, although they cannot change the vectors.

        This base class accepts all settings.
        """


@dataclass
class OptionsInUse:
    """A record of the load options that an adapter has read, to catch one that ignores an option."""

    read: set[str] = field(default_factory=set)

    def noted_in(self, model: Model) -> Model:
        """Return a copy of the model whose loader adds the name of each option that it reads to `read`."""
        read = self.read

        class Noting(LoadOptions):
            """Load options that record the name of each attribute that is read."""

            def __getattribute__(self, name: str) -> Any:
                read.update(("checkpoint", "dtype", "weight_set") if name == "__dict__" else (name,))
                return super().__getattribute__(name)

            def __eq__(self, other: object) -> bool:
                return LoadOptions(**asdict(self)) == other

            __hash__ = LoadOptions.__hash__

            def __reduce__(self) -> tuple[Any, ...]:
                return LoadOptions, tuple(asdict(self).values())

        def build(spec: ModelSpec, options: LoadOptions) -> Encoder:
            noting_options = Noting(**asdict(options))
            return model.entry.load(spec, noting_options)

        return replace(model, entry=replace(model.entry, loader=build))

    def ignored(self, model: Model, dtype: str | None) -> list[str]:
        """Return the names of the load options that the user changed, but the adapter never read."""
        differs = {
            "checkpoint": model.spec != model.entry.spec,
            "dtype": dtype not in (None, model.spec.dtype),
            "weight_set": bool(model.weight_set),
        }
        return [name for name, is_given in differs.items() if is_given and name not in self.read]
