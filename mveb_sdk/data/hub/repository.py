"""A data set on the Hugging Face Hub, under the Hub's own cache, token, endpoint and offline settings."""

import json
import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, BinaryIO, cast
from urllib.parse import unquote

from huggingface_hub import constants, errors, hf_hub_url, try_to_load_from_cache

from mveb_sdk.data.cache import ClipStore, hub_cache, recall, remember
from mveb_sdk.data.card import CARD_FILES, TABLE_SUFFIXES, Config, read_card, resolve_configs
from mveb_sdk.data.dataset import Dataset
from mveb_sdk.data.hub import client
from mveb_sdk.data.hub.remote_file import RemoteFile, with_retries
from mveb_sdk.data.paths import suffix
from mveb_sdk.data.references import PARALLEL_DOWNLOADS, Chunk, Reference
from mveb_sdk.data.table import Place
from mveb_sdk.errors import DataError, HubUnreachableError, StorageError
from mveb_sdk.hub_bars import NoBar
from mveb_sdk.media.source import Source

_LOG_IN = "run `hf auth login` or set HF_TOKEN"


class HubDataset(Dataset):
    """A data set at one revision on the Hub. Creating it lists its files, unless the list is cached."""

    def __init__(self, name: str, revision: str, cache_dir: Path, temporary: str | None = None) -> None:
        self.name = name
        self._revision = revision
        folder = hub_cache(name, cache_dir)
        is_commit = re.fullmatch("[0-9a-f]{40}", revision)
        contents = recall(folder / revision / "contents.json") if is_commit else None
        contents = contents or self._list(folder, revision)
        super().__init__(name, ClipStore(folder / contents["commit"], temporary), contents["commit"])
        self._files = contents["files"]
        self._card = contents["card"]
        self._sizes = contents.get("sizes")
        self._is_partial = "is_partial" in contents

    @cached_property
    def configs(self) -> Mapping[str, Config]:
        """The configs by name. They are stored in the data cache, unless the file list is partial."""
        if self._is_partial:
            return self._cached_configs()
        path = self.store.root / "configs.json"
        stored = recall(path)
        if stored and all("sample_rates" in config for config in stored["configs"].values()):
            return {name: Config(**config) for name, config in stored["configs"].items()}
        configs = resolve_configs(self.name, self._files, self._card)
        with suppress(StorageError):  # a shared cache may be read-only
            remember(path, configs={name: asdict(config) for name, config in configs.items()})
        return configs

    def _cached_configs(self) -> Mapping[str, Config]:
        """Return the configs that the cached files make up, for an offline run without the full file list.

        Any failure is reported as data that is missing from the cache.
        """
        try:
            configs = resolve_configs(self.name, self._files, self._card)
        except DataError:
            raise HubUnreachableError(self._not_cached) from None
        return {
            name: replace(config, fault=config.fault and self._not_cached) for name, config in configs.items()
        }

    @property
    def _not_cached(self) -> str:
        """The message for data that an offline run needs, and that is not in the cache."""
        return (
            f"{self.name} is not fully in the cache, and HF_HUB_OFFLINE is set. Unset it, or run "
            "`mveb-sdk download` for this task on a machine with internet and the same cache."
        )

    def _list(self, folder: Path, revision: str) -> dict[str, Any]:
        """Ask the Hub for a revision's commit, file names, sizes and card, then cache and return them.

        Offline and without a cached list, return only what the Hub's cache holds, marked `is_partial`.
        """
        with self._explained():
            # Also resolves a branch.
            download = partial(
                client.snapshot,
                self.name,
                repo_type="dataset",
                revision=revision,
                allow_patterns=list(CARD_FILES),
                tqdm_class=NoBar,
            )
            snapshot = with_retries(download)
            sizes = with_retries(partial(client.file_sizes, self.name, snapshot.name))
            if sizes is None:
                if listed := recall(folder / snapshot.name / "contents.json"):
                    return listed
                # `datasets`, and so mteb, caches files but no list. Some may be missing, so store no list.
                card = read_card(snapshot, self.name)
                files = _whole_splits(snapshot, card)
                return {"commit": snapshot.name, "files": files, "card": card, "is_partial": True}
        return remember(
            folder / snapshot.name / "contents.json",
            commit=snapshot.name,
            files=sorted(sizes),
            sizes=sizes,
            card=read_card(snapshot, self.name),
        )

    def fetch(self, files: Sequence[str]) -> list[Path]:
        """Return the files' paths in the Hub's cache, after downloading the missing ones whole."""
        paths = {name: self._cached(name) for name in files}
        missing = [name for name, path in paths.items() if not path]
        with ThreadPoolExecutor(PARALLEL_DOWNLOADS) as pool:
            fetched = dict(zip(missing, pool.map(self._download, missing), strict=True))
        return [paths[name] or fetched[name] for name in files]

    def open(self, file: str) -> BinaryIO:
        """Open the cached file if there is one, or else a `RemoteFile` that downloads only what is read."""
        if path := self._cached(file):
            return path.open("rb")
        url = hf_hub_url(self.name, file, repo_type="dataset", revision=self.commit)
        return cast(BinaryIO, RemoteFile(url, self._size(file), self._explained))

    def is_remote(self, file: str) -> bool:
        """Say whether the file is not in the local cache, so that reading it needs a download."""
        return not self._cached(file)

    def _cached(self, file: str) -> Path | None:
        """Return the file's path in the Hub's cache, or `None` if it is not there."""
        path = try_to_load_from_cache(self.name, file, repo_type="dataset", revision=self.commit)
        return Path(path).absolute() if isinstance(path, str) else None

    def _download(self, file: str) -> Path:
        """Download a whole file into the Hub's cache, and return its path."""
        download = partial(client.download, self.name, file, str(self.commit))
        with self._explained():
            return Path(with_retries(download)).absolute()

    def _size(self, file: str) -> int:
        """Return a file's size in bytes. The files are listed again if the cached list has no sizes."""
        self._sizes = self._sizes or self._list(self.store.root.parent, self.store.root.name)["sizes"]
        return int(self._sizes[file])

    def _source(self, file: str) -> Source:
        """Return a `Source` for a cached media file, or else a `Reference` that can fetch it later.

        The reference is also added to `references`.
        """
        name, path = f"{self.name}/{file}", self._cached(file)
        if path:
            return Source(path, name)
        size, folder = self._size(file), Path(constants.HF_HUB_CACHE)

        def fetch(_: object) -> dict[int, Source]:
            return {0: Source(self._cached(file) or self._download(file), name)}

        chunk = Chunk(str(self.store.root / file), size, size, 1, fetch, folder=folder)
        reference = Reference(Path(file), name, chunk=chunk, row=0)
        self.references.add(reference)
        return reference

    def stamp(self, files: Sequence[str]) -> Any:
        """Return the file names themselves, since the files of a commit never change."""
        return files

    def locate(self, names: Sequence[tuple[str, Place]]) -> list[Source]:
        """Return the repository's file for each name and its row's place. Raise `DataError` if none fits."""
        return [self._source(self._file(written, place.folder)) for written, place in names]

    def _file(self, reference: str, folder: str) -> str:
        """Return the name of the repository's file that a cell refers to, or raise `DataError`.

        `reference` is a URL of this repository, or a path relative to `folder` or to the repository's root.
        """
        repo = re.escape(self.name)
        address = rf"(?:hf://datasets/{repo}(?:@[^/]+)?|https?://[^/]+/datasets/{repo}/resolve/[^/]+)/(.+)"
        if match := re.fullmatch(address, reference):
            possible_names = [match[1], unquote(match[1])]
        else:
            possible_names = [posixpath.normpath(posixpath.join(base, reference)) for base in (folder, "")]
        for name in possible_names:
            if name in self._file_set:
                return name
        raise DataError(
            f"{self.name} refers to {reference!r}, which is not one of its files. Media must be embedded "
            "in the table or be a file of the same repository."
        )

    @cached_property
    def _file_set(self) -> frozenset[str]:
        """The names of the repository's files, as a set for quick look-up."""
        return frozenset(self._files)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """Turn any error in the block into one that names a remedy.

        It is a `DataError` if the Hub answered with an HTTP error, and otherwise a `HubUnreachableError`.
        """
        try:
            yield
        except Exception as error:  # the HTTP and Xet clients raise unrelated types of their own
            cause = error.__cause__ if isinstance(error, errors.LocalEntryNotFoundError) else error
            error_class = DataError if client.status_of(cause) else HubUnreachableError
            raise error_class(self._remedy(cause or error)) from error

    def _remedy(self, error: BaseException) -> str:
        """Return a message that says why a request to the Hub failed, and what the user can do."""
        page = f"{constants.ENDPOINT}/datasets/{self.name}"
        status = client.status_of(error)
        if isinstance(error, errors.GatedRepoError):
            return f"{self.name} is gated. Accept its terms at {page}, then {_LOG_IN}."
        if isinstance(error, errors.RevisionNotFoundError):
            return (
                f"{self.name} has no revision {self._revision}. Check it against {page}/commits; if a "
                "built-in task names it, upgrade mveb-sdk."
            )
        if isinstance(error, errors.RepositoryNotFoundError):
            return f"There is no data set at {page}. Check its name; if it is private, {_LOG_IN}."
        if status in (401, 403):
            return f"The Hub refused access to {self.name} (HTTP {status}). Renew your token: {_LOG_IN}."
        if constants.HF_HUB_OFFLINE:
            return self._not_cached
        if isinstance(error, OSError) and error.errno and not isinstance(error, ConnectionError):
            return (
                f"Cannot store {self.name} in {constants.HF_HUB_CACHE}: {error.strerror}. Make room there, "
                "or point HF_HUB_CACHE elsewhere."
            )
        reason = str(error).strip().partition("\n")[0] or type(error).__name__
        return (
            f"Cannot fetch {self.name} from {constants.ENDPOINT} ({reason}). Check the connection and "
            "HF_ENDPOINT, then run again; for a machine without internet, see `mveb-sdk download`."
        )


def _whole_splits(snapshot: Path, card: Mapping[str, Any]) -> list[str]:
    """Return the names of the cached files, without any table of which other parts may be missing.

    A table counts as whole if all its numbered shards are there, or if the card names that very file. If no
    table is whole, the list is empty.
    """
    files = sorted(path.relative_to(snapshot).as_posix() for path in snapshot.rglob("*") if path.is_file())
    shards = {name: re.fullmatch(r"(.*)-\d{5}-of-(\d{5})(?:-\w+)?(\.\w+)", name) for name in files}
    shard_counts = Counter(match.groups() for match in shards.values() if match)

    def is_whole(name: str) -> bool:
        if match := shards[name]:
            return shard_counts[match.groups()] == int(match[2])
        return json.dumps(name) in json.dumps(card.get("configs"))

    tables = [name for name in files if suffix(name) in TABLE_SUFFIXES and is_whole(name)]
    return [name for name in files if name in tables or (tables and suffix(name) not in TABLE_SUFFIXES)]
