"""Posting to one server, with retries. It uses no redirect or proxy, so the key goes nowhere else."""

import json
import os
import random
import socket
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from email.utils import parsedate_to_datetime
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from ssl import SSLCertVerificationError
from typing import Any
from urllib.parse import urlsplit

from mveb_sdk.errors import ModelError, UsageError
from mveb_sdk.models.server import KEY_VARIABLE, Server

_FIRST_WAIT_SECONDS, _LONGEST_WAIT_SECONDS, _LONGEST_RETRY_AFTER = 0.25, 30, 600
_LARGEST_ANSWER = 16 << 20
_QUOTED_CHARACTERS = 300


class RefusedError(ModelError):
    """The server works, and will not take this input."""


class ServerClient:
    """For any number of threads."""

    def __init__(self, server: Server) -> None:
        self._options, self._url = server.options, urlsplit(server.url)
        self._key = os.environ.get(server.options.key_variable, "").strip()
        if not self._key and server.options.key_variable != KEY_VARIABLE:
            raise UsageError("The environment variable that `key_variable` names is not set.")
        if not (self._key.isascii() and self._key.isprintable()):
            raise UsageError("The server's key holds a line break, or a character that is not ASCII.")
        self._title = f"the server {self._url.netloc}"
        self._fault: str | None = None
        """Why no further request is worth making."""
        self._answered = 0
        self._stopped, self._open, self._jitter = threading.Event(), set[HTTPConnection](), random.Random()

    def post(self, body: dict[str, Any], is_wanted: Callable[[], bool]) -> bytes:
        """Raises `ModelError`."""
        content, answered_before, reason = json.dumps(body).encode(), self._answered, "was not asked"
        for attempt in range(self._options.retries + 1):
            if self._fault or self._stopped.is_set() or not is_wanted():
                raise ModelError(self._fault or f"{self._title} {reason}")
            asked = 0.0
            try:
                status, retry_after, answer = self._exchange(content)
            except (OSError, HTTPException) as error:
                # Only the system's own words: other errors can quote what the server sent.
                reason = f"did not answer ({getattr(error, 'strerror', None) or type(error).__name__})"
                if not self._answered and isinstance(
                    error, ConnectionRefusedError | socket.gaierror | SSLCertVerificationError
                ):
                    raise self._given_up(f"{reason}. Check its address, and that it runs") from None
            else:
                if status == 200:
                    self._answered += 1
                    return answer
                reason, asked = self._reason_to_retry(status, answer), _seconds_asked(retry_after)
                if asked > _LONGEST_RETRY_AFTER:
                    raise self._given_up(f"{reason}, and asks to wait {asked:.0f} s. Run again then")
            if attempt < self._options.retries:
                backoff = min(_FIRST_WAIT_SECONDS * 2 ** min(attempt, 16), _LONGEST_WAIT_SECONDS)
                self._stopped.wait(max(asked, backoff * self._jitter.uniform(1, 1.5)))
        reason = f"{reason}, in {self._options.retries + 1} tries"
        if self._answered == answered_before:
            raise self._given_up(reason)
        raise ModelError(f"{self._title} {reason}")

    def _exchange(self, content: bytes) -> tuple[int, str, bytes]:
        kind = HTTPSConnection if self._url.scheme == "https" else HTTPConnection
        headers = {"Content-Type": "application/json"}
        headers |= {"Authorization": f"Bearer {self._key}"} if self._key else {}
        with closing(kind(self._url.netloc, timeout=self._options.timeout)) as connection:
            self._open.add(connection)
            try:
                # A server may refuse a request before it has read all of it.
                with suppress(BrokenPipeError, ConnectionResetError):
                    connection.request("POST", self._url.path, content, headers)
                with connection.getresponse() as response:
                    answer = response.read(_LARGEST_ANSWER)
                    if response.length and len(answer) < _LARGEST_ANSWER:
                        raise ConnectionAbortedError
                    return response.status, response.getheader("Retry-After", ""), answer
            finally:
                self._open.discard(connection)

    def _reason_to_retry(self, status: int, answer: bytes) -> str:
        if status in (401, 403):  # whose text often quotes a part of the key
            remedy = "Check the key" if self._key else f"Put its key into {KEY_VARIABLE}"
            raise self._given_up(f"answered {status}. {remedy}")
        if 300 <= status < 400:
            raise self._given_up(f"answered {status}, and redirects are not followed. Give its final address")
        reason = f"answered {status} ({self._quoted(answer)})"
        if status in (400, 413, 422):
            raise RefusedError(f"{self._title} {reason}")
        if status not in (408, 429) and status < 500:
            raise self._given_up(reason)
        return reason

    def _quoted(self, answer: bytes) -> str:
        """Only an OpenAI-style error's message. A proxy's page may hold the key in any encoding."""
        try:
            error = json.loads(answer)
            message = error.get("error", error)["message"]
        except (ValueError, AttributeError, KeyError, TypeError):
            message = None
        if not isinstance(message, str):
            return "no message"
        for spelling in (self._key, repr(self._key)[1:-1], json.dumps(self._key)[1:-1]) if self._key else ():
            message = message.replace(spelling, "[key]")
        return " ".join(message.split())[:_QUOTED_CHARACTERS]

    def _given_up(self, reason: str) -> ModelError:
        self._fault = self._fault or f"{self._title} {reason}"
        self._stopped.set()
        return ModelError(self._fault)

    def close(self) -> None:
        """Wakes every thread that waits."""
        self._stopped.set()
        for connection in self._open.copy():
            with suppress(OSError):
                if own := connection.sock:
                    own.shutdown(socket.SHUT_RDWR)


def _seconds_asked(retry_after: str) -> float:
    """The header holds seconds or a date."""
    with suppress(ValueError):
        return max(0.0, float(retry_after))
    with suppress(ValueError):
        return parsedate_to_datetime(retry_after).timestamp() - time.time()
    return 0.0
