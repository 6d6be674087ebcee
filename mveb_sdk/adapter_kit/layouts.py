"""Find the file of weights in a checkpoint, or name its layout and say how to make it readable.

Use this module if you load a state dict yourself, so that a user can name either the file or its folder.
"""

import re
import zipfile
from pathlib import Path

from mveb_sdk.errors import ModelError
from mveb_sdk.models.weight_files import ZIP_START, first_bytes, may_hold_weights, weights_format
from mveb_sdk.shell import shell_line, shell_word
from mveb_sdk.wording import some

__all__ = ["lone_weights_file"]

TRAINING_STATE = re.compile(r"optim|scheduler|scaler|rng_state|training_args|sampler|pytorch_opt\.")
_STANDARD = ("model.safetensors", "pytorch_model.bin")
_SHARD = re.compile(r"-\d+-of-\d+\.|\.distcp$|^zero_pp_rank_")
_OWN_SCRIPT = "Load it in a script of your own, and pass --model file.py:Name."
_OTHER_FORMATS = {
    b"version https://git-lfs": "is only a Git LFS pointer. Run `git lfs pull` in its repository.",
    b"GGUF": f"is a GGUF file, which torch does not read. {_OWN_SCRIPT}",
    b"\x89HDF": f"is an HDF5 file, such as Keras writes, which torch does not read. {_OWN_SCRIPT}",
    b"\x93NUMPY": f"is a NumPy array, which names no weights. {_OWN_SCRIPT}",
    b"\x1f\x8b": "is compressed by gzip. Unpack it, and name what it holds.",
    ZIP_START: "is a zip archive that `torch.save` did not write. Unpack it, and name what it holds.",
}


def lone_weights_file(checkpoint: str, weight_set: str | None = None) -> Path | None:
    """Return the checkpoint's one file of weights, where transformers would not find it by itself.

    In a folder, the files of the optimiser and of other training state are ignored.

    Parameters
    ----------
    checkpoint
        A file, a folder or a Hub id, as in `options.checkpoint`.
    weight_set
        The set of weights that will be picked from the file, as in `options.weight_set`, or `None` if the
        user named none. With a set, a folder's `model.safetensors` or `pytorch_model.bin` is returned too.

    Returns
    -------
    Path | None
        The checkpoint itself if it is a file, or the folder's only file of weights. It is `None` for a Hub
        id, and for a folder with `model.safetensors`, `pytorch_model.bin` or an index of their shards.

    Raises
    ------
    ModelError
        If any other folder holds several files of weights, none, or shards. It is also raised for the file of
        a LoRA in place of its folder, and for a `weight_set` where there is no single file to pick from. The
        message says what to do.

    Examples
    --------
    >>> from pathlib import Path
    >>> from mveb_sdk.adapter_kit.layouts import lone_weights_file
    >>> Path("run").mkdir()
    >>> Path("run/best.pt").touch()
    >>> Path("run/optimizer.pt").touch()
    >>> lone_weights_file("run").name
    'best.pt'
    """
    path = Path(checkpoint)
    if path.is_file():
        if path.name.startswith("adapter_model.") and path.with_name("adapter_config.json").is_file():
            raise ModelError(
                f"{path} is part of a LoRA. Name its folder: --checkpoint {shell_word(path.parent)}"
            )
        return path
    standard = [path / name for name in _STANDARD if (path / name).is_file()]
    if standard and weight_set:
        return standard[0]
    if standard or not path.is_dir() or any((path / f"{name}.index.json").is_file() for name in _STANDARD):
        if weight_set:
            raise ModelError(f"#{weight_set} picks from one file, which {path} is not. Save that set alone.")
        return None
    files = sorted(
        file
        for file in path.iterdir()
        if file.is_file() and may_hold_weights(file) and not TRAINING_STATE.search(file.name)
    )
    if len(files) == 1 and not _SHARD.search(files[0].name):
        return files[0]
    raise ModelError(_why_no_lone_file(path, files))


def _why_no_lone_file(folder: Path, files: list[Path]) -> str:
    """Return a message that names the layout of a folder with these files of weights, and the remedy."""
    if shard := min(folder.rglob("*.distcp"), default=None):
        shards, merged = shell_word(shard.parent), shell_word(Path(f"{shard.parent.absolute()}.pt"))
        return (
            f"{folder} is sharded by FSDP, as a distributed checkpoint. Merge it, and name {merged}:\n"
            f"  python -m torch.distributed.checkpoint.format_utils dcp_to_torch {shards} {merged}"
        )
    if shard := min(folder.rglob("*_model_states.pt"), default=None):
        run = shard.absolute().parents[1]
        merge = (
            "python",
            run / "zero_to_fp32.py",
            run,
            run / "merged",
            "--tag",
            shard.absolute().parent.name,
        )
        return (
            f"{folder} is sharded by DeepSpeed. Merge it with the script that DeepSpeed saved, and name "
            f"{shell_word(run / 'merged')}:\n  {shell_line(merge)}"
        )
    if any(_SHARD.search(file.name) for file in files):
        return (
            f"{folder} holds shards of one model without their index. Copy the .index.json that was saved "
            "with them into it."
        )
    if files:
        return f"{folder} holds {some(file.name for file in files)}. Name one as the checkpoint."
    below = sorted(file for file in folder.glob("*/*") if weights_format(file))
    below = [file for file in below if not TRAINING_STATE.search(file.name)]
    if below:
        return f"{folder} holds weights only in folders within it. Name one, such as {below[0].parent}."
    names = sorted(file.name for file in folder.iterdir())
    return (
        f"{folder} holds no weights that safetensors or `torch.save` wrote, "
        f"{f'only {some(names)}' if names else 'and nothing else'}. {_OWN_SCRIPT}"
    )


def require_readable(file: Path) -> None:
    """Raise `ModelError` unless the file is a whole safetensors or torch file. It names what else it is."""
    start, kind = first_bytes(file), weights_format(file)
    if start.startswith(ZIP_START):
        if not zipfile.is_zipfile(file):
            raise ModelError(f"{file} is cut short. Save or copy it again.")
        with zipfile.ZipFile(file) as archive:
            names = {name.partition("/")[2] for name in archive.namelist()}
        if "constants.pkl" in names:
            raise ModelError(
                f"{file} is a TorchScript program, and loading it runs its code. If you trust it, save its "
                "weights with a torch that still has TorchScript. Run this in Python: "
                f"torch.save(torch.jit.load({str(file)!r}).state_dict(), 'weights.pt')"
            )
    if not kind:
        known = (what for magic, what in _OTHER_FORMATS.items() if start.startswith(magic))
        unknown = f"was written by neither safetensors nor `torch.save`. {_OWN_SCRIPT}"
        raise ModelError(f"{file} {next(known, unknown)}")
