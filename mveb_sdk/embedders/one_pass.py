"""Asking a model once for all the outputs that are wanted of an input."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from mveb_sdk.embedders.embedder import Answer, BadFile, Embedded, Embedder, Failure, Key, Request

_PASS = b"pass"  # so that a fault of the whole pass is told from that of one output


@dataclass(frozen=True)
class OnePassEmbedder:
    """Goes behind the cache, which holds each output apart, and before the ranks, which share the passes."""

    inner: Embedder

    def check(self, requests: Sequence[Request]) -> Iterator[Failure | BadFile]:
        return self.inner.check(requests)

    def embed(self, requests: Sequence[Request]) -> Iterator[Answer]:
        passes = _merged(requests)
        shared = {request.key: [each.key for each in request.merged] for request in passes if request.merged}
        for outcome in self.inner.embed(passes):
            if isinstance(outcome, Embedded):
                yield outcome
            else:
                yield replace(outcome, keys=[each for key in outcome.keys for each in shared.get(key, [key])])


def _merged(requests: Sequence[Request]) -> list[Request]:
    by_input: dict[Key, list[Request]] = {}
    for request in requests:
        by_input.setdefault(request.input_key, []).append(request)
    return [
        replace(own[0], key=_PASS + key, merged=own) if own[1:] else own[0] for key, own in by_input.items()
    ]
