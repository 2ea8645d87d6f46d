"""Looks up, lists and changes the files of a store, and the paths that remember which store they belong to."""

import posixpath
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from tfgraph.errors import quote
from tfgraph.notices import warn
from tfgraph.stores.connection import Connection, DeniedError, FileSystem, class_for
from tfgraph.stores.entries import FOLDER, Entry


class Store(Connection):
    """No method takes a path for a glob, as many of fsspec's do."""

    # By path, while `remembering`.
    _entries: dict[str, Entry | None] | None = None
    _listings: dict[str, dict[str, Entry]] | None = None

    @contextmanager
    def remembering(self) -> Iterator["Store"]:
        """For so long, nothing is asked twice, and a folder's listing answers for all its files."""
        self._entries, self._listings = {}, {}
        try:
            yield self
        finally:
            self._entries = self._listings = None

    def is_flat(self, path: str) -> bool:
        """Whether it is an object store, where a file appears whole, and a folder is only a part of names."""
        return bool(class_for(path).async_impl)

    def entry(self, path: str) -> Entry | None:
        """None if there is nothing at that path."""
        entries, listings, path = self._entries, self._listings, path.rstrip("/")
        if entries is None or listings is None:
            return self.current_entry(path)
        folder, name = posixpath.split(path)
        if folder in listings and ((listed := listings[folder].get(name)) is None or listed.is_complete):
            return listed
        if path not in entries:
            entries[path] = self.current_entry(path)
        return entries[path]

    def current_entry(self, path: str) -> Entry | None:
        try:
            found = Entry.of(self.call("read", path, lambda system: system.info(str(path))))
        except (FileNotFoundError, NotADirectoryError):
            return None
        except DeniedError:
            # Keys that may list only some folders are refused any name that is no object.
            if not _has_listings(path):
                raise
            with suppress(FileNotFoundError):
                if (listing := self._listed(path)) is not None:
                    return FOLDER if listing else None
                raise
            return None
        if found.size == 0 and not found.is_folder and _has_listings(path):
            # Some tools mark a folder with an empty object of its name.
            with suppress(OSError, DeniedError):
                return FOLDER if self._listed(path) else found
        return found

    def listing(self, folder: str) -> dict[str, Entry]:
        """By name."""
        listings, folder = self._listings, folder.rstrip("/")
        if listings is not None and folder in listings:
            return listings[folder]
        found = self._listed(folder) or {}
        if listings is not None:
            listings[folder] = found
        return found

    def list_ahead(self, folder: str) -> None:
        """While `remembering`, this spares the lookups of its files, if the keys allow it."""
        if _has_listings(folder):
            with suppress(OSError, DeniedError):
                self.listing(folder)

    def _listed(self, folder: str) -> dict[str, Entry] | None:
        """None if it is a file."""
        own, infos = self.call(
            "list",
            folder,
            lambda system: (system._strip_protocol(str(folder)), system.ls(str(folder), detail=True)),
        )
        if [(each["name"], each["type"]) for each in infos] == [(own, "file")]:
            return None
        found: dict[str, Entry] = {}
        for info in sorted(infos, key=lambda each: each["type"] == "directory"):
            # The object `a/` only marks the folder `a`.
            if info["name"].strip("/") != own.strip("/"):
                name = posixpath.basename(info["name"].rstrip("/"))
                if name in found and found[name].size:
                    warn(
                        f"{quote(f'{folder}/{name}')} is a file and a folder. Only the file counts, so rename one."
                    )
                else:
                    found[name] = Entry.of(info)
        return found

    def make_folders(self, folder: str) -> None:
        # In an object store, fsspec would make a bucket of a misspelt name.
        if not self.is_flat(folder):
            self.call("write to", folder, lambda system: system.makedirs(str(folder), exist_ok=True))

    def write(self, path: str, data: bytes) -> None:
        self.call("write to", path, lambda system: system.pipe_file(str(path), data))

    def upload(self, local: str, path: str) -> None:
        self.call("write to", path, lambda system: system.put_file(local, str(path)))

    def rename(self, old: str, new: str) -> None:
        """Of a file. Where it takes a copy and a removal, both names exist for a moment."""

        def has_moved(system: FileSystem) -> bool:
            if system.async_impl or type(system).mv.__module__ == "fsspec.spec":
                system.cp_file(str(old), str(new))
                return False
            system.mv(str(old), str(new))
            return True

        if not self.call("write to", new, has_moved):
            self._delete(old, is_folder=False)

    def delete(self, path: str) -> None:
        """A file, or a folder with all that it holds."""
        if (found := self.current_entry(path)) is None:
            raise FileNotFoundError("it does not exist")
        self._delete(path, found.is_folder)

    def _delete(self, path: str, is_folder: bool) -> None:
        # A try that seemed to fail may have removed it.
        with suppress(FileNotFoundError):
            if not is_folder:
                self.call("remove", path, lambda system: system.rm_file(str(path)))
                return
            for name, each in self.listing(path).items():
                self._delete(posixpath.join(path, name), each.is_folder)
            if not self.is_flat(path):
                self.call("remove", path, lambda system: system.rmdir(str(path)))


def _has_listings(path: str) -> bool:
    """Over HTTP, fsspec only gathers the links of a page."""
    return not path.startswith(("http://", "https://"))


class StorePath(str):
    """A path that carries its store, and so the user's options, which its text and its repr never show.

    `storage.join`, `split` and `like` pass the store on. Any other string operation loses it.
    """

    store: Store

    @classmethod
    def of(cls, path: str, store: Store) -> "StorePath":
        made = cls(path)
        made.store = store
        return made
