import shutil

import numpy as np
import PIL.Image
import pytest

from mveb_sdk import MediaError, Sampling, evaluate, read_audio, read_video
from mveb_sdk.errors import NoAudioError
from mveb_sdk.media.hashing import digest_of
from mveb_sdk.media.source import Source
from support.clips import moving_frames
from support.toy import retrieval


def write_frames(folder, frames, name="img_{}.png"):
    folder.mkdir(exist_ok=True)
    for number, pixels in enumerate(frames, 1):
        PIL.Image.fromarray(pixels).save(folder / name.format(number))
    return folder


def test_frames_come_in_natural_order_at_25_a_second(tmp_path):
    folder = write_frames(tmp_path / "clip", frames := moving_frames(12))
    for stray in ("._img_1.png", "Thumbs.db"):
        (folder / stray).write_text("no frame")

    clip = read_video(folder, Sampling(num_frames=3))

    assert np.array_equal(clip.frames, frames[[0, 6, 11]])
    assert (clip.times, clip.fps, clip.duration) == ((0, 0.24, 0.44), 25, 0.48)


def test_later_frames_get_the_first_ones_size(tmp_path):
    folder = write_frames(tmp_path / "clip", [moving_frames(1)[0], moving_frames(1, 24, 32)[0]])
    assert read_video(folder).frames.shape == (2, 48, 64, 3)


def test_what_a_folder_cannot_give(tmp_path):
    folder = write_frames(tmp_path / "clip", moving_frames(3))
    with pytest.raises(NoAudioError):
        read_audio(folder)
    with pytest.raises(MediaError, match="states no frame rate"):
        read_video(folder, start=0, end=0.1)
    with pytest.raises(MediaError, match=r"not one series of frames \(flow_x_#, img_#\)"):
        read_video(write_frames(folder, moving_frames(3), "flow_x_{}.png"))


def test_a_folder_is_known_by_its_frames(tmp_path, toy_trace):
    folders = [write_frames(tmp_path / f"clip{n}", moving_frames(4, seed=n)) for n in range(3)]
    assert digest_of(Source.of(shutil.copytree(folders[0], tmp_path / "copy"))) == digest_of(
        Source.of(folders[0])
    )
    evaluate("toy/hashes", retrieval(folders), workers=0)
    PIL.Image.new("RGB", (64, 48)).save(folders[1] / "img_2.png")  # which leaves the folder's own times

    assert evaluate("toy/hashes", retrieval(folders), workers=0).encoded == {"video": 1}
