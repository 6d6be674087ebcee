"""One file of a model's folder or hub repository, where it matters whether there is one."""

from http import HTTPStatus
from pathlib import Path

from huggingface_hub import hf_hub_download, is_offline_mode, try_to_load_from_cache
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError, RemoteEntryNotFoundError


def find_file(location: str, revision: str | None, name: str) -> Path | None:
    """`None` if there is no such file. Offline mode takes the cache as complete."""
    if Path(location).exists():
        path = Path(location, name)
        return path if path.is_file() else None
    if cached := cached_file(location, revision, name):
        return Path(cached) if isinstance(cached, str) else None
    if is_offline_mode():
        return None
    try:
        return Path(hf_hub_download(location, name, revision=revision))
    except RemoteEntryNotFoundError:
        return None
    except LocalEntryNotFoundError as error:
        # A mirror answers with a bare 404, without the header by which the Hub names what is missing.
        reply = error.__cause__
        if isinstance(reply, HfHubHTTPError) and reply.response.status_code == HTTPStatus.NOT_FOUND:
            return None
        raise


def cached_file(location: str, revision: str | None, name: str) -> object:
    """A path as text, `None` if the cache does not know, or a marker if it knows that there is none."""
    return None if Path(location).exists() else try_to_load_from_cache(location, name, revision=revision)
