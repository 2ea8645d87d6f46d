"""What a file is, from its bytes."""

import re
import tarfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from tfgraph import storage
from tfgraph.errors import DataError, quote
from tfgraph.sources.files.streams import INFLATE_ERRORS, READ_ERRORS, ByteStream, Inflated, opened
from tfgraph.sources.files.versions import END_BYTES, FileVersion, status
from tfgraph.sources.formats import TABLE_FORMATS, media_suffix
from tfgraph.sources.tfrecord.frames import HEADER_BYTES, length_in

ARRAY_RECORD = "ArrayRecord (Riegeli)"

_OTHER_FORMATS = {
    b"\x83\xaf\x70\xd1\x0d\x88\x4a\x3f": ARRAY_RECORD,
    **{
        b"BZh%d%s" % (size, block): "bzip2" for size in range(1, 10) for block in (b"1AY&SY", b"\x17rE8P\x90")
    },
    b"\xfd7zXZ": "xz",
    b"\x28\xb5\x2f\xfd": "zstd",
    # A frame to skip, with which pzstd starts.
    b"\x50\x2a\x4d\x18": "zstd",
    b"PK\x03\x04": "zip",
    b"\xd0\xcf\x11\xe0": "an old or encrypted Office file",
    **{magic: name.title() for name, each in TABLE_FORMATS.items() for magic in each.magic},
    b"version https://git-lfs": "a Git LFS pointer",
}
_FIXES = {
    "zip": 'unpack it, pass format="xlsx" if it is an Excel file',
    "an old or encrypted Office file": "save it as .xlsx without a password",
    "a Git LFS pointer": "run git lfs pull",
    **dict.fromkeys(
        ("zstd", "bzip2", "xz"), "pass format= (--format) if it holds CSV, JSON or text, or unpack it"
    ),
}
_NOT_IN_TEXT = re.compile(rb"[\0-\x08\x0e-\x1a]")


@dataclass(frozen=True)
class DataFile:
    path: str  # Absolute, so that it outlasts a change of directory.
    name: str  # The path as the user gave it, for messages.
    container: str  # "tfrecord", "tar", or "" if it is neither.
    compression: str  # "", "GZIP" or "ZLIB", as TensorFlow names them.
    version: FileVersion
    # The decompressed size modulo 2**32, where the file states it; else -1.
    stated_size: int = -1
    looks_like: str = ""
    # Whether any later write must show in the file's status.
    settled: bool = False
    # For a folder of photos or clips, which counts as one file: the names of those that it stands for.
    parts: tuple[Sequence[str], ...] = ()

    @property
    def size(self) -> int:
        return self.version.size

    @property
    def is_seekable(self) -> bool:
        """Whether its records can be read quickly in any order. A file of no known format has none."""
        return not storage.is_remote(self.path) and not (self.container and self.compression)

    @property
    def is_media(self) -> bool:
        return bool(media_suffix(self.name))

    def unrecognised(self) -> str:
        if self.looks_like == ARRAY_RECORD:
            return (
                f"{quote(self.name)} is an {ARRAY_RECORD} file, which needs the package array_record. Pass "
                "tg.read its ArrayRecordDataSource(paths)."
            )
        if self.name.lower().endswith(".zip"):
            return f"{quote(self.name)} is a zip file. Unpack it, and read what it holds."
        return f"{quote(self.name)} is not a TFRecord or tar file, whether plain, gzip or zlib. {self.advice}"

    @property
    def advice(self) -> str:
        """For a file of no format that tfgraph reads."""
        if self.is_media:
            return 'Leave it out, or to read only the photos or clips, pass format="image" or "audio" (--format).'
        if not self.looks_like:
            return (
                "If it is CSV, JSONL or text, pass format= (--format). If it is damaged, replace it, or "
                "leave it out."
            )
        return (
            f"It looks like {self.looks_like}; {_FIXES.get(self.looks_like, 'unpack or convert it')}, or "
            f"leave it out."
        )


def _container(head: bytes) -> str:
    if not head or length_in(head) is not None:
        return "tfrecord"
    if head == bytes(tarfile.BLOCKSIZE):
        return "tar"
    with suppress(tarfile.HeaderError):
        tarfile.TarInfo.frombuf(head, "utf-8", "surrogateescape")
        return "tar"
    return ""


def _kind(start: bytes, file: ByteStream) -> tuple[str, str, str]:
    """The container, the compression, and any other format that it looks like. `file` goes on after `start`."""
    head = start[: tarfile.BLOCKSIZE]
    # A plain record's length can look like a compression magic, so the checksum is asked first.
    if container := _container(head):
        return container, "", ""
    compression = "GZIP" if head.startswith(b"\x1f\x8b") else "ZLIB"
    with suppress(*INFLATE_ERRORS):
        inflated = Inflated(file, compression, start)
        head = inflated.read(HEADER_BYTES)
        head += inflated.read(tarfile.BLOCKSIZE - HEADER_BYTES) if length_in(head) is None else b""
        container = _container(head)
    if not container and compression == "ZLIB":
        # That was only a guess, since zlib has no sure magic.
        head, compression = start, ""
    other = next((name for magic, name in _OTHER_FORMATS.items() if head.startswith(magic)), "")
    # The header of a CSV file may start with `PAR1`.
    is_text = other in ("Parquet", "Arrow") and len(head) > len("ARROW1") and not _NOT_IN_TEXT.search(head)
    return container, compression, "" if is_text else other


def sniff(path: str, name: str) -> DataFile:
    """Opens the file once."""
    try:
        version = status(path)
        settled = version.is_settled()
        with opened(path) as file:
            start, end = file.read(END_BYTES), b""
            container, compression, other = _kind(start, file)
            # A remote file's end costs a second large block. Only the size in a gzip trailer is worth that.
            needs_trailer = (container, compression) == ("tfrecord", "GZIP") and version.size > len(start)
            if needs_trailer or not storage.is_remote(path):
                file.seek(max(version.size - END_BYTES, len(start)))
                end = file.read(END_BYTES)
    except READ_ERRORS as error:
        raise DataError(f"Cannot read {quote(name)}: {storage.reason(error)}. Check the path.") from None
    trailer = int.from_bytes((start + end)[-4:], "little")
    stated = {"": version.size % 2**32, "GZIP": trailer, "ZLIB": -1}[compression]
    return DataFile(
        path, name, container, compression, version.with_digests(start, end), stated, other, settled
    )


def refreshed(data_file: DataFile, thorough: bool = False) -> DataFile:
    """The file as it is now. It is read again if its status has changed, or is too recent to be trusted.

    That doubt alone is not worth a remote read, unless `thorough`.
    """
    if data_file.settled or (storage.is_remote(data_file.path) and not thorough):
        with suppress(*READ_ERRORS):
            if status(data_file.path).same_status(data_file.version):
                return data_file
    return sniff(data_file.path, data_file.name)
