"""FLAC, MP3 and Ogg, through soundfile. The graph calls these, and makes an error of any problem that they return."""

import io
from functools import cache
from typing import Any

import numpy as np

from tfgraph.decoding import audio_streams
from tfgraph.decoding.audio_streams import IF_WHOLE, BadStream
from tfgraph.decoding.clip_rules import DAMAGED
from tfgraph.errors import printable
from tfgraph.graph_errors import NO_RECORD_IS_BAD

_COUNTED_AT_ONCE = 2**16


@cache
def _file_class() -> Any:
    import soundfile

    class OnePass(soundfile.SoundFile):
        def seekable(self) -> bool:
            """soundfile would seek after each read, which fails in a FLAC of unknown length."""
            return False

    return OnePass


def _opened(data: bytes) -> Any:
    try:
        return _file_class()(io.BytesIO(data))
    # The second means that soundfile has found no libsndfile.
    except (ImportError, OSError) as error:
        raise BadStream(
            f"needs the extra `audio`, and soundfile cannot be imported: {printable(str(error))}. Install it with: "
            f"pip install soundfile. {NO_RECORD_IS_BAD}"
        ) from None


def _problem(kind: str, error: Exception) -> bytes:
    said = getattr(error, "error_string", "").removeprefix("Error : ").rstrip(".")
    cause = error if isinstance(error, BadStream) else f"libsndfile cannot read: {said}. {DAMAGED}"
    return f"holds {kind} that {cause}".encode()


def _counted(file: Any, most: int) -> int:
    """Its frames. It stops soon after they hold `most` samples."""
    frames, room = 0, np.empty((_COUNTED_AT_ONCE, file.channels), np.float32)
    while frames * file.channels <= most and (more := len(file.read(len(room), out=room))):
        frames += more
    return frames


def survey(strings: np.ndarray, most: int) -> tuple[np.ndarray, ...]:
    """For each string: what `unpack` takes, whether it is of these kinds, any problem, and in a column its frames,
    channels and rate. Nothing is decoded, unless a file states no length."""
    count = len(strings)
    files, problems = (np.full(count, b"", object) for _ in range(2))
    is_known, claims = np.zeros(count, bool), np.zeros((3, count), np.int64)
    for index, data in enumerate(strings):
        kind, files[index] = audio_streams.found_in(data)
        is_known[index] = bool(kind)
        if kind:
            try:
                files[index], frames = audio_streams.CHECKS[kind](files[index])
                with _opened(files[index]) as file:
                    if frames is None:
                        frames = _counted(file, most) if kind == "FLAC" else file.frames
                    # An Ogg page may claim so much that its bytes would overflow.
                    claims[:, index] = min(frames, 2**40), file.channels, file.samplerate
            except (BadStream, RuntimeError) as error:
                problems[index] = _problem(f"{kind} audio", error)
    return files, is_known, problems, claims


def unpack(strings: np.ndarray, frames: int) -> tuple[np.ndarray, bytes]:
    """For one string: the samples of all the channels, which take turns, and any problem."""
    try:
        with _opened(strings[0]) as file:
            samples = file.read(int(frames), "float32")
            if len(samples) < frames:
                raise BadStream(f"claims {frames} frames, but has {len(samples)}. {IF_WHOLE}")
            if file.format == "FLAC" and _goes_on(file):
                raise BadStream(f"claims {frames} frames, but has more. {IF_WHOLE}")
    except (BadStream, RuntimeError) as error:
        return np.zeros(0, np.float32), _problem("a clip", error)
    return samples.reshape(-1), b""


def _goes_on(file: Any) -> bool:
    try:
        return bool(len(file.read(1, "float32")))
    except RuntimeError:
        # What follows is no sound, but perhaps a tag.
        return False
