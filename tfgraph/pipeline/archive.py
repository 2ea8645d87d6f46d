"""The file of a saved preprocessor: a line with its version, a line with a checksum, and a zip of its parts."""

import hashlib
import io
import re
import zipfile
from collections.abc import Mapping

from tfgraph import storage
from tfgraph.errors import DataError, quote
from tfgraph.sources.files.streams import READ_ERRORS, opened

MAGIC, VERSION = b"tfgraph-preprocessor", 2


def check_target(path: storage.PathLike) -> None:
    """A shell's `part*.csv` makes a data file the target when OUT is forgotten."""
    try:
        with opened(storage.resolve(path)) as file:
            start = file.read(len(MAGIC))
    except READ_ERRORS:
        return
    if not MAGIC.startswith(start):
        raise DataError(
            f"{quote(path)} exists and is no saved preprocessor, so it is not replaced. Give another name to save "
            "under, or remove it."
        )


def write(path: storage.PathLike, parts: Mapping[str, bytes]) -> None:
    check_target(path)
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, data in parts.items():
            archive.writestr(zipfile.ZipInfo(name), data)
    body = packed.getvalue()
    storage.write_bytes(
        path, b"%s %d\n%s\n%s" % (MAGIC, VERSION, hashlib.sha256(body).hexdigest().encode(), body)
    )


def damaged(path: storage.PathLike, cause: str) -> DataError:
    return DataError(f"{quote(path)} is not a whole saved preprocessor: {cause}. Copy or save it again.")


def read(path: storage.PathLike) -> dict[str, bytes]:
    data = storage.read_bytes(path)
    if not (head := re.match(rb"%s (\d{1,9})\n" % MAGIC, data)):
        raise DataError(
            f"{quote(path)} is no saved preprocessor, or its start is damaged. Give a file from prep.save."
        )
    if not 1 <= int(head[1]) <= VERSION:
        raise DataError(
            f"{quote(path)} has the format version {int(head[1])}, but this release reads up to {VERSION}. "
            "Upgrade tfgraph."
        )
    checksum, _, body = data[head.end() :].partition(b"\n")
    if checksum != hashlib.sha256(body).hexdigest().encode():
        raise damaged(path, "it is cut or changed")
    try:
        with zipfile.ZipFile(io.BytesIO(body)) as archive:
            if any(each.compress_type for each in archive.infolist()):
                raise damaged(path, "it holds a compressed part")
            return {name: archive.read(name) for name in archive.namelist()}
    except zipfile.BadZipFile as error:
        raise damaged(path, storage.reason(error)) from None
