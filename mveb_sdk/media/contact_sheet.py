"""A clip's frames as one picture."""

import io
import math

import PIL.Image
import PIL.ImageDraw

from mveb_sdk.encoders import Clip

MAX_TILES = 256
_TILE_SIDE = 256
_GAP, _CAPTION = 6, 16


def contact_sheet(clip: Clip) -> bytes:
    """A PNG of at most `MAX_TILES` frames, evenly spread, each above its index and time."""
    count, height, width, _ = clip.frames.shape
    tiles = min(count, MAX_TILES)
    scale = _TILE_SIDE / max(height, width)
    size = max(1, round(width * scale)), max(1, round(height * scale))
    columns = min(tiles, 4 * math.ceil(math.sqrt(tiles) / 4))
    across, down = max(size[0], 100) + _GAP, size[1] + _CAPTION + _GAP
    sheet = PIL.Image.new("RGB", (columns * across + _GAP, math.ceil(tiles / columns) * down + _GAP), "white")
    draw = PIL.ImageDraw.Draw(sheet)
    for tile in range(tiles):
        row = tile * (count - 1) // max(1, tiles - 1)
        left, top = _GAP + tile % columns * across, _GAP + tile // columns * down
        sheet.paste(PIL.Image.fromarray(clip.frames[row]).resize(size), (left, top))
        draw.text((left, top + size[1] + 2), f"#{clip.indices[row]}   {clip.times[row]:.2f} s", "black")
    png = io.BytesIO()
    sheet.save(png, "PNG")
    return png.getvalue()
