"""What the first bytes of a file say about a failed download or a wrong kind of file."""

import re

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
