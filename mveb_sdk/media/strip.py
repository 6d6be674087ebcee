"""A few small frames side by side, to recognise a clip by."""

import io

import PIL.Image

from mveb_sdk.encoders import Sampling
from mveb_sdk.media.clips import decode_clip
from mveb_sdk.media.decoders import PyAVDecoder
from mveb_sdk.media.image import decode_image
from mveb_sdk.media.source import Source

_STRIP = Sampling(num_frames=4, display_aspect=True)
_FRAME_BOX = (144, 108)


def jpeg_strip(source: Source, is_video: bool) -> bytes:
    if is_video:
        frames = list(decode_clip(PyAVDecoder(), source, _STRIP).frames)
    else:
        frames = [decode_image(source).pixels]
    thumbnails = [PIL.Image.fromarray(frame) for frame in frames]
    for thumbnail in thumbnails:
        thumbnail.thumbnail(_FRAME_BOX)
    step = thumbnails[0].width + 2
    strip = PIL.Image.new("RGB", (step * len(thumbnails) - 2, thumbnails[0].height))
    for index, thumbnail in enumerate(thumbnails):
        strip.paste(thumbnail, (step * index, 0))
    content = io.BytesIO()
    strip.save(content, "JPEG", quality=75)
    return content.getvalue()
