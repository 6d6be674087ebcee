import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import VideoMAEImageProcessor

from mveb_sdk import Image, ModelError
from mveb_sdk.adapter_kit.frames import Normalize, Resize, encode_by_shape, to_device

CPU = torch.device("cpu")
sides = st.integers(5, 90)
boxes = st.fixed_dictionaries({"height": sides, "width": sides})


def noise(*shape):
    return np.random.default_rng(0).integers(0, 256, (*shape, 3), dtype=np.uint8)


@given(
    shape=st.tuples(st.integers(1, 2), sides, sides),
    size=boxes | st.fixed_dictionaries({"shortest_edge": sides}),
    crop_size=boxes,
    resample=st.sampled_from([0, 2, 3]),
    do_center_crop=st.booleans(),
    do_rescale=st.booleans(),
    do_normalize=st.booleans(),
)
def test_gives_the_pixels_of_a_transformers_processor(shape, **settings):
    processor = VideoMAEImageProcessor(image_mean=[0.1, 0.4, 0.7], image_std=[0.2, 0.3, 0.5], **settings)
    frames = noise(*shape)
    ours = Normalize.like(processor)([Resize.like(processor).frames(frames)], CPU, torch.float32)
    expected = processor([list(frames)], return_tensors="pt").pixel_values[0]
    torch.testing.assert_close(ours, expected.float())


def test_takes_read_only_and_mirrored_frames_and_leaves_them_alone():
    frames = noise(2, 20, 30)[:, :, ::-1]
    frames.flags.writeable = False
    np.testing.assert_array_equal(Resize(10).frames(frames), Resize(10).frames(frames.copy()))
    np.testing.assert_array_equal(frames, noise(2, 20, 30)[:, :, ::-1])


def test_an_image_is_resized_like_a_frame():
    frames, resize = noise(2, 20, 30), Resize(10, crop=(8, 8))
    np.testing.assert_array_equal(resize.image(Image(frames[1])).pixels, resize.frames(frames)[1])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"size": {"shortest_edge": 20, "longest_edge": 30}}, "longest_edge"),
        ({"resample": 5}, "resample=5"),
        ({"do_resize": False, "do_center_crop": False}, "no frame size"),
    ],
)
def test_settings_that_it_cannot_follow_are_refused(settings, message):
    with pytest.raises(ModelError, match=message):
        Resize.like(VideoMAEImageProcessor(**settings))


def test_arrays_are_joined_in_their_own_type():
    joined = to_device([noise(2, 4, 4), noise(1, 4, 4)], CPU)
    assert joined.dtype == torch.uint8
    np.testing.assert_array_equal(joined, np.concatenate([noise(2, 4, 4), noise(1, 4, 4)]))


def test_each_shape_is_encoded_once_and_the_order_is_kept():
    calls = []

    def encode(words):
        calls.append(words)
        return torch.tensor([[int(word)] for word in words])

    assert encode_by_shape(["1", "22", "3", "44"], len, encode).flatten().tolist() == [1, 22, 3, 44]
    assert calls == [["1", "3"], ["22", "44"]]
