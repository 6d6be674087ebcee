import numpy as np
import PIL.Image
import pytest

from mveb_sdk import MediaError
from mveb_sdk.media.image import decode_image
from mveb_sdk.media.read import check_media
from mveb_sdk.media.source import Source
from support.clips import moving_frames

PIXELS = moving_frames(1)[0]


@pytest.mark.parametrize(
    ("mode", "suffix"), [("RGB", "bmp"), ("RGBA", "png"), ("L", "png"), ("P", "gif"), ("CMYK", "tiff")]
)
def test_every_mode_becomes_rgb(tmp_path, mode, suffix):
    image = PIL.Image.fromarray(PIXELS).convert(mode)
    image.save(path := tmp_path / f"image.{suffix}")
    check_media(Source.of(path), "image")
    assert np.array_equal(decode_image(Source.of(path)).pixels, image.convert("RGB"))


def test_sixteen_bits_are_scaled(tmp_path):
    PIL.Image.fromarray(PIXELS[..., 0].astype(np.uint16) * 257).save(tmp_path / "deep.png")
    assert np.array_equal(decode_image(Source.of(tmp_path / "deep.png")).pixels[..., 0], PIXELS[..., 0])


def test_a_photo_is_turned_upright(tmp_path):
    exif = PIL.Image.Exif()
    exif[0x0112] = 6
    PIL.Image.fromarray(PIXELS).save(tmp_path / "photo.png", exif=exif)
    assert np.array_equal(decode_image(Source.of(tmp_path / "photo.png")).pixels, np.rot90(PIXELS, -1))


def test_bad_images(tmp_path):
    PIL.Image.fromarray(PIXELS).save(path := tmp_path / "image.jpg")
    cut, postscript = path.read_bytes()[:-300], b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n"
    for content, cause in [
        (cut, "truncated"),
        (postscript, "not a known"),
        (b"<html>", "HTML"),
        (b"", "empty"),
    ]:
        path.write_bytes(content)
        with pytest.raises(MediaError, match=f"image.jpg: .*{cause}"):
            decode_image(Source.of(path))
