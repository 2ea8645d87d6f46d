"""What a store says of a file or folder, in one form for all file systems."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any, NamedTuple

# fsspec's file systems have no common names for these.
_TAGS = "ETag", "etag", "blob_id", "sha", "Content-MD5", "Digest"
_TIMES = "mtime", "LastModified", "last_modified", "Last-Modified", "modify", "modificationTime", "created"


class Entry(NamedTuple):
    is_folder: bool
    # None if the store does not say.
    size: int | None = 0
    # Text that changes with the contents, as an ETag does. Only without one is there a time, in nanoseconds.
    tag: str = ""
    modified: int = 0

    @classmethod
    def of(cls, info: Mapping[str, Any]) -> "Entry":
        if info["type"] == "directory":
            return FOLDER
        size = None if info.get("size") is None else int(info["size"])
        stamp = next((info[name] for name in (*_TAGS, *_TIMES) if info.get(name)), 0)
        if isinstance(stamp, datetime | int | float):
            seconds = stamp.timestamp() if isinstance(stamp, datetime) else stamp
            return cls(False, size, modified=round(seconds * 10**6) * 1000 % 2**63)
        return cls(False, size, str(stamp).removeprefix("W/").strip('"'))

    @property
    def is_complete(self) -> bool:
        """Some listings say less than a lookup does."""
        return self.is_folder or (self.size is not None and bool(self.tag or self.modified))


FOLDER = Entry(True)
