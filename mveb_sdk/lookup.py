"""Finds the model that a name stands for, with one case for each kind of name."""

from pathlib import Path

from mveb_sdk.encoders import DType, LoadedEncoder, ModelEntry
from mveb_sdk.encoders.spec import checked
from mveb_sdk.errors import UsageError, unknown_name
from mveb_sdk.models.checkpoints import find_checkpoint
from mveb_sdk.models.model import ExternalLoader, Model
from mveb_sdk.models.recognition import (
    HUB_ID,
    StoredCandidate,
    adapter_for,
    folder_candidate,
    hub_candidate,
    recognize,
)
from mveb_sdk.models.scripts import SCRIPT, script_model
from mveb_sdk.models.weight_files import WEIGHT_SUFFIXES
from mveb_sdk.plugins.installing import install_command
from mveb_sdk.plugins.registry import Registered, registry

_KINDS_OF_NAME = (
    "Give a name from `mveb-sdk models`, another Hub id, a model's folder, or file.py:Name. "
    "A .parquet file of vectors, a ranking in a .csv or .trec file and a server's address are models too."
)


def get_model(name: str | Path | Model, checkpoint: str | Path | None = None) -> Model:
    """Find the model that a name stands for, without loading its weights.

    Parameters
    ----------
    name
        A name that `mveb-sdk models` lists, another Hub id, a model's folder, or `file.py:Name`. A file of
        vectors, a file with a ranking and a server's address are models too.
    checkpoint
        Other weights to load in this model's way: a local `path[#set]`, or a Hub `id[@revision]`. The model
        then takes the checkpoint's name.

    Returns
    -------
    Model
        The model, with its `spec`.

    Raises
    ------
    UsageError
        If there is no such model or checkpoint, or the model's adapter is not installed.

    Examples
    --------
    >>> from mveb_sdk import get_model
    >>> "video" in get_model("org/model").spec.modalities
    True
    """
    model = name if isinstance(name, Model) else _find(str(name))
    return (
        model
        if checkpoint is None
        else _with_checkpoint(model, checked("checkpoint", checkpoint, str | Path))
    )


def _find(name: str) -> Model:
    """Return the model for a name by trying each kind of name in turn. Raises `UsageError` if none fits."""
    models = registry().models()
    if name in models:
        return _named(models[name])
    if with_embedder := registry().ask("mveb_embedder", "a model's name", name=name):
        return _named(with_embedder)
    if script := SCRIPT.fullmatch(name):
        return _named(script_model(script["file"], script["name"]))
    folder = Path(name).expanduser()
    if folder.is_dir():
        return _recognized(folder_candidate(folder))
    if folder.is_file() and folder.suffix.casefold() in WEIGHT_SUFFIXES:
        raise UsageError(
            f"For a file of weights, name the model that it fits: --model NAME --checkpoint {name}"
        )
    if folder.is_file():
        raise UsageError(
            f"{name} is in no format that is read as a model. If it holds vectors, write them to Parquet, as "
            "`pandas.DataFrame({'file_name': names, 'vector': list(vectors)}).to_parquet('vectors.parquet')` "
            f"does. {_KINDS_OF_NAME}"
        )
    if ":" in name and (resolved := registry().ask("mveb_resolve", name, name=name)):
        return _named(resolved)
    repository = name.partition("@")[0]
    _require_adapter(repository)
    if repository in models:
        return _with_checkpoint(_named(models[repository]), name)
    # The Hub ignores case, and would hand a registered model to a general recipe.
    if not HUB_ID.fullmatch(name) or repository.casefold() in map(str.casefold, models):
        raise unknown_name("model", name, models, _KINDS_OF_NAME)
    try:
        candidate = hub_candidate(name)
    except UsageError as error:
        reason = str(error.__cause__ or error).strip().splitlines()[0]
        raise unknown_name(
            "model", name, models, f"The Hub did not give it: {reason}\n{_KINDS_OF_NAME}"
        ) from error
    return _recognized(candidate)


def _named(registered: Registered[ModelEntry]) -> Model:
    """Return the model of a plugin's entry, which loads from the name and revision in its spec."""
    spec = registered.value.spec
    return Model(spec, registered.value, registered.plugin, spec.name, spec.revision)


def _recognized(candidate: StoredCandidate) -> Model:
    """Return the model that an installed adapter makes of an unregistered folder or Hub repository."""
    registered = recognize(candidate)
    return Model(
        registered.value.spec, registered.value, registered.plugin, candidate.location, candidate.hub_revision
    )


def _with_checkpoint(model: Model, checkpoint: str | Path) -> Model:
    """Return a model that applies the recipe of `model` to another checkpoint.

    Its spec takes the checkpoint's name and revision, and drops facts about the original, such as the
    licence. Raises `UsageError` if `model` loads no weights, or if `checkpoint` is a registered model.
    """
    entry, plugin = model.entry, model.plugin
    models = registry().models()
    if isinstance(entry.loader, ExternalLoader):
        raise UsageError(f"{model.spec.name} loads no weights, so it takes no checkpoint.")
    name = model.checkpoint  # the name by which `get_model` finds the original model
    if checkpoint in models and not Path(checkpoint).is_dir():
        raise UsageError(f"{checkpoint} is a registered model with its own recipe. Use --model {checkpoint}.")
    located = find_checkpoint(str(checkpoint), name)
    spec = entry.spec.replace(
        name=located.name,
        revision=located.revision,
        adapted_from=name,
        training_datasets=None,
        train_split_only=(),
        license=None,
        release_date=None,
        n_parameters=None,
        embed_dim=None,
    )
    if entry.spec_for_config and (config := located.config()):
        spec = entry.spec_for_config(spec, config)
    return Model(
        spec, entry, plugin, located.location, located.hub_revision, located.base_commit(), located.weight_set
    )


def load_model(
    name: str | Path | Model,
    checkpoint: str | Path | None = None,
    *,
    device: str | None = None,
    dtype: DType | None = None,
    trust_remote_code: bool = False,
) -> LoadedEncoder:
    """Find a model as `get_model` does, load its weights, and return its encoder.

    Parameters
    ----------
    name
        The model's name, as `get_model` takes it.
    checkpoint
        Other weights for the model, as `get_model` takes them.
    device
        The torch device. The default is CUDA, else MPS, else the CPU.
    dtype
        The precision to load the weights in. The default is the spec's.
    trust_remote_code
        Whether the model may run Python code from its own repository. A model that needs to is refused
        without it.

    Returns
    -------
    LoadedEncoder
        The encoder. Pass it to `embed` for vectors.

    Raises
    ------
    UsageError
        If the name or the device is wrong. A file of vectors or a server has no encoder to load.
    ModelError
        If the model does not load, or needs a package that is not installed.

    Examples
    --------
    >>> from mveb_sdk import Parts, embed, load_model
    >>> encoder = load_model("org/model", device="cpu")
    >>> len(embed(encoder, [Parts(text="a dog"), Parts(text="a cat")]))
    2
    """
    return get_model(name, checkpoint).load(device, dtype, trust_remote_code)


def _require_adapter(name: str) -> None:
    """Raise `UsageError` if `name` is an official model whose adapter is missing or failed to load.

    Otherwise a general recipe could take the model in place of its adapter.
    """
    installed = {plugin.distribution: plugin for plugin in registry().plugins.values()}
    if adapter := adapter_for(name):
        if adapter not in installed:
            raise UsageError(f"{name} needs {adapter}. Install it with: {install_command(adapter)}")
        if error := installed[adapter].error:
            raise UsageError(f"{name} needs {adapter}, which is installed but failed: {error}")
