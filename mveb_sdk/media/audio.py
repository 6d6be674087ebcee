"""From a source to its sound, whether it is a file or a span of one."""

from mveb_sdk.encoders import Waveform
from mveb_sdk.errors import NoAudioError
from mveb_sdk.media.audio_spans import AudioSpans
from mveb_sdk.media.audio_track import decode_track
from mveb_sdk.media.recent import recent_reader
from mveb_sdk.media.source import Source


def decode_audio(source: Source, sample_rate: int, max_seconds: float | None) -> Waveform:
    """Raises `NoAudioError` if there is none. A file's spans cost least in the order of their starts."""
    require_file(source)
    if source.span:
        return recent_reader(AudioSpans, source).waveform(source.span, sample_rate, max_seconds)
    return decode_track(source, sample_rate, max_seconds)


def require_file(source: Source) -> None:
    if source.is_folder and source.frames():
        raise NoAudioError(f"{source.name}: a folder of frames has no audio. Use a task without audio.")
