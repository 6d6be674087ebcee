"""What a file's own structure shows: a failed download, a file that is cut short, or lost packets."""

import io
import re
import struct
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from mveb_sdk.errors import MediaError

HEAD_BYTES = 4096
POINTS_ELSEWHERE = "points to other files, which are never opened. Use the media file itself."
_TEXT_START = rb"(\xef\xbb\xbf)?\s*"
_AGAIN = "The download probably failed; fetch the file again."
_NOT_MEDIA = {
    rb"\Z": "the file is empty (0 bytes). Copy or download it again.",
    _TEXT_START + rb"version https://(git-lfs|hawser)": (
        "this is a Git LFS pointer, not the media itself. Run `git lfs pull` in its repository."
    ),
    rb"/annex/objects/|(\.\./)*\.git/annex/": "this is a git-annex pointer. Run `git annex get` on it.",
    _TEXT_START
    + rb"(#EXTM3U|ffconcat |file\s+\S|\[playlist\]|v=0\s|<asx|(<[?!].*)?<(MPD|smil|playlist)\b)": (
        f"this is a playlist that {POINTS_ELSEWHERE}"
    ),
    _TEXT_START + rb"(<[?!].*)?<(!doctype html|html|head|body|script|meta|title|div|h1)\b": (
        f"this is an HTML page, not media. {_AGAIN}"
    ),
    _TEXT_START + rb"(<\?xml|\{\s*\")": f"this is an XML or JSON message, not media. {_AGAIN}",
    rb"\x00\x05\x16\x07": "this is a macOS resource file (._*), not media. Use the file it belongs to.",
    rb"PK\x03\x04|\x1f\x8b\x08": "this is an archive, not media. Unpack it.",
}
_ISO_BOXES = (b"ftyp", b"styp", b"moov", b"mdat", b"wide", b"free")
_IMAGE = re.compile(rb"\xff\xd8\xff|\x89PNG|RIFF....WEBP|II\*\x00|MM\x00\*", re.DOTALL)


def refuse_non_media(name: str, head: bytes) -> None:
    for pattern, cause in _NOT_MEDIA.items():
        if re.match(pattern, head, re.IGNORECASE | re.DOTALL):
            raise MediaError(f"{name}: {cause}")


def is_mp4(head: bytes) -> bool:
    return head[4:8] in _ISO_BOXES


def has_binary_signature(head: bytes) -> bool:
    """Whether the file opens as MP4, Matroska, AVI or FLV do, and with no text before its first zero."""
    is_known = is_mp4(head) or head.startswith((b"\x1a\x45\xdf\xa3", b"RIFF", b"FLV"))
    return is_known and 0 <= head.find(0) < 128


def is_image(head: bytes) -> bool:
    return _IMAGE.match(head) is not None


_EBML, _SEGMENT = b"\x1a\x45\xdf\xa3", b"\x18\x53\x80\x67"
_ASF, _ASF_FILE_PROPERTIES = bytes.fromhex("3026b2758e66cf11"), bytes.fromhex("a1dcab8c47a9cf11")
_FLV_FILE_SIZE = b"\x00\x08filesize\x00"
_LONGEST_OGG_PAGE = 65307
_MORE_THAN_A_SECTOR = 2400  # a Video CD ends with one empty sector
# Programs that write to a pipe cannot go back to fill in a size, and leave one of these.
_UNKNOWN_RIFF_SIZES = (range(0x7FFF_0000, 0x8000_1000), range(0xFFFF_0000, 0x1_0000_0000))
_SYNC = 0x47
_DISCONTINUITY, _RANDOM_ACCESS = 0x80, 0x40
_PACKET_BYTES = (188, 192, 204)
_PACKETS_PER_READ = 2**14


def is_cut_short(file: BinaryIO, head: bytes, format_name: str) -> bool | None:
    """`None` where the structure does not settle it."""
    size = file.seek(0, io.SEEK_END)
    if format_name == "mpegts":
        return ends_inside_packet(head, size)
    if format_name == "ogg":
        return None if _ends_with_last_ogg_page(_tail(file, size, _LONGEST_OGG_PAGE)) else True
    if format_name == "avi":
        return _ends_inside_avi(file, size)
    if format_name == "mpeg":
        return _ends_inside_pes_packet(_tail(file, size, 2**16 + 6))
    if format_name == "gif":
        return b"\x00;" not in _tail(file, size, 64)
    if is_mp4(head):
        return _ends_inside_box(file, size)
    if head.startswith(_EBML):
        return _ends_inside_element(file, size)
    stated = _stated_size(head)
    return None if stated is None else size < stated


def _tail(file: BinaryIO, size: int, count: int) -> bytes:
    file.seek(max(0, size - count))
    return file.read(count)


def _stated_size(head: bytes) -> int | None:
    if head.startswith((b"RIFF", b"FORM")):
        size = int.from_bytes(head[4:8], "big" if head.startswith(b"FORM") else "little")
        # The size leaves out these first 8 bytes, but many writers count them.
        return None if any(size in sizes for sizes in _UNKNOWN_RIFF_SIZES) else size
    if head.startswith(b"FLV") and len(field := head.partition(_FLV_FILE_SIZE)[2][:8]) == 8:
        (stated,) = struct.unpack(">d", field)
        return int(stated) if 0 < stated < 2**63 else None
    if head.startswith(_ASF):
        return int.from_bytes(head.partition(_ASF_FILE_PROPERTIES)[2][32:40], "little") or None
    return None


def _ends_inside_box(file: BinaryIO, size: int) -> bool:
    position, kind, fragmented = 0, b"", False
    while position + 8 <= size:
        file.seek(position)
        header = file.read(16)
        length, kind = int.from_bytes(header[:4]), header[4:8]
        if length == 1:
            length = int.from_bytes(header[8:])
        elif length == 0 and kind == b"mdat":
            length = size - position
        if length < 8:
            break
        position += length
        fragmented |= kind == b"moof"
    if fragmented:
        return position != size or kind == b"moof"
    # Cameras append trailers that are not boxes, so only a box that holds media counts.
    return position > size and kind in (b"mdat", b"moov")


def _ends_inside_element(file: BinaryIO, size: int) -> bool | None:
    """A live recording states no size for its segment, so the elements inside are walked."""
    position = 0
    while position < size:
        file.seek(position)
        header = file.read(12).ljust(12, b"\x01")
        id_length = 9 - header[0].bit_length()
        if id_length > 4 or not header[id_length]:
            return None
        size_length = 9 - header[id_length].bit_length()
        unknown = (1 << 7 * size_length) - 1
        length = int.from_bytes(header[id_length : id_length + size_length]) & unknown
        position += id_length + size_length + (0 if length == unknown else length)
        if header.startswith(_SEGMENT) and length != unknown:
            return position > size
    return True if position > size else None


def _ends_inside_avi(file: BinaryIO, size: int) -> bool:
    position = end = 0
    while position + 8 <= size:
        file.seek(position)
        header = file.read(8)
        if header.startswith(b"RIFF"):  # a large file is a row of these
            end = position + (_stated_size(header) or 0)
            position += 12
        elif not any(header):  # a download that reserved its full size and then stopped
            return position < end
        else:
            position += 8 + (int.from_bytes(header[4:], "little") + 1) // 2 * 2
    return size < end


def _ends_inside_pes_packet(tail: bytes) -> bool | None:
    if not any(tail[-_MORE_THAN_A_SECTOR:]):
        return True
    at = max(tail.rfind(b"\x00\x00\x01" + bytes([stream])) for stream in (0xBD, 0xBE, 0xC0, 0xE0))
    return None if at < 0 else at + 6 + int.from_bytes(tail[at + 4 : at + 6]) > len(tail)


def _ends_with_last_ogg_page(tail: bytes) -> bool:
    page = tail[tail.rfind(b"OggS") :]
    if len(page) < 27:
        return False
    body = 27 + page[26]
    return bool(page[5] & 4) and len(page) >= body + sum(page[27:body])


def _grid(head: bytes) -> tuple[int, int] | None:
    """Where the first packet starts, and how far apart they are."""
    for start in range(max(_PACKET_BYTES)):
        for step in _PACKET_BYTES:
            if set(head[start::step][:5]) == {_SYNC}:
                return start, step
    return None


def ends_inside_packet(head: bytes, size: int) -> bool:
    start, step = _grid(head) or (0, 188)
    return (size - start) % step not in (0, 188)  # M2TS puts its 4 extra bytes before each packet


def has_lost_packets(file: BinaryIO, stream_id: int) -> bool:
    """Whether the packets leave their grid, or the stream's counter skips."""
    file.seek(0)
    start, step = _grid(file.read(2048)) or (0, 188)
    file.seek(start)
    last: NDArray[np.uint8] = np.empty((0, 6), np.uint8)
    while len(data := file.read(step * _PACKETS_PER_READ)) >= step:
        headers = np.frombuffer(data, np.uint8, len(data) // step * step).reshape(-1, step)[:, :6]
        if (headers[:, 0] != _SYNC).any():
            return True
        ids = (headers[:, 1].astype(int) & 0x1F) << 8 | headers[:, 2]
        has_payload = headers[:, 3] & 0x10 > 0
        ours = np.concatenate([last, headers[(ids == stream_id) & has_payload]])
        counters, after = ours[:, 3] & 0x0F, ours[1:]
        skips = np.diff(counters) & 0x0F > 1
        flags = np.where((after[:, 3] & 0x20 > 0) & (after[:, 4] > 0), after[:, 5], 0)
        announced = flags & _DISCONTINUITY > 0
        starts_joined_file = (flags & _RANDOM_ACCESS > 0) & (counters[1:] == 0)
        if (skips & ~announced & ~starts_joined_file).any():
            return True
        last = ours[-1:]
    return False
