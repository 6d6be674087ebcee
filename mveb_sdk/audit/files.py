"""The files that an audit writes. It replaces only those of an earlier audit that nobody has edited."""

import csv
import hashlib
import io
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from mveb_sdk.audit.clips import ListedClip
from mveb_sdk.audit.finding import Finding
from mveb_sdk.errors import StorageError, UsageError
from mveb_sdk.files import write_atomically

PAGE, ALL_TABLE, REPEATS_TABLE = "audit.html", "exclude.csv", "exclude-repeats.csv"
_DIGESTS, _DIGESTS_HEADING = ".audit-digests", "format 1"


def exclusion_table(findings: Iterable[Finding]) -> str:
    reasons: dict[ListedClip, str] = {}
    for finding in findings:
        for clip in finding.excluded:
            reasons.setdefault(clip, _reason(finding, clip))
    has_spans = any(clip.source.span for clip in reasons)
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(["file_name", *["start", "end"] * has_spans, "reason"])
    for clip, reason in reasons.items():
        # A spreadsheet would take a name such as -a1b2.mp4 for a formula.
        is_plain = clip.file_name[0].isalnum() or clip.file_name[0] == "/"
        span = list(clip.source.span or ("", "")) * has_spans
        writer.writerow([clip.file_name if is_plain else f"./{clip.file_name}", *span, reason])
    return text.getvalue()


def _reason(finding: Finding, clip: ListedClip) -> str:
    if finding.kind == "label":
        return f"model-labelled as {finding.suggested}, not {clip.label}"
    other = next(each for each in finding.clips if each is not clip)
    return f"{'copy of' if finding.kind == 'copy' else 'overlaps'} {other.name}"


def check_replaceable(folder: Path) -> None:
    try:
        written = (
            (folder / _DIGESTS).read_text(errors="replace").split() if (folder / _DIGESTS).exists() else []
        )
        for path in (folder / name for name in (PAGE, ALL_TABLE, REPEATS_TABLE)):
            if path.exists() and hashlib.sha256(path.read_bytes()).hexdigest() not in written:
                raise UsageError(
                    f"{path} was edited, or is not from an audit, so it will not be replaced. "
                    "Move it, or choose another --output."
                )
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise StorageError(f"Cannot write to {folder}: {error.strerror}.") from None


def write_files(folder: Path, texts: Mapping[str, str]) -> None:
    check_replaceable(folder)
    contents = {name: text.encode(errors="backslashreplace") for name, text in texts.items()}
    for name in (PAGE, ALL_TABLE, REPEATS_TABLE):
        with suppress(OSError):  # writing then says why
            (folder / name).unlink(missing_ok=True)
    digests = [hashlib.sha256(content).hexdigest() for content in contents.values()]
    write_atomically(folder / _DIGESTS, "\n".join([_DIGESTS_HEADING, *digests, ""]))
    for name, content in contents.items():
        write_atomically(folder / name, content)
