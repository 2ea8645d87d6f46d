"""Function files: a FunctionDefLibrary with the main function first, in binary or as text."""

import io
import os
from contextlib import suppress

from google.protobuf import message, text_format

from tfgraph import storage
from tfgraph.errors import DataError, SchemaError, quote
from tfgraph.graph import defs
from tfgraph.private_tf import FunctionDef, FunctionDefLibrary


def write(path: storage.PathLike, function: FunctionDef, library: FunctionDefLibrary) -> None:
    name = os.fspath(path)
    if not name.lower().endswith((".pb", ".pbtxt")):
        raise SchemaError(f"Cannot tell the format from {quote(name)}. End it in .pb or .pbtxt.")
    whole = FunctionDefLibrary(function=[function])
    whole.MergeFrom(library)
    if name.lower().endswith(".pb"):
        storage.write_bytes(name, whole.SerializeToString(deterministic=True))
    else:
        storage.write_bytes(name, text_format.MessageToString(whole).encode())


def read(path: storage.PathLike) -> tuple[FunctionDef, FunctionDefLibrary]:
    """The main function and its library. Other producers may write a bare FunctionDef, or any order."""
    data = storage.read_bytes(path)
    problems = []
    for kind in (FunctionDefLibrary, FunctionDef):
        try:
            if os.fspath(path).lower().endswith(".pbtxt"):
                parsed = text_format.Parse(io.TextIOWrapper(io.BytesIO(data), "utf-8-sig").read(), kind())
            else:
                parsed = kind.FromString(data)
        except (message.DecodeError, text_format.ParseError, UnicodeDecodeError) as error:
            problems.append(error)
            continue
        library = parsed if kind is FunctionDefLibrary else FunctionDefLibrary(function=[parsed])
        with suppress(StopIteration):
            return _split(library)
    # The reading that got furthest points at the real mistake.
    furthest = max(problems, key=_line_of, default=ValueError("no function"))
    raise DataError(
        f"{quote(path)} is not a function file ({storage.reason(furthest)[:300]}). Expected a "
        "FunctionDefLibrary or a FunctionDef, binary in a .pb file or UTF-8 text in a .pbtxt file."
    )


def _split(library: FunctionDefLibrary) -> tuple[FunctionDef, FunctionDefLibrary]:
    functions = defs.by_name(library.function)
    called = {name for function in library.function for name in defs.callees(function, functions)}
    index = next(
        index
        for index, function in enumerate(library.function)
        if function.signature.name and function.signature.name not in called
    )
    main = defs.copy_of(library.function[index])
    del library.function[index]
    return main, library


def _line_of(error: Exception) -> int:
    return (error.GetLine() or 0) if isinstance(error, text_format.ParseError) else 0
