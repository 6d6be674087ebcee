"""A server as a model, on loopback."""

import io
import threading
import time
import wave
from base64 import b64decode
from email.utils import formatdate

import numpy as np
import pytest

from mveb_sdk import (
    Parts,
    Sampling,
    TasksFailedError,
    UsageError,
    Waveform,
    evaluate,
    folder_tasks,
    read_video,
)
from mveb_sdk.external import server_client
from mveb_sdk.external.server import server_at
from mveb_sdk.external.server_client import Packer, chat_body
from support.server import Server, frames_of, parts_of, refusal

KEY = "sk-very/secret"


@pytest.fixture(autouse=True)
def _short_waits(monkeypatch, tmp_path):
    monkeypatch.setattr(server_client, "_FIRST_WAIT_SECONDS", 0.001)
    monkeypatch.setenv("MVEB_API_KEY", f"{KEY}\n")
    monkeypatch.setenv("MVEB_CACHE_DIR", str(tmp_path / "cache"))


def zero_shot(server, folder, query="", **options):
    [task] = [task for task in folder_tasks(folder, sound=False) if task.family == "zero_shot"]
    return evaluate(f"{server.url}?model=lab/m&frames=2{query}", task, workers=0, **options).scores[task.name]


def test_it_gets_our_frames_with_their_times(colours):
    with Server(trusts_requests=True) as server:
        assert zero_shot(server, colours, '&times=true&instruction=system&extra={"dimensions":3}') == 1
    assert (server.keys, server.paths) == ({f"Bearer {KEY}"}, {"/v1/embeddings"})
    bodies = [body for body in server.bodies if "media_io_kwargs" in body]
    clip = read_video(colours / "red/0.mp4", Sampling(num_frames=2))
    sent = [frames_of(parts_of(body)[0]["video_url"]["url"]).astype(int) for body in bodies]
    assert len(sent) == 9 and min(np.abs(frames - clip.frames).mean() for frames in sent) < 1.5
    assert bodies[0]["media_io_kwargs"]["video"] == {
        "num_frames": 2, "frames_indices": [0, 1], "total_num_frames": 2, "fps": 24,
        "duration": clip.duration,
    }  # fmt: skip
    assert (bodies[0]["model"], bodies[0]["dimensions"]) == ("lab/m", 3)
    assert bodies[0]["messages"][0]["role"] == "system"


def test_a_default_server_is_sent_nothing_that_it_refuses(colours):
    with Server() as server:
        assert zero_shot(server, colours) == 1
        with pytest.raises(TasksFailedError, match="start vLLM with --trust-request-mm-kwargs"):
            zero_shot(server, colours, frames=33)
        sampling = server_at(f"{server.url}?model=m").spec.sampling
        samples = np.zeros(int(sampling.audio_max_seconds * sampling.audio_rate), np.float32)
        longest = Packer().audio(Waveform(samples, sampling.audio_rate))
        too_long = Packer().audio(Waveform(np.zeros(601 * 16000, np.float32), 16000))
        assert refusal(chat_body(Parts(audio=longest), "", ""), trusts_requests=False) is None
        assert "600 s" in refusal(chat_body(Parts(audio=too_long), "", ""), trusts_requests=False)


def test_sound_goes_as_wav():
    sound = Packer().audio(Waveform(np.array([0, 0.5, -2], np.float32), 16000))
    [part] = parts_of(chat_body(Parts(audio=sound), "", ""))
    with wave.open(io.BytesIO(b64decode(part["audio_url"]["url"].split(",")[1]))) as file:
        assert file.getframerate() == 16000
        assert np.frombuffer(file.readframes(9), np.int16).tolist() == [0, 16384, -32767]


def test_requests_overlap_up_to_the_bound(colours):
    together = threading.Barrier(3, timeout=60)
    with Server(lambda number, body: together.wait() * 0) as server:
        assert zero_shot(server, colours, "&concurrency=3") == 1
    assert server.most_busy == 3


@pytest.mark.parametrize("answer", [(429, {}, {}), (503, {}, "busy"), (200, {"Content-Length": 999}, {})])
def test_passing_faults_are_retried(colours, answer):
    with Server(lambda number, body: number % 3 == 0 and answer) as server:
        assert zero_shot(server, colours, "&concurrency=1") == 1
    assert len(server.bodies) == 17


@pytest.mark.parametrize("header", [lambda: "120", lambda: formatdate(time.time() + 120, usegmt=True)])
def test_retry_after_is_honoured(monkeypatch, header):
    waits = []
    with Server(lambda number, body: number == 1 and (429, {"Retry-After": header()}, {})) as server:
        found = server_at(f"{server.url}?model=m")
        client = server_client.ServerClient(found.url, found.options)
        monkeypatch.setattr(client._stopped, "wait", waits.append)
        client.post({"input": "red"}, lambda: True)
    assert waits == [pytest.approx(120, abs=30)]


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ((500, {}, {}), "answered 500"),
        ((404, {}, {"error": {"message": "no such model"}}), "no such model"),
        ((429, {"Retry-After": 86400}, {}), "asks to wait"),
        ((200, {}, {"data": []}), "does not hold one embedding"),
        ((200, {}, {"data": [{"embedding": [None]}]}), "finite numbers"),
    ],
)
def test_its_fault_is_no_clips(colours, answer, message):
    with (
        Server(lambda number, body: "video_url" in parts_of(body)[0] and answer) as server,
        pytest.raises(TasksFailedError, match=message) as caught,
    ):
        zero_shot(server, colours, "&retries=2&concurrency=1", skip_bad=True)
    assert not caught.value.run.bad_files and ".mp4" not in str(caught.value)
    assert len(server.bodies) <= 6


@pytest.mark.parametrize("status", [None, 307, 400, 401, 500])
def test_the_key_goes_to_the_server_alone(cli, colours, tmp_path, monkeypatch, status):
    with Server() as elsewhere:
        monkeypatch.setenv("http_proxy", elsewhere.url)
        answer = status and (status, {"Location": elsewhere.url}, {"error": {"message": f"Bearer {KEY}"}})
        with Server(lambda number, body: answer) as server:
            code, out, errors = cli(
                "evaluate", "--model", f"{server.url}?model=m&revision=1&retries=1", "--data", colours,
                "--no-sound", "--only", "*zero*", "--workers", 0, "--output", tmp_path / "out", "--verbose",
            )  # fmt: skip
    assert code == bool(status), errors
    assert server.keys == {f"Bearer {KEY}"} and not elsewhere.keys
    files = [file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()]
    assert not any(b"secret" in content for content in [*files, out.encode(), errors.encode()])


@pytest.mark.parametrize("address", ["me:secret@127.0.0.1/v1?model=m", "127.0.0.1/v1?model=m&key=secret"])
def test_a_key_in_the_address_is_refused_and_not_repeated(address):
    with pytest.raises(UsageError, match="MVEB_API_KEY") as caught:
        server_at(f"http://{address}")
    assert "secret" not in str(caught.value)


def test_vectors_are_cached_only_under_a_stated_revision(colours):
    with Server() as server:
        asked = []
        for query in ("", "", "&revision=a", "&revision=a", "&revision=b", '&revision=a&extra={"user":"x"}'):
            assert zero_shot(server, colours, query) == 1
            asked.append(len(server.bodies) - sum(asked))
    assert asked == [12, 12, 12, 0, 12, 12]
