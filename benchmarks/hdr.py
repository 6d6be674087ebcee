"""How near a real model's vectors of HDR footage are to those of the same footage in SDR.

The HDR copies are made from real clips by a system FFmpeg, since no phone's clip comes in both forms.
"""

import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import KINETICS, MODEL
from mveb_sdk import Matrix, Parts, embed, load_model, read_video
from mveb_sdk.encoders.dispatch import unit

_TRANSFERS = {"HLG": "arib-std-b67", "PQ": "smpte2084"}


def _convert(clip: Path, target: Path, transfer: str) -> Path:
    colours = f"zscale=tin=bt709:pin=bt709:min=bt709:t={transfer}:p=bt2020:m=bt2020nc:npl=203"
    tags = ["-color_primaries", "bt2020", "-color_trc", transfer, "-colorspace", "bt2020nc"]
    filters = f"scale=320:240:out_color_matrix=bt709,{colours if transfer != 'bt709' else 'null'}"
    command = ["ffmpeg", "-v", "error", "-i", str(clip), "-t", "2", "-an", "-vf", filters, "-crf", "12"]
    command += tags if transfer != "bt709" else ["-colorspace", "bt709"]
    subprocess.run([*command, "-pix_fmt", "yuv420p10le", "-preset", "veryfast", str(target)], check=True)
    return target


def measure(count: int = 12) -> dict[str, Any]:
    model, clips = load_model(MODEL, device="cpu"), sorted(KINETICS.rglob("*.mp4"))[::10][:count]

    def vectors(paths: list[Path], as_shown: bool) -> Matrix:
        sampling = model.spec.sampling.replace(as_shown=as_shown)
        return unit(embed(model, [Parts(video=read_video(path, sampling)) for path in paths]))

    figures = {}
    with tempfile.TemporaryDirectory() as folder:

        def copies(transfer: str) -> list[Path]:
            return [_convert(clip, Path(folder, f"{transfer}-{clip.name}"), transfer) for clip in clips]

        sdr = vectors(copies("bt709"), False)
        for name, transfer in _TRANSFERS.items():
            hdr = copies(transfer)
            plain, mapped = (np.sum(vectors(hdr, as_shown) * sdr, axis=1) for as_shown in (False, True))
            nearer = int((mapped > plain).sum())
            figures[name] = {
                "cosine": float(plain.mean()),
                "tone_mapped": float(mapped.mean()),
                "nearer": nearer,
            }
    return {"clips": len(clips), **figures}
