"""The embedder that asks a server, one input a request and several requests at a time."""

import json
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from itertools import chain
from typing import Any

import cloudpickle
import numpy as np

from mveb_sdk.embedders.embedder import BadFile, Embedded, Embedding, Failure, Outcome, Request, group_by_clip
from mveb_sdk.embedders.feed import Feed, InputCache, ModelInput
from mveb_sdk.embedders.local import LocalEmbedder
from mveb_sdk.embedders.server_client import RefusedError, ServerClient
from mveb_sdk.embedders.server_payload import Packer, chat_body, prefixed
from mveb_sdk.encoders import Parts
from mveb_sdk.encoders.dispatch import Matrix
from mveb_sdk.errors import ModelError
from mveb_sdk.models.server import Server


class ServerEmbedder:
    """It decodes with the workers and the decoder of `local`."""

    def __init__(self, server: Server, local: LocalEmbedder) -> None:
        self._name, self._options, self._local = server.spec.name, server.options, local
        self._client = ServerClient(server)
        self._threads = ThreadPoolExecutor(server.options.concurrency, "mveb-server")

    def check(self, requests: Sequence[Request]) -> Iterator[BadFile]:
        return self._local.check(requests)

    def embed(self, requests: Sequence[Request]) -> Iterator[Outcome]:
        local, groups, under_way = self._local, group_by_clip(requests), set[Future[Outcome]]()
        feed = Feed(
            [group for group in groups if group[0].clip], {self._name: cloudpickle.dumps(Packer())},
            cloudpickle.dumps(local.decoder), local.workers, InputCache(), self._options.concurrency,
        )  # fmt: skip
        texts = (ModelInput(first, Parts(text=first.item.text)) for first, *_ in groups if not first.clip)
        for arrival in chain(texts, local.progress.timed("waiting for the feed", iter(feed))):
            if not isinstance(arrival, ModelInput):
                yield arrival
            elif not arrival.request.is_cancelled:
                under_way.add(self._threads.submit(self._ask, arrival))
                yield from self._answers(under_way, self._options.concurrency - 1)
        yield from self._answers(under_way, 0)

    def _answers(self, under_way: set[Future[Outcome]], most_left: int) -> Iterator[Outcome]:
        while len(under_way) > most_left:
            with self._local.progress.phase("model"):
                done = wait(under_way, return_when=FIRST_COMPLETED).done
            under_way -= done
            yield from (call.result() for call in done)

    def _ask(self, given: ModelInput) -> Outcome:
        request, started = given.request, time.perf_counter()
        try:
            vector = _vector(self._client.post(self._body(given), lambda: not request.is_cancelled))
        except RefusedError as error:
            return Failure([request.key], f"{self._name}: {error} when it was sent {request.item}")
        except ModelError as error:
            return Failure([request.key], f"{self._name}: {error}")
        seconds = time.perf_counter() - started
        embedding = Embedding(vector, given.facts, "server", seconds, given.feed_seconds)
        return Embedded(self._name, {request.key: embedding})

    def _body(self, given: ModelInput) -> dict[str, Any]:
        options, instruction = self._options, given.request.kind.context.instruction
        system, prefix = (instruction, "") if options.instruction == "system" else ("", instruction)
        # Beside media, a text must pass through the same chat template, or it lands in another space.
        if options.modalities == ("text",) and options.instruction != "system":
            body: dict[str, Any] = {"input": prefixed(given.parts.text, prefix)}
        else:
            body = chat_body(given.parts, system, prefix)
        return {**(options.extra or {}), **body, "model": options.model, "encoding_format": "float"}

    def close(self) -> None:
        self._client.close()
        self._threads.shutdown(wait=False, cancel_futures=True)


def _vector(answer: bytes) -> Matrix:
    try:
        [entry] = json.loads(answer)["data"]
        vector = np.array(entry["embedding"], np.float32)
    except (ValueError, KeyError, TypeError):
        raise ModelError("the server's answer does not hold one embedding as a list of numbers") from None
    if vector.ndim != 1 or not vector.size or not np.isfinite(vector).all():
        raise ModelError("the server's answer is not one vector of finite numbers")
    return vector
