"""Tar shards in the WebDataset layout: one pass indexes the headers, and each later one reads by offset."""

import io
import logging
import posixpath
import re
import tarfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
import tensorflow as tf

from tfgraph import storage
from tfgraph.errors import quote
from tfgraph.limits import Limits
from tfgraph.sources.faults import DAMAGE_FIX
from tfgraph.sources.files.data_file import DataFile
from tfgraph.sources.files.streams import INFLATE_ERRORS, READ_ERRORS, ByteStream, Inflated, opened

KEY = "__key__"

# Its members by feature, and its name under KEY.
Sample = dict[str, bytes]

_log = logging.getLogger("tfgraph")
_LONGEST_HEADER = 2**24
# WebDataset keeps a first folder or a file named `__like_this__` for notes about the shard.
_METADATA = re.compile(r"(\./)*__[^/]*__(/|$)")


@dataclass
class TarIndex:
    keys: list[str] = field(default_factory=list)
    features: list[str] = field(default_factory=list)
    # A row for each member: its sample, feature, offset and size.
    members: np.ndarray = field(default_factory=lambda: np.empty((0, 4), np.int64))
    bad_samples: dict[int, str] = field(default_factory=dict)
    damage: str | None = None

    @cached_property
    def by_record(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The sample behind each record that `samples` gives, its first member, and the members so sorted."""
        members = self.members[np.argsort(self.members[:, 0], kind="stable")]
        kept = np.union1d(members[:, 0], np.array(list(self.bad_samples), np.int64))
        return kept, np.append(np.searchsorted(members[:, 0], kept), len(members)), members


class _HeaderReader:
    """tarfile reads as much as a forged long-name header asks for."""

    def __init__(self, file: ByteStream) -> None:
        self._file, self.seek, self.tell = file, file.seek, file.tell

    def read(self, size: int) -> bytes:
        if not 0 <= size <= _LONGEST_HEADER:
            raise OSError(f"a header claims {size} bytes")
        return self._file.read(size)


def _headers(file: ByteStream) -> Iterator[tarfile.TarInfo]:
    """tarfile takes a cut or corrupt header for the end of the archive. This raises instead."""
    ended = False

    class Strict(tarfile.TarInfo):
        @classmethod
        def fromtarfile(cls, archive: tarfile.TarFile) -> Self:
            nonlocal ended
            try:
                member = super().fromtarfile(archive)
            except tarfile.HeaderError as error:
                kind = type(error).__name__
                if kind in ("EmptyHeaderError", "TruncatedHeaderError") and not ended:
                    raise EOFError("it is cut short") from None
                if kind not in ("EmptyHeaderError", "TruncatedHeaderError", "EOFHeaderError"):
                    raise OSError("a header is corrupt") from None
                ended = True
                raise
            ended = False
            return member

    try:
        # Zeros are passed over, so that archives joined with `cat` are read whole.
        archive: Any = tarfile.TarFile(
            fileobj=_HeaderReader(file),  # type: ignore[arg-type]
            tarinfo=Strict,
            ignore_zeros=True,
            encoding="utf-8",
        )
        while member := archive.next():
            archive.members.clear()
            yield member
    except tarfile.ReadError:
        raise EOFError("it is cut short") from None
    except (tarfile.TarError, ValueError, OverflowError):
        raise OSError("a header is corrupt") from None


def make_index(data_file: DataFile, limits: Limits) -> TarIndex:
    index = TarIndex()
    samples: dict[str, int] = {}
    features: dict[str, int] = {}
    rows: dict[tuple[int, int], tuple[int, int]] = {}
    places: dict[str, tuple[int, int]] = {}
    failure, last = None, -1
    try:
        with opened(data_file.path, data_file.compression) as file:
            for member in _headers(file):
                place = _place(member, places)
                folder, name = posixpath.split(member.name)
                if member.isdir() or name.startswith(".") or _METADATA.match(member.name):
                    continue
                stem, _, suffix = name.partition(".")
                if not suffix:
                    _log.warning(
                        "%s: passing over %s, which has no extension.",
                        quote(data_file.name),
                        quote(member.name),
                    )
                    continue
                suffix = suffix.lower().encode(errors="backslashreplace").decode()
                last = samples.setdefault(posixpath.join(folder, stem), len(samples))
                cell = last, features.setdefault(suffix, len(features))
                if problem := _problem(place, cell in rows or suffix == KEY, limits):
                    index.bad_samples[last] = (
                        f"{quote(data_file.name)}: the member {quote(member.name)} {problem}"
                    )
                rows[cell] = place or (0, 0)
    except READ_ERRORS as error:
        failure = error
    index.keys, index.features = list(samples), list(features)
    index.members = np.array([(*cell, *place) for cell, place in rows.items()], np.int64).reshape(-1, 4)
    if failure:
        index.damage = f"{quote(data_file.name)} is a damaged tar: {storage.reason(failure)}. {DAMAGE_FIX}"
        # A compressed stream's only checksum is at its end, so after corruption no part of it is trusted.
        _drop_doubtful(
            index, last, everything=bool(data_file.compression) and not isinstance(failure, EOFError)
        )
    return index


def _place(member: tarfile.TarInfo, places: dict[str, tuple[int, int]]) -> tuple[int, int] | None:
    """The offset and size of a member's bytes. A link stands for the earlier member that it names."""
    name = posixpath.normpath(member.name)
    if member.isreg() and not member.issparse():
        places[name] = member.offset_data, member.size
    elif member.islnk() or member.issym():
        target = posixpath.join(posixpath.dirname(name) if member.issym() else "", member.linkname)
        return places.get(posixpath.normpath(target))
    return places.get(name)


def _problem(place: tuple[int, int] | None, repeated: bool, limits: Limits) -> str:
    if repeated:
        return "occurs twice. Give each sample its own name."
    if place is None:
        return "holds no bytes of its own. Make the tar again with --dereference and without --sparse."
    return (
        f"has {place[1]} bytes, {limits.exceeded('member_bytes')}" if place[1] > limits.member_bytes else ""
    )


def _drop_doubtful(index: TarIndex, last: int, everything: bool) -> None:
    """The lost rest may hold members of the last sample, and of any sample that lacks a feature."""
    counts = np.bincount(index.members[:, 0], minlength=len(index.keys))
    whole = (counts == counts.max(initial=0)) & (np.arange(len(counts)) != last) & (not everything)
    index.members = index.members[whole[index.members[:, 0]]]


def samples(file: ByteStream, data_file: DataFile, index: TarIndex, limits: Limits) -> Iterator[Sample | str]:
    """In the order of their first members. Text in the place of one says what is wrong with it."""
    members = index.members[~np.isin(index.members[:, 0], list(index.bad_samples))]
    # A compressed stream is read in file order, so there a sample waits in memory for its last member.
    members = members[np.argsort(members[:, 2 if data_file.compression else 0], kind="stable")]
    missing = np.bincount(members[:, 0], minlength=len(index.keys)).tolist()
    waiting: dict[int, Sample | str] = dict(index.bad_samples)
    turn, read_at, data = 0, -1, b""
    for sample, feature, offset, size in members.tolist():
        if offset != read_at:
            file.seek(offset)
            read_at, data = offset, file.read(size)
        if len(data) < size:
            raise EOFError("it has shrunk since it was opened")
        _add(waiting, sample, index.keys[sample], index.features[feature], data, data_file, limits)
        missing[sample] -= 1
        while turn < len(missing) and not missing[turn]:
            if (ready := waiting.pop(turn, None)) is not None:
                yield ready
            turn += 1
    yield from waiting.values()


def sample_at(
    file: ByteStream, number: int, data_file: DataFile, index: TarIndex, limits: Limits
) -> Sample | str:
    """What `samples` gives in that place, from a plain tar that is open."""
    kept, firsts, members = index.by_record
    sample = int(kept[number])
    if sample in index.bad_samples:
        return index.bad_samples[sample]
    found: dict[int, Sample | str] = {}
    for _, feature, offset, size in members[firsts[number] : firsts[number + 1]].tolist():
        file.seek(offset)
        if len(data := file.read(size)) < size:
            raise EOFError("it has shrunk since it was opened")
        _add(found, sample, index.keys[sample], index.features[feature], data, data_file, limits)
    return found[sample]


def _add(
    waiting: dict[int, Sample | str],
    sample: int,
    key: str,
    feature: str,
    data: bytes,
    data_file: DataFile,
    limits: Limits,
) -> None:
    members = waiting.setdefault(sample, {KEY: key.encode(errors="surrogateescape")})
    if isinstance(members, str):
        return
    if feature == "gz" or feature.endswith(".gz"):
        try:
            data = Inflated(io.BytesIO(data), "GZIP").read(limits.member_bytes + 1)
            problem = (
                f"unpacks to a size {limits.exceeded('member_bytes')}"
                if len(data) > limits.member_bytes
                else ""
            )
        except INFLATE_ERRORS as error:
            problem = f"is not valid gzip: {error}. {DAMAGE_FIX}"
        if problem:
            waiting[sample] = f"{quote(data_file.name)}: the member {quote(f'{key}.{feature}')} {problem}"
            return
    members[feature] = data


def as_example(sample: Sample) -> bytes:
    example = tf.train.Example()
    for key, data in sample.items():
        example.features.feature[key].bytes_list.value.append(data)
    return example.SerializeToString()
