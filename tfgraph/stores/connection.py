"""Calls an fsspec file system with a user's options. A failure is tried again, and then named without any key."""

import os
import re
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias, TypeVar

from tfgraph.errors import SchemaError, StorageError, printable, quote
from tfgraph.exits import spare_in_children

StorageOptions: TypeAlias = Mapping[str, object] | None
# An `fsspec.AbstractFileSystem`.
FileSystem: TypeAlias = Any

_Result = TypeVar("_Result")

# The seconds before each further try. s3fs makes tries of its own within each.
PAUSES = (0.25, 1.0, 4.0)
# A store that has never answered is more likely misnamed than down, so it gets no new try after so many seconds.
_FIRST_PATIENCE = 1.0

# These are answers about a path, as a local disk gives them.
_ANSWERS = FileNotFoundError, FileExistsError, IsADirectoryError, NotADirectoryError
_MISTAKES = TypeError, ValueError, LookupError, NotImplementedError
_PUBLIC_OPTIONS = re.compile("endpoint_url|region_name|host|profile")
_KEY_VARIABLES = re.compile("(AWS|AZURE|FSSPEC)_.*(KEY|SECRET|TOKEN|PASSWORD).*")


class DeniedError(StorageError):
    """The store refuses these keys for that path, or there are none."""


class Connection:
    """It holds only the options. fsspec keeps a file system for each set of those in each process."""

    def __init__(self, options: StorageOptions) -> None:
        if options is not None and not (
            isinstance(options, Mapping) and all(isinstance(name, str) for name in options)
        ):
            raise SchemaError(
                'storage_options takes a dict of names and values, such as {"anon": True}, and this '
                f"{type(options).__name__} is none."
            )
        self._options, self._has_answered = _copied(options or {}), False

    @property
    def has_options(self) -> bool:
        return bool(self._options)

    def _file_system(self, path: str) -> FileSystem:
        kind = class_for(path)
        # Object stores can do without fsspec's lasting listings. Some other file systems need them within a call.
        fresh = {"use_listings_cache": False} if kind.async_impl else {}
        system = kind(**kind._get_kwargs_from_urls(str(path)) | self._options | fresh)
        if kind.async_impl:
            # A child that freed it would take the parent's sockets out of the event loop that they share.
            spare_in_children(system)
        else:
            system.invalidate_cache()
        return system

    def call(self, verb: str, path: str, action: Callable[[FileSystem], _Result]) -> _Result:
        """What `action` gives, which must be safe to repeat. Only an answer about the path is an OSError."""
        began, pauses = time.monotonic(), list(PAUSES)
        while True:
            try:
                result = action(self._file_system(path))
                self._has_answered = True
                return result
            except StorageError:
                raise
            except Exception as error:
                # Over HTTP, fsspec calls a file absent whatever has gone wrong.
                cause = error.__cause__
                is_masked = isinstance(cause, TimeoutError) or type(cause).__module__.startswith("aiohttp")
                failure = cause if cause and is_masked and isinstance(error, FileNotFoundError) else error
            status = getattr(failure, "status", None)
            words = self._without_keys(str(failure) or _name(failure)).rstrip(".")
            if isinstance(failure, _ANSWERS) or status in (404, 410):
                self._has_answered = True
                kind = next((each for each in _ANSWERS if isinstance(failure, each)), FileNotFoundError)
                # Most give only the path.
                raise kind(words if " " in words or kind is not FileNotFoundError else "it does not exist")
            start = f"Cannot {verb} {quote(path)}: {words}."
            if isinstance(failure, PermissionError) or status in (401, 403) or "Credential" in _name(failure):
                raise DeniedError(f"{start} {_access_fix(path)}")
            if isinstance(failure, _MISTAKES) or _name(failure) in (
                "ParamValidationError",
                "ProfileNotFound",
            ):
                raise StorageError(
                    f"{start} Check the path, and what fsspec takes as storage_options= for it."
                )
            if not pauses or (not self._has_answered and time.monotonic() - began > _FIRST_PATIENCE):
                raise StorageError(
                    f"{start} Trying again did not help. Check the network and the store's address, and run again."
                )
            time.sleep(pauses.pop(0))

    def _without_keys(self, text: str) -> str:
        keys = [*_secrets(self._options), *(v for k, v in os.environ.items() if _KEY_VARIABLES.fullmatch(k))]
        for key in sorted((each.strip() for each in keys), key=len, reverse=True):
            text = text.replace(key, "***") if len(key) > 3 else text
        return printable(" ".join(re.sub(r"(?<=://)[^/\s]*@|(?<=Credential=)[^/\s]*", "***", text).split()))


def _name(error: BaseException) -> str:
    """botocore's errors are known by their names, since it may not be installed."""
    return type(error).__name__


def _copied(options: Mapping[str, object]) -> dict[str, Any]:
    """A value may be a session, which cannot be copied."""
    return {name: _copied(each) if type(each) is dict else each for name, each in options.items()}


def _secrets(options: Mapping[str, object]) -> Iterator[str]:
    for name, value in options.items():
        if isinstance(value, Mapping):
            yield from _secrets(value)
        elif isinstance(value, str) and not _PUBLIC_OPTIONS.fullmatch(str(name)):
            yield value


def is_s3(path: str) -> bool:
    return path.startswith(("s3://", "s3a://"))


def _access_fix(path: str) -> str:
    if is_s3(path):
        return (
            "Give keys that allow it, in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY or as storage_options="
            '{"key": ..., "secret": ...}. For a public bucket, set FSSPEC_S3_ANON=true or pass {"anon": True}.'
        )
    return "Give keys that allow it, in fsspec's configuration or as storage_options=."


def class_for(path: str) -> Any:
    """That of its file system."""
    scheme = path.partition("://")[0]
    try:
        import fsspec

        return fsspec.get_filesystem_class(scheme)
    except ImportError as error:
        if is_s3(path):
            fix = "fsspec and s3fs, of the extra `s3`. Install them with: pip install fsspec s3fs"
        elif error.name == "fsspec":
            fix = "fsspec, of the extra `s3`. Install it with: pip install fsspec"
        else:
            fix = f"another package, of which fsspec says: {printable(str(error))}"
        raise StorageError(f"Cannot reach {quote(path)}, which needs {fix}") from None
    except ValueError:
        raise StorageError(
            f"Cannot reach {quote(path)}: neither TensorFlow nor fsspec knows the scheme {quote(scheme)}. Correct "
            "it, or install the package that adds it to fsspec."
        ) from None
