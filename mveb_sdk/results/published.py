"""Reading the public results repository. Only its video results are fetched, and they are cached."""

import hashlib
import logging
import os
import shutil
import subprocess
import tempfile
from collections.abc import Collection
from dataclasses import replace
from datetime import date
from pathlib import Path, PurePosixPath

from mveb_sdk.errors import StorageError, UsageError
from mveb_sdk.files import default_cache_dir, locked
from mveb_sdk.results.reading import StoredRun, read_results
from mveb_sdk.tasks.catalogue import catalogue

logger = logging.getLogger(__name__)

PUBLIC_RESULTS = "https://github.com/embeddings-benchmark/results"
# The cache's format is in its path, so another version of the program never reads this one's files.
_CACHE_FOLDER = "published-v1"
_GIT_SECONDS = 900


def read_published(
    source: str | Path = PUBLIC_RESULTS,
    *,
    tasks: Collection[str] | None = None,
    cache_dir: Path | None = None,
    refresh: bool = False,
) -> list[StoredRun]:
    """Read published results from a git repository or a folder, to rank your own runs among them.

    A repository is fetched into the cache once, which needs git. Only its results on the public video tasks
    that the SDK knows are fetched.

    Parameters
    ----------
    source
        A git URL, or the path of a folder of results. The default is the public repository of mteb's results.
    tasks
        A list of the names of the tasks to read. `None` reads all the public video tasks that the SDK knows.
    cache_dir
        The cache folder. `None` takes the folder that `MVEB_CACHE_DIR` names, or else the SDK's folder in the
        user's cache.
    refresh
        Whether to fetch the repository again, even if it is in the cache.

    Returns
    -------
    list[StoredRun]
        The runs that have a result on any of the tasks. Each has `published` set.

    Raises
    ------
    UsageError
        If the source is neither a folder nor a git URL, if it holds no results, or if git is needed and is
        not installed.
    StorageError
        If the repository cannot be fetched within 15 minutes, or cannot be kept in the cache.
    """
    folder = Path(source).expanduser()
    is_bare_repository = (folder / "HEAD").is_file() and (folder / "objects").is_dir()
    if is_bare_repository:
        folder = _cached(folder.resolve().as_uri(), cache_dir or default_cache_dir(), refresh)
    elif not folder.is_dir():
        if ":" not in str(source):
            raise UsageError(f"The published results {source} are neither a folder nor a git URL.")
        folder = _cached(str(source), cache_dir or default_cache_dir(), refresh)
    runs = read_results(folder, tasks=catalogue() if tasks is None else tasks)
    return [replace(run, published=True) for run in runs if run.results]


def _cached(url: str, cache_dir: Path, refresh: bool) -> Path:
    """Return the cache's folder of a repository's results. Fetch them first if absent, or with `refresh`."""
    key = hashlib.sha256("\n".join([url, *sorted(catalogue())]).encode()).hexdigest()[:16]
    folder = cache_dir / _CACHE_FOLDER / key / "results"
    try:
        if folder.is_dir() and not refresh:
            fetched = date.fromtimestamp(folder.stat().st_mtime)
            logger.info("Published results as of %s; --refresh fetches them again.", fetched)
            return folder
        folder.parent.mkdir(parents=True, exist_ok=True)
        with locked(folder.with_name("lock")), tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            if refresh or not folder.is_dir():
                logger.info("Fetching the published results.")
                clone = Path(scratch, "clone")
                _sparse_clone(url, clone)
                if folder.is_dir():
                    folder.rename(Path(scratch, "old"))
                (clone / "results").rename(folder)
    except OSError as error:
        raise StorageError(f"Cannot keep the published results in {folder}: {error.strerror}.") from error
    return folder


def _sparse_clone(url: str, clone: Path) -> None:
    """Clone a repository, and check out only the results of the catalogue's tasks and their metadata.

    Raises `UsageError` if it has no such results.
    """
    # Without blobs, the listing is cheap and the checkout downloads only the files that it keeps.
    options = ["--quiet", "--depth=1", "--filter=blob:none", "--no-checkout"]
    options += ["--config=core.symlinks=false", "--config=core.longpaths=true"]  # both for Windows
    _git("clone", *options, "--", url, str(clone))
    names = {f"{task}.json" for task in catalogue()}
    listing = _git("-C", str(clone), "ls-tree", "-r", "-z", "--name-only", "HEAD", "results/")
    wanted = [path for path in map(PurePosixPath, listing.split("\0")) if path.name in names]
    if not wanted:
        raise UsageError("That repository has no video results under results/.")
    patterns = {path.name for path in wanted} | {f"/{path.parent}/model_meta.json" for path in wanted}
    # Experiment folders may hold brackets, which a pattern reads as a character class.
    lines = "\n".join(sorted(patterns)).replace("[", r"\[")
    _git("-C", str(clone), "sparse-checkout", "set", "--no-cone", "--stdin", stdin=lines)
    _git("-C", str(clone), "checkout", "--quiet")


def _git(*arguments: str, stdin: str = "") -> str:
    """Run git with `stdin` as its input, and return its output.

    Raises `UsageError` if git is not installed, and `StorageError` if it fails or takes too long.
    """
    remedy = "Check the URL and the network, or give --published the path of a copy."
    if shutil.which("git") is None:
        raise UsageError("Fetching published results needs git. Install it, or give --published a path.")
    # Inside a git hook these name the user's own repository, which the checkout would then change.
    repository_variables = (
        "GIT_DIR",
        "GIT_WORK_TREE",
        "GIT_INDEX_FILE",
        "GIT_OBJECT_DIRECTORY",
        "GIT_COMMON_DIR",
    )
    environment = {key: value for key, value in os.environ.items() if key not in repository_variables}
    try:
        return subprocess.run(
            ["git", *arguments],
            input=stdin,
            env={**environment, "GIT_TERMINAL_PROMPT": "0"},
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=_GIT_SECONDS,
            check=True,
        ).stdout
    except subprocess.TimeoutExpired:
        raise StorageError(f"The published results did not arrive in {_GIT_SECONDS} s. {remedy}") from None
    except subprocess.CalledProcessError as error:
        raise StorageError(f"Cannot fetch the published results: {error.stderr.strip()} {remedy}") from None
