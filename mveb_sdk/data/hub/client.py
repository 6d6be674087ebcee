"""The calls that differ between the releases of huggingface_hub that we support.

transformers 4 needs a release before 1.0. Those use `requests` where later ones use `httpx`, and they lack
some functions.
"""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import huggingface_hub
from huggingface_hub import constants, errors, utils

from mveb_sdk.hub_bars import NoBar

_USES_REQUESTS = not hasattr(utils, "http_stream_backoff")
_PASSING = (429, 500, 502, 503, 504)  # releases before 1.0 do not retry after a rate limit by themselves
_CHUNK_BYTES = 1 << 16
_http: Any = utils  # its functions have other parameters in each release


def status_of(error: BaseException | None) -> int | None:
    """Return the HTTP status with which the Hub refused a request, or `None` for any other error."""
    reply = error.response if isinstance(error, errors.HfHubHTTPError) else None
    return None if reply is None else reply.status_code


def head(url: str, **options: Any) -> Any:
    """Send a HEAD request with retries, and return the reply without following a redirect."""
    if _USES_REQUESTS:
        return _http.http_backoff(
            "HEAD", url, allow_redirects=False, retry_on_status_codes=_PASSING, **options
        )
    return _http.http_backoff("HEAD", url, follow_redirects=False, **options)


@contextmanager
def streamed(url: str, **options: Any) -> Iterator[Any]:
    """Send a GET request with retries, and give its reply, whose body `body_chunks` then reads."""
    with (
        _http.http_backoff("GET", url, stream=True, retry_on_status_codes=_PASSING, **options)
        if _USES_REQUESTS
        else _http.http_stream_backoff("GET", url, **options)
    ) as reply:
        yield reply


def body_chunks(reply: Any) -> Iterator[bytes]:
    """Yield the body of a streamed reply as it arrives."""
    yield from reply.iter_content(_CHUNK_BYTES) if _USES_REQUESTS else reply.iter_bytes()


def download(name: str, file: str, commit: str) -> str:
    """Download one file of a data set into the Hub's cache, and return its path.

    No progress bar is shown, where the release lets a caller hide it.
    """
    can_hide_bar = "tqdm_class" in inspect.signature(huggingface_hub.hf_hub_download).parameters
    options: dict[str, Any] = {"tqdm_class": NoBar} if can_hide_bar else {}
    return str(huggingface_hub.hf_hub_download(name, file, repo_type="dataset", revision=commit, **options))


def snapshot(name: str, **options: Any) -> Path:
    """Call `snapshot_download`, and return the folder. In offline mode, return what the cache holds."""
    try:
        return Path(huggingface_hub.snapshot_download(name, **options))
    except errors.OfflineModeIsEnabled:
        # Given a commit, some releases ask the Hub for its list of files even in offline mode.
        with suppress(errors.LocalEntryNotFoundError):
            return Path(huggingface_hub.snapshot_download(name, local_files_only=True, **options))
        raise


def file_sizes(name: str, commit: str) -> dict[str, int] | None:
    """Return the size of each file of a data set, or `None` in offline mode if the list is not cached.

    Call it after `snapshot`, which in newer releases leaves the list in the Hub's cache.
    """
    if hasattr(huggingface_hub, "get_cached_repo_tree"):
        try:
            cached = huggingface_hub.get_cached_repo_tree(name, repo_type="dataset", revision=commit)
            return {file.path: file.size for file in cached}
        except errors.CachedRepoTreeNotFoundError:
            pass
    if constants.HF_HUB_OFFLINE:
        return None
    tree = huggingface_hub.HfApi().list_repo_tree(name, repo_type="dataset", revision=commit, recursive=True)
    return {entry.path: entry.size for entry in tree if hasattr(entry, "size")}  # a folder has none
