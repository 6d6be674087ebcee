"""The audit as one HTML file that needs nothing else."""

import base64
from dataclasses import dataclass, replace
from importlib.metadata import version

import jinja2

from mveb_sdk.audit.clips import ListedClip
from mveb_sdk.audit.files import ALL_TABLE, REPEATS_TABLE
from mveb_sdk.audit.finding import Finding
from mveb_sdk.audit.outcome import FLATTERED, Audit
from mveb_sdk.data.paths import IMAGE_SUFFIXES, suffix
from mveb_sdk.errors import MediaError
from mveb_sdk.media.source import Source, Span
from mveb_sdk.media.strip import jpeg_strip
from mveb_sdk.media.workers import Workers, submit_ahead
from mveb_sdk.results.private_paths import without_paths

_MOST_CLIPS_SHOWN = 4


@dataclass
class _Figure:
    clip: ListedClip
    shared: Span | None
    is_excluded: bool
    picture: str | None = None
    withheld: str | None = None

    @property
    def source(self) -> Source:
        return replace(self.clip.source, span=self.shared or self.clip.source.span)


def _figures(finding: Finding) -> list[_Figure]:
    spans, excluded = dict(zip(finding.clips, finding.shared, strict=False)), set(finding.excluded)
    return [_Figure(clip, spans.get(clip), clip in excluded) for clip in finding.clips]


def render_page(audit: Audit, workers: Workers, most_shown: int, shows_outside: bool) -> str:
    sections = {
        kind: [(finding, _figures(finding)) for finding in audit.of_kind(kind)]
        for kind in ("copy", "overlap", "label")
    }
    shown = [
        f for own in sections.values() for _, figures in own[:most_shown] for f in figures[:_MOST_CLIPS_SHOWN]
    ]
    for figure in shown:
        if figure.source.is_outside and not shows_outside:
            figure.withheld = "the file lies outside its folder. --show-outside shows it"
    calls = submit_ahead(
        (figure for figure in shown if not figure.withheld),
        lambda f: workers.submit(f.source, jpeg_strip, f.source, suffix(f.source.name) not in IMAGE_SUFFIXES),
    )
    for figure, call in calls:
        try:
            figure.picture = f"data:image/jpeg;base64,{base64.b64encode(call.result()).decode()}"
        except MediaError:
            figure.withheld = "the file has none that can be read"
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__), autoescape=True, undefined=jinja2.StrictUndefined,
        trim_blocks=True, lstrip_blocks=True,
    )  # fmt: skip
    return environment.get_template("audit.html").render(
        audit=audit, model=without_paths(audit.model), sections=sections, most_shown=most_shown,
        flattered=FLATTERED, all_table=ALL_TABLE, repeats_table=REPEATS_TABLE, version=version("mveb-sdk"),
    )  # fmt: skip
