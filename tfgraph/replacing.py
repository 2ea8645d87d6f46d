"""Replaces the contents of a folder whole, though the writer may fail, be killed or have a rival.

A writer fills a hidden draft. A new local folder then appears by one rename. Any other is filled entry by entry
and never renamed: it may be a mount point or someone's working directory, and its parent may be read-only. For
that time it holds a journal, by which readers refuse it and the next writer undoes what a killed one did.

Each draft has a ticket. The writer that lands first removes the others' drafts, and one without a ticket fails.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

import tensorflow as tf

from tfgraph import storage
from tfgraph.errors import DataError, quote
from tfgraph.storage import EARLIER, JOURNAL, contents, is_remote, join, remove

_INNER_DRAFT, _TICKET, _NEW = "tfgraph-draft", "ticket", "new"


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
            yield join(draft, _NEW)
            _land(final, draft, present)
    except _RivalError:
        raise DataError(
            f"Another writer changed {quote(folder)} meanwhile, so this one has written nothing. Give each writer "
            "a folder of its own, or run this one again."
        ) from None
    except (tf.errors.OpError, OSError) as error:
        raise storage.unwritable(os.fspath(folder), error) from None


@contextmanager
def _drafting(folder: str) -> Iterator[str]:
    draft = storage.hidden_sibling(join(folder, _INNER_DRAFT) if tf.io.gfile.exists(folder) else folder)
    try:
        storage.write_bytes(join(draft, _TICKET), b"")
        tf.io.gfile.makedirs(join(draft, _NEW))
        try:
            yield draft
        except (tf.errors.OpError, OSError, DataError):
            # Without its draft, a writer may fail in any way.
            _require_ticket(draft)
            raise
    finally:
        remove(draft)


def _require_ticket(draft: str) -> None:
    if not tf.io.gfile.exists(join(draft, _TICKET)):
        raise _RivalError


def _discard_drafts(beside: str, but: str = "") -> None:
    """Those of killed writers, and of rivals, which then fail."""
    with suppress(tf.errors.OpError):
        for draft in storage.hidden_siblings(beside):
            if draft != but:
                remove(join(draft, _TICKET))
                remove(draft)


def _discard_rivals(folder: str, draft: str = "") -> None:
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
    if tf.io.gfile.exists(join(folder, JOURNAL)):
        with _locked(folder):
            _discard_rivals(folder)
            _undo(folder)


def _land(folder: str, draft: str, present: list[str]) -> None:
    _require_ticket(draft)
    is_new = not tf.io.gfile.exists(folder)
    if is_new and not is_remote(folder):
        try:
            tf.io.gfile.rename(join(draft, _NEW), folder)
        except tf.errors.OpError:
            if tf.io.gfile.exists(folder):
                raise _RivalError from None
            raise
        _discard_drafts(folder)
        return
    with _locked(folder):
        _require_ticket(draft)
        if tf.io.gfile.exists(join(folder, JOURNAL)) or not set(contents(folder)) <= set(present):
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
    if tf.io.gfile.exists(earlier):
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
    if not tf.io.gfile.exists(journal):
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
    tf.io.gfile.makedirs(new)
    for name in names:
        _move(join(old, name), join(new, name))


def _move(old: str, new: str) -> None:
    if is_remote(old) and tf.io.gfile.isdir(old):
        # Remote file systems have no real folders, so their files move one by one.
        _move_entries(old, new, _in_landing_order(old))
        remove(old)
    else:
        tf.io.gfile.rename(old, new, overwrite=True)
