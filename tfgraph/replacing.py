"""Replaces the contents of a folder whole, though the writer may fail, be killed or have a rival.

A writer fills a hidden draft. A new local folder then appears by one rename. Any other is filled entry by entry
and never renamed: it may be a mount point or someone's working directory, and its parent may be read-only. For
that time it holds a journal, by which readers refuse it and the next writer undoes what a killed one did.

A draft for a store is filled on the local disk, where TensorFlow can write, and then uploaded.

Each draft has a ticket. The writer that lands first removes the others' drafts, and one without a ticket fails.
"""

import os
import shutil
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

import tensorflow as tf

from tfgraph import storage
from tfgraph.errors import DataError, quote
from tfgraph.exits import TemporaryFolder
from tfgraph.storage import EARLIER, FILE_ERRORS, JOURNAL, contents, is_remote, join, remove, store_of
from tfgraph.threads import THREAD_NAME

_INNER_DRAFT, _TICKET, _NEW = "tfgraph-draft", "ticket", "new"
# So many files go to a store, or move in it, side by side.
_AT_ONCE = 4


class _RivalError(Exception):
    """Another writer has changed the folder, or is changing it."""


@contextmanager
def replacing(folder: storage.PathLike, check: Callable[[list[str]], None]) -> Iterator[str]:
    """Gives a hidden folder to fill, whose contents then become those of `folder`. A failure leaves it as it was.

    `check` gets the names that would be replaced, and raises to keep them.
    """
    final = storage.resolve(folder)
    final = final if is_remote(final) else os.path.realpath(final)
    try:
        _recover(final)
        present = contents(folder)
        check(present)
        with _drafting(final) as draft:
            with _staged(join(draft, _NEW)) as new:
                yield new
            _land(final, draft, present)
    except _RivalError:
        raise DataError(
            f"Another writer changed {quote(folder)} meanwhile, so this one has written nothing. Give each writer "
            "a folder of its own, or run this one again."
        ) from None
    except FILE_ERRORS as error:
        raise storage.unwritable(os.fspath(folder), error) from None


@contextmanager
def _drafting(folder: str) -> Iterator[str]:
    # A store's keys may allow nothing outside the folder.
    is_inner = store_of(folder) or storage.exists(folder)
    draft = storage.hidden_sibling(join(folder, _INNER_DRAFT) if is_inner else folder)
    try:
        storage.write_bytes(join(draft, _TICKET), b"")
        storage.make_folders(join(draft, _NEW))
        try:
            yield draft
        except (*FILE_ERRORS, DataError):
            # Without its draft, a writer may fail in any way.
            _require_ticket(draft)
            raise
    finally:
        remove(draft)


@contextmanager
def _staged(new: str) -> Iterator[str]:
    """The folder that the writer fills, so that its files end up in `new`."""
    if not store_of(new):
        yield new
        return
    local = TemporaryFolder("tfgraph-draft-")
    try:
        yield local.path
    except (tf.errors.ResourceExhaustedError, OSError) as error:
        raise storage.unstaged(error) from None
    else:
        files = [os.path.join(folder, name) for folder, _, names in os.walk(local.path) for name in names]
        _side_by_side(
            lambda file: storage.copy(file, join(new, *os.path.relpath(file, local.path).split(os.sep))),
            files,
        )
    finally:
        shutil.rmtree(local.path, ignore_errors=True)


def _side_by_side(change: Callable[[str], None], items: list[str]) -> None:
    """After a failure it waits for the changes under way, so that none comes after their undoing."""
    pool = ThreadPoolExecutor(_AT_ONCE, THREAD_NAME)
    try:
        list(pool.map(change, items))
    finally:
        pool.shutdown(cancel_futures=True)


def _require_ticket(draft: str) -> None:
    if not storage.exists(join(draft, _TICKET)):
        raise _RivalError


def _discard_drafts(beside: str, but: str = "") -> None:
    """Those of killed writers, and of rivals, which then fail."""
    with suppress(*FILE_ERRORS):
        for draft in storage.hidden_siblings(beside):
            if draft != but:
                remove(join(draft, _TICKET))
                remove(draft)


def _discard_rivals(folder: str, draft: str = "") -> None:
    if not store_of(folder):
        _discard_drafts(folder, draft)
    _discard_drafts(join(folder, _INNER_DRAFT), draft)


@contextmanager
def _locked(folder: str) -> Iterator[None]:
    """The lock ends with its process. Where a file system has none, the tickets alone keep writers apart."""
    with ExitStack() as stack:
        if os.name == "posix" and not is_remote(folder):
            import fcntl

            handle = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, handle)
            with suppress(OSError):
                try:
                    fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    raise _RivalError from None
                # A forked child may hold a copy of the handle.
                stack.callback(fcntl.flock, handle, fcntl.LOCK_UN)
        yield


def _recover(folder: str) -> None:
    if storage.exists(join(folder, JOURNAL)):
        with _locked(folder):
            _discard_rivals(folder)
            _undo(folder)


def _land(folder: str, draft: str, present: list[str]) -> None:
    _require_ticket(draft)
    is_new = not storage.exists(folder)
    if is_new and not is_remote(folder):
        try:
            tf.io.gfile.rename(join(draft, _NEW), folder)
        except tf.errors.OpError:
            if storage.exists(folder):
                raise _RivalError from None
            raise
        _discard_drafts(folder)
        return
    with _locked(folder):
        _require_ticket(draft)
        if storage.exists(join(folder, JOURNAL)) or not set(contents(folder)) <= set(present):
            raise _RivalError
        # Of two writers that get here at once, at most one still has its ticket afterwards.
        _discard_rivals(folder, draft)
        _require_ticket(draft)
        try:
            _exchange(folder, draft)
        except BaseException:
            # Whoever took the ticket is undoing it already.
            _require_ticket(draft)
            _undo(folder)
            if is_new and not storage.names_in(folder):
                remove(folder)
            raise


def _exchange(folder: str, draft: str) -> None:
    """Sets the folder's contents aside, and drops them only when the draft's are all in place."""
    earlier, new = join(folder, EARLIER), join(draft, _NEW)
    if storage.exists(earlier):
        storage.delete(earlier)
    _note(folder, [])
    _move_entries(folder, earlier, _in_landing_order(folder)[::-1])
    _note(folder, arriving := _in_landing_order(new))
    _move_entries(new, folder, arriving)
    _require_ticket(draft)
    storage.delete(join(folder, JOURNAL))
    remove(earlier)


def _note(folder: str, arriving: list[str]) -> None:
    """The journal lists the names that are new if they are there. It is empty while any old one may be."""
    storage.write_bytes(join(folder, JOURNAL), b"/".join(map(os.fsencode, arriving)))


def _undo(folder: str) -> None:
    """It may itself be killed at any point, and run again."""
    journal, earlier = join(folder, JOURNAL), join(folder, EARLIER)
    if not storage.exists(journal):
        return
    arriving = set(storage.read_bytes(journal).split(b"/"))
    for name in reversed(_in_landing_order(folder)):
        if os.fsencode(name) in arriving:
            storage.delete(join(folder, name))
    _note(folder, [])
    _move_entries(earlier, folder, _in_landing_order(earlier))
    storage.delete(journal)
    remove(earlier)


def _in_landing_order(folder: str) -> list[str]:
    return sorted(contents(folder), key=lambda name: name == storage.MODEL_FILE)


def _move_entries(old: str, new: str, names: list[str]) -> None:
    storage.make_folders(new)
    # A store copies each file, and readers are refused meanwhile. Only a model's files have an order to keep.
    if store_of(old) and storage.MODEL_FILE not in names:
        _side_by_side(lambda name: _move(join(old, name), join(new, name)), names)
    else:
        for name in names:
            _move(join(old, name), join(new, name))


def _move(old: str, new: str) -> None:
    if is_remote(old) and storage.is_folder(old):
        # Remote file systems have no real folders, so their files move one by one.
        _move_entries(old, new, _in_landing_order(old))
        remove(old)
    else:
        storage.rename(old, new)
