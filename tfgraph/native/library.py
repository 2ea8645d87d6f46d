"""Loads the compiled ops, and answers their calls back into Python."""

import ctypes
import importlib.util
import itertools
import logging
import os
import threading
import weakref
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple, TypeAlias, cast

import numpy as np
import tensorflow as tf

from tfgraph.errors import DataError

# Takes locations, and their records or None where they could not be read. Gives mended records, or raises.
Advisor: TypeAlias = Callable[[np.ndarray, Sequence[bytes | None]], Sequence[bytes]]

_INTERFACE = 6
_Pointer, _Number = ctypes.c_void_p, ctypes.c_int64
_Advise = ctypes.CFUNCTYPE(
    ctypes.c_bool, _Number, ctypes.POINTER(_Number), ctypes.POINTER(_Pointer), ctypes.c_size_t, _Pointer
)
_REINSTALL = "Install a C++ compiler, and then tfgraph again."

_log = logging.getLogger("tfgraph")
_lock = threading.Lock()
_advisors: dict[int, weakref.WeakMethod[Advisor]] = {}
_numbers = itertools.count()


def has_native_ops() -> bool:
    """Whether `dataset` uses tfgraph's own ops: they were built, and `TFGRAPH_NATIVE` is not `0`."""
    return why_not_native() is None


def why_not_native() -> str | None:
    if os.environ.get("TFGRAPH_NATIVE") == "0":
        return "TFGRAPH_NATIVE is 0."
    with _lock:
        found = _load()
    return found if isinstance(found, str) else None


def say_if_missing() -> None:
    """Once, and not to someone who has turned them off."""
    if os.environ.get("TFGRAPH_NATIVE") != "0" and (reason := why_not_native()):
        _say_once(reason)


@cache
def _say_once(reason: str) -> None:
    _log.warning(
        "tfgraph is on its slower path, without native ops: %s TFGRAPH_NATIVE=0 silences this.", reason
    )


@cache
def _load() -> ctypes.CDLL | str:
    """The library, with its ops registered, or the reason that there is none."""
    binary = importlib.util.find_spec("tfgraph.native._ops")
    if binary is None or binary.origin is None:
        return f"they were not built. {_REINSTALL}"
    try:
        library = ctypes.CDLL(binary.origin)
        if library.tfgraph_interface() != _INTERFACE:
            return "they were built from other sources. Install tfgraph again."
        framework = _part_of_tensorflow("framework")
        # Before 2.22, the string functions are in the library above it. That one's handle finds those of both.
        if not hasattr(framework, "TF_StringCopy"):
            framework = _part_of_tensorflow("cc")
    except (OSError, IndexError) as error:
        return f"they do not load ({error}). {_REINSTALL}"
    library.tfgraph_answer.argtypes = _Pointer, ctypes.c_char_p, ctypes.c_size_t
    library.tfgraph_scan.argtypes = ctypes.c_char_p, *[_Number] * 4, ctypes.c_bool, _Pointer
    library.tfgraph_scan_piece.argtypes = ctypes.c_char_p, *[_Number] * 3, _Pointer
    library.tfgraph_scan_piece.restype = _Number
    library.tfgraph_survey.argtypes = ctypes.c_char_p, _Number, _Pointer, _Number, _Pointer, _Number
    library.tfgraph_scan.restype = library.tfgraph_survey.restype = _Number
    library.tfgraph_register.argtypes, library.tfgraph_register.restype = (_Pointer, _Advise), ctypes.c_char_p
    if failure := library.tfgraph_register(framework._handle, _advise):
        return f"they do not fit this TensorFlow ({failure.decode()})."
    return library


def _part_of_tensorflow(part: str) -> ctypes.CDLL:
    """TensorFlow has loaded it already. Looking symbols up in its handle keeps them from other libraries."""
    return ctypes.CDLL(str(sorted(Path(tf.sysconfig.get_lib()).glob(f"libtensorflow_{part}.*"))[0]))


def _library() -> ctypes.CDLL:
    library = _load()
    assert isinstance(library, ctypes.CDLL)
    return library


def number_for(advisor: Advisor) -> int:
    """By which an op can ask it. It is a method, whose object must be kept for as long as the op may run."""
    number = next(_numbers)
    _advisors[number] = weakref.WeakMethod(advisor, partial(_advisors.pop, number))
    return number


@_Advise
def _advise(
    number: int,
    locations: "ctypes._Pointer[ctypes.c_int64]",
    starts: Sequence[int | None],
    count: int,
    answers: int,
) -> bool:
    try:
        asked = np.ctypeslib.as_array(locations, (count, 4)).copy()
        records = [
            None if start is None else ctypes.string_at(start, length)
            for start, length in zip(starts[:count], asked[:, 2].tolist(), strict=True)
        ]
        found, mended = cast(Advisor, _advisors[number]())(asked, records), True
    except Exception as error:
        # ctypes would print it and go on.
        message = str(error) if isinstance(error, DataError) else repr(error)
        found, mended = [message.encode(errors="backslashreplace")], False
    for each in found:
        _library().tfgraph_answer(answers, each, len(each))
    return mended


def scan(
    path: str, first_id: int, offset: int, file_size: int, most: int, checks_records: bool
) -> np.ndarray:
    """As `tfgraph.sources.tfrecord.locations.scan`. Other threads run meanwhile."""
    locations = np.empty((most, 4), np.int64)
    count = _library().tfgraph_scan(
        os.fsencode(path), first_id, offset, file_size, most, checks_records, locations.ctypes.data
    )
    if count < 0:
        raise MemoryError
    # A view would hold on to all the room.
    return locations if count == most else locations[:count].copy()


def scan_piece(piece: bytes, first_id: int, most: int) -> np.ndarray:
    """The same for frames in memory, whose records it checks."""
    locations = np.empty((most, 4), np.int64)
    return locations[
        : _library().tfgraph_scan_piece(piece, len(piece), first_id, most, locations.ctypes.data)
    ].copy()


class Finding(NamedTuple):
    """So many `records` have this key with this kind and count of values."""

    key: str
    kind: str | None
    values: int
    records: int
    first_row: int


def survey(records: Sequence[bytes]) -> list[Finding] | None:
    """None unless all are Examples in the ordinary encoding, each with some value."""
    data, sizes = b"".join(records), np.array(list(map(len, records)), np.int64)
    rows, count = np.empty((0, 6), np.int64), 2**14
    while count > len(rows):
        rows = np.empty((count, 6), np.int64)
        count = _library().tfgraph_survey(
            data, len(data), sizes.ctypes.data, len(sizes), rows.ctypes.data, count
        )
    kinds = None, "bytes_list", "float_list", "int64_list"
    try:
        return (
            None
            if count < 0
            else [
                Finding(data[start : start + size].decode(), kinds[kind], *rest)
                for start, size, kind, *rest in rows[:count].tolist()
            ]
        )
    except UnicodeDecodeError:
        return None
