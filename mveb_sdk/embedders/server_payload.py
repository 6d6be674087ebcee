"""What a server is sent: the bodies of vLLM's /v1/embeddings."""

import io
import wave
from base64 import b64encode
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL.Image import fromarray

from mveb_sdk.encoders import Clip, Image, Parts, Preprocessor, Waveform

_JPEG = {"format": "JPEG", "quality": 95, "subsampling": 0}


class Packer(Preprocessor):
    """Compresses in the workers, which then need not hand the pixels back."""

    def video(self, clip: Clip) -> Clip:
        url = _data_url("video/jpeg", *(_picture(frame, **_JPEG) for frame in clip.frames))
        return replace(clip, frames=clip.frames[:, :0].copy(), features=url)

    def image(self, image: Image) -> Image:
        return Image(image.pixels[:0].copy(), _data_url("image/png", _picture(image.pixels, format="PNG")))

    def audio(self, waveform: Waveform) -> Waveform:
        content = io.BytesIO()
        with wave.open(content, "wb") as file:
            file.setparams((1, 2, waveform.sample_rate, 0, "NONE", ""))
            file.writeframes(np.rint(waveform.samples.clip(-1, 1) * 32767).astype(np.int16).tobytes())
        url = _data_url("audio/wav", content.getvalue())
        return replace(waveform, samples=waveform.samples[:1].copy(), features=url)


def _picture(pixels: NDArray[np.uint8], **saving: Any) -> bytes:
    content = io.BytesIO()
    fromarray(pixels).save(content, **saving)
    return content.getvalue()


def _data_url(media_type: str, *contents: bytes) -> dict[str, NDArray[Any]]:
    url = f"data:{media_type};base64,".encode() + b",".join(map(b64encode, contents))
    return {"url": np.frombuffer(url, np.uint8)}


def chat_body(parts: Parts, system: str, prefix: str) -> dict[str, Any]:
    """One conversation, of parts that `Packer` has prepared."""
    content: list[dict[str, Any]] = [
        {
            "type": f"{name}_url",
            f"{name}_url": {"url": getattr(parts, name).features["url"].tobytes().decode()},
        }
        for name in parts.modalities
        if name != "text"
    ]
    if (text := prefixed(parts.text, prefix)) or not content:
        content.append({"type": "text", "text": text})
    messages = [{"role": "system", "content": [{"type": "text", "text": system}]}] if system else []
    body: dict[str, Any] = {"messages": [*messages, {"role": "user", "content": content}]}
    if clip := parts.video:
        # Without these, vLLM keeps the first 32 frames and takes them to be a second apart.
        count = len(clip.indices)
        timing = {
            "num_frames": count, "frames_indices": [int(index) for index in clip.indices],
            "total_num_frames": max(int(clip.total_frames), count), "fps": clip.fps,
            "duration": clip.duration,
        }  # fmt: skip
        body["media_io_kwargs"] = {"video": timing}
    return body


def prefixed(text: str | None, prefix: str) -> str:
    return "\n".join(filter(None, (prefix, text)))
