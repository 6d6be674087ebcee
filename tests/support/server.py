"""A stand-in for vLLM's /v1/embeddings on loopback. It sees colours, and reads their names."""

import io
import json
import re
import threading
import time
import wave
from base64 import b64decode
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
from PIL import Image

from support.colours import COLOURS


def parts_of(body):
    if "input" in body:
        return [{"type": "text", "text": body["input"]}]
    return body["messages"][-1]["content"]


def frames_of(url):
    return np.stack([Image.open(io.BytesIO(b64decode(each))) for each in url.split(",")[1:]])


def colour_of(part):
    if part["type"] == "text":
        return np.sum([COLOURS.get(word, (0, 0, 0.01)) for word in re.findall(r"\w+", part["text"])], axis=0)
    return frames_of(part[part["type"]]["url"]).mean(axis=(0, 1, 2)) / 16 - 8


def refusal(body, trusts_requests):
    """Why vLLM 0.36.0 with its default settings would answer 400."""
    if "media_io_kwargs" in body and not trusts_requests:
        return "media_io_kwargs are not trusted"
    for url in (part["audio_url"]["url"] for part in parts_of(body) if "audio_url" in part):
        with wave.open(io.BytesIO(b64decode(url.split(",")[1]))) as sound:
            if sound.getnframes() > 600 * sound.getframerate() or len(url) > 25e6:
                return "the audio is over 600 s or 25 MB"
    return None


class Server(ThreadingHTTPServer):
    """`fault(number, body)` may return a status, headers and content to answer with instead."""

    request_queue_size = 128

    def __init__(self, fault=lambda number, body: None, latency=0, trusts_requests=False):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.fault, self.latency, self.lock = fault, latency, threading.Lock()
        self.bodies, self.keys, self.paths, self.busy, self.most_busy = [], set(), set(), 0, 0
        self.trusts_requests = trusts_requests
        self.url = f"http://127.0.0.1:{self.server_port}/v1"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def answer(self, body):
        with self.lock:
            self.bodies.append(body)
            number, self.busy = len(self.bodies), self.busy + 1
            self.most_busy = max(self.most_busy, self.busy)
        time.sleep(self.latency)
        answer = self.fault(number, body)
        with self.lock:
            self.busy -= 1
        if answer:
            return answer
        if reason := refusal(body, self.trusts_requests):
            return 400, {}, {"error": {"message": reason}}
        vector = np.sum([colour_of(part) for part in parts_of(body)], axis=0).tolist()
        return 200, {}, {"object": "list", "data": [{"index": 0, "object": "embedding", "embedding": vector}]}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.keys.add(self.headers["Authorization"])
        self.server.paths.add(self.path)
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status, headers, content = self.server.answer(body)
        content = json.dumps(content).encode()
        with suppress(OSError):  # the client may have given up
            self.send_response(status)
            for name, value in {"Content-Length": len(content), **headers}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(content)

    def log_message(self, *_):
        pass
