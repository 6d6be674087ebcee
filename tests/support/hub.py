"""A stand-in for the Hugging Face Hub's data set API and model files, on loopback.

Its replies are those that `huggingface_hub` and `datasets` parse; both are run against it in the tests.
"""

import hashlib
import json
import re
import sys
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path, PurePosixPath
from urllib.parse import parse_qs, quote, unquote, urlsplit

import pytest
from huggingface_hub import constants, file_download

from mveb_sdk.data.hub import remote_file

COMMIT = "c" * 40
_ROUTE = re.compile(
    r"/(?:api/)?(?:datasets/)?(?P<name>[^/]+/[^/]+)(?:/(?P<action>[^/]+)/(?P<revision>[^/]+)/?(?P<path>.*))?"
)


@dataclass
class Repo:
    revisions: dict[str, Path] = field(default_factory=dict)
    """Commit to its files. The last one is `main`."""
    gated_by: str | None = None
    """The token that opens its files; the listing and the card stay public."""


class StandInHub(ThreadingHTTPServer):
    def __init__(self, root):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.root, self.repos = Path(root), {}
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.storage_url = f"http://localhost:{self.server_port}"
        """As on the Hub, storage has another host name, by which clients know where to stop following."""
        self.requests, self.downloads = [], []
        self.signature, self.tokens_at_storage = "1", set()
        """Change it, and the addresses that were given out expire."""
        self.names_errors = True
        """Mirrors do not."""
        self.bytes_per_second, self.sent_bytes, self.serves_ranges = float("inf"), 0, True
        self.mishaps = []
        """What happens to the next downloads of large files: an HTTP status, "cut", or `None` for nothing."""
        self._line, self._line_is_free_at = threading.Lock(), 0.0

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):  # a client may leave once it has enough
            super().handle_error(request, client_address)

    def wait_for_the_line(self, size):
        """All connections share one bandwidth."""
        with self._line:
            start = max(self._line_is_free_at, time.monotonic())
            self._line_is_free_at = done = start + size / self.bytes_per_second
            self.sent_bytes += size
        time.sleep(max(0, done - time.monotonic()))

    def folder(self, name, commit=COMMIT):
        """Where to write the files of a new revision."""
        folder = self.root / "repos" / name / commit
        folder.mkdir(parents=True, exist_ok=True)
        self.repos.setdefault(name, Repo()).revisions[commit] = folder
        return folder

    def environment(self, home):
        """The settings that point a fresh process at this hub and at nothing else."""
        return {
            "HF_ENDPOINT": self.url,
            "HF_HOME": str(home),
            "HF_HUB_CACHE": str(home / "hub"),
            "HF_DATASETS_CACHE": str(home / "datasets"),
            "HF_TOKEN": "",
            "HF_TOKEN_PATH": str(home / "token"),
            "HF_HUB_OFFLINE": "0",
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "HF_HUB_DISABLE_PROGRESS_BARS": "1",
            "HF_UPDATE_DOWNLOAD_COUNTS": "0",
            "NO_PROXY": "127.0.0.1",
        }


@contextmanager
def stand_in_hub(root):
    """Serves until the block ends. Meanwhile this process uses it, with a Hub cache in `root/home`."""
    hub, home = StandInHub(root), Path(root) / "home"
    threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
    with hub, pytest.MonkeyPatch.context() as patch:
        for name, value in hub.environment(home).items():
            patch.setenv(name, value)
        # huggingface_hub read the environment when it was imported.
        patch.setattr(constants, "ENDPOINT", hub.url)
        template = hub.url + "/{repo_id}/resolve/{revision}/{filename}"
        for module in (constants, file_download):  # releases before 1.0 keep a copy
            patch.setattr(module, "HUGGINGFACE_CO_URL_TEMPLATE", template, raising=False)
        patch.setattr(constants, "HF_HUB_CACHE", str(home / "hub"))
        patch.setattr(constants, "HF_TOKEN_PATH", str(home / "token"))
        patch.setattr(constants, "HF_HUB_OFFLINE", False)
        patch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        try:
            yield hub
        finally:
            remote_file._storage_address.cache_clear()  # another hub may get this port
            hub.shutdown()


@cache
def _sha256(path, _modified):
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _digest(path):
    return _sha256(path, path.stat().st_mtime_ns)


def _is_large(path):
    return path.suffix in (".parquet", ".mp4", ".wav", ".flac", ".png")


def _entry(folder, path):
    name = path.relative_to(folder).as_posix()
    if path.is_dir():
        return {"type": "directory", "path": name, "oid": "0" * 40, "size": 0}
    entry = {"type": "file", "path": name, "oid": _digest(path)[:40], "size": path.stat().st_size}
    large = {"lfs": {"oid": _digest(path), "size": entry["size"], "pointerSize": 130}}
    return entry | large if _is_large(path) else entry


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_GET(self):
        url = urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        self.server.requests.append(url.path)
        if not (route := _ROUTE.fullmatch(url.path)) or not (repo := self.server.repos.get(route["name"])):
            return self._refuse(401, "RepoNotFound")  # the Hub does not tell missing from private
        revision, name = unquote(route["revision"] or "main"), unquote(route["path"] or "")
        commit = list(repo.revisions)[-1] if revision == "main" else revision
        if not (folder := repo.revisions.get(commit)):
            return self._refuse(404, "RevisionNotFound")
        if ".." in PurePosixPath(name).parts or name.startswith("/") or not (folder / name).exists():
            return self._refuse(404, "EntryNotFound", {"X-Repo-Commit": commit})
        match route["action"]:
            case "tree":
                deep = parse_qs(url.query).get("recursive", [""])[0].lower() == "true"
                found = sorted((folder / name).glob("**/*" if deep else "*"))
                return self._json([_entry(folder, path) for path in found])
            case "paths-info":
                asked = (folder / path for path in parse_qs(body)["paths"])
                return self._json([_entry(folder, path) for path in asked if path.exists()])
            case "resolve":
                allowed = self.headers.get("Authorization") == f"Bearer {repo.gated_by}"
                if repo.gated_by and name != "README.md" and not allowed:
                    return self._refuse(401, "GatedRepo")
                return self._resolve(route["name"], commit, name, folder / name)
            case "storage":
                self.server.tokens_at_storage.add(self.headers.get("Authorization"))
                if url.query != self.server.signature:
                    return self._head(403, 0, {})
                return self._send_file(route["name"], name, folder / name, {})
        files = [{"rfilename": str(path.relative_to(folder))} for path in folder.rglob("*") if path.is_file()]
        return self._json({"id": route["name"], "sha": commit, "siblings": files})

    do_HEAD = do_POST = do_GET

    def _resolve(self, repo, commit, name, path):
        headers = {"X-Repo-Commit": commit, "ETag": f'"{_digest(path)[:40]}"'}
        if not _is_large(path):
            return self._send_file(repo, name, path, headers)
        storage = f"{self.server.storage_url}/datasets/{repo}/storage/{commit}"
        headers |= {
            "X-Linked-Etag": f'"{_digest(path)}"',
            "X-Linked-Size": path.stat().st_size,
            "Location": f"{storage}/{quote(name)}?{self.server.signature}",
        }
        return self._head(302, 0, headers)

    def _send_file(self, repo, name, path, headers):
        server, size = self.server, path.stat().st_size
        mishap = (
            server.mishaps.pop(0) if server.mishaps and self.command == "GET" and _is_large(path) else None
        )
        if isinstance(mishap, int):
            return self._head(mishap, 0, {})
        start, end = 0, size
        if asked := server.serves_ranges and re.fullmatch(
            r"bytes=(\d+)-(\d*)", self.headers.get("Range", "")
        ):
            start, end = int(asked[1]), min(size, int(asked[2] or size) + 1)
            headers = headers | {"Content-Range": f"bytes {start}-{end - 1}/{size}"}
        self._head(206 if asked else 200, end - start, headers)
        if mishap == "cut":
            end, self.close_connection = (start + end) // 2, True
        if self.command == "GET":
            server.downloads.append(f"{repo}/{name}")
            with path.open("rb") as file:
                file.seek(start)
                while block := file.read(min(1 << 17, end - file.tell())):
                    server.wait_for_the_line(len(block))
                    self.wfile.write(block)
        return None

    def _json(self, content):
        body = json.dumps(content).encode()
        self._head(200, len(body), {"Content-Type": "application/json"})
        self.wfile.write(body)

    def _refuse(self, status, code, headers=()):
        self._head(status, 0, {"X-Error-Code": code, **dict(headers)} if self.server.names_errors else {})

    def _head(self, status, size, headers):
        self.send_response(status)
        for name, value in {"Content-Length": size, **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
