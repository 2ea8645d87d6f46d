"""`vault://`, a file system in memory that needs a key, holds other files for each, and fails on demand."""

import threading
import uuid

import fsspec
from fsspec.implementations.memory import MemoryFileSystem

_VAULTS = {}


class Vault:
    def __init__(self):
        self.options = {"login": {"secret": uuid.uuid4().hex}}
        self.secret, self.files, self.folders = self.options["login"]["secret"], {}, [""]
        _VAULTS[self.secret] = self
        # Each request as its name, its path and its range. `before` gets those too, and may raise.
        self.requests, self.before = [], lambda *_, **__: None
        # What a read's bytes go through.
        self.sent = bytes
        self.lock, self.is_busy = threading.RLock(), False

    def put(self, path, data):
        with self.lock:
            was_busy, self.is_busy = self.is_busy, True
            VaultFileSystem(**self.options).pipe_file(path, data)
            self.is_busy = was_busy
        return path

    def held(self, folder):
        prefix = folder.removeprefix("vault:/") + "/"
        return {
            name.removeprefix(prefix): file.getvalue()
            for name, file in self.files.items()
            if name.startswith(prefix)
        }


def _request(name):
    def method(self, path, *arguments, **options):
        vault = self.vault
        with vault.lock:
            # Its own methods call each other.
            is_outer, vault.is_busy = not vault.is_busy, True
            try:
                if is_outer:
                    span = {key: options[key] for key in ("start", "end") if key in options}
                    vault.requests.append((name, path, span))
                    vault.before(name, path, **span)
                result = getattr(MemoryFileSystem, name)(self, path, *arguments, **options)
                return vault.sent(result) if is_outer and name == "cat_file" else result
            finally:
                vault.is_busy = not is_outer

    return method


class VaultFileSystem(MemoryFileSystem):
    protocol = "vault"

    def __init__(self, login=None):
        if not login or login["secret"] not in _VAULTS:
            raise PermissionError(f"no vault opens with {login}")
        super().__init__()
        self.vault = _VAULTS[login["secret"]]
        self.store, self.pseudo_dirs = self.vault.files, self.vault.folders

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(path.removeprefix("vault://"))

    info, ls, cat_file, pipe_file, put_file, cp_file, rm_file, rmdir, makedirs = map(
        _request,
        ["info", "ls", "cat_file", "pipe_file", "put_file", "cp_file", "rm_file", "rmdir", "makedirs"],
    )


fsspec.register_implementation("vault", VaultFileSystem)
