"""JSON that is not an object on each line: one array of objects, objects over several lines, or pandas' forms."""

import codecs
import json
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple

_SPACE = re.compile(r"[ \t\r\n]*")
_DECODER = json.JSONDecoder()


class Rows(NamedTuple):
    texts: list[bytes]  # Each is JSON on one line.
    lines: list[int]  # Where each starts in its file.


class MalformedError(Exception):
    """Its arguments are the line, and the cause unless a value is too long."""


def _after_space(text: str, position: int) -> int:
    found = _SPACE.match(text, position)
    return found.end() if found else position


def values_in(pieces: Iterator[bytes], line: int, longest: int) -> Iterator[Rows]:
    """The values of a text that starts at that line, with the items of an array in the array's place."""
    text, tried = "", 0
    # What may come next within an array: "first", "item" or "comma".
    awaited = ""
    for piece in chain(codecs.iterdecode(pieces, "utf-8", "surrogateescape"), [None]):
        text += piece or ""
        # Waiting for as much again keeps the search for the end of a long value linear.
        if piece is not None and len(text) < min(2 * tried, longest):
            continue
        found, position, counted, failure = Rows([], []), 0, 0, None
        while (position := _after_space(text, position)) < len(text):
            sign = text[position]
            if turn := {("", "["): "first", ("comma", ","): "item"}.get((awaited, sign)):
                awaited, position = turn, position + 1
            elif sign == "]" and awaited in ("first", "comma"):
                awaited, position = "", position + 1
            else:
                try:
                    if awaited == "comma":
                        raise json.JSONDecodeError("Expecting ',' or ']'", text, position)
                    end = _DECODER.raw_decode(text, position)[1]
                except (ValueError, RecursionError) as error:
                    failure = error
                    break
                if end == len(text) and piece is not None:
                    break
                line, counted = line + text.count("\n", counted, position), position
                one_line = text[position:end].replace("\n", " ").replace("\r", " ")
                found.texts.append(one_line.encode(errors="surrogateescape"))
                found.lines.append(line)
                awaited, position = awaited and "comma", end
        if found.texts:
            yield found
        line += text.count("\n", counted, position)
        # Only a string can be cut off anywhere but near the end.
        at, cause = getattr(failure, "pos", position), getattr(failure, "msg", None) or str(failure)[:80]
        if failure and (piece is None or (len(text) - at > 16 and not cause.startswith("Unterminated"))):
            raise MalformedError(line + text.count("\n", position, at), cause)
        text = text[position:]
        if (tried := len(text)) > longest:
            raise MalformedError(line, None)
    if awaited:
        raise MalformedError(line, "The array is never closed")


def is_coco(whole: dict[str, Any]) -> bool:
    images = whole.get("images")
    return isinstance(images, list) and any(
        isinstance(each, dict) and "file_name" in each for each in images[:1]
    )


def _is_index(keys: Any) -> bool:
    return isinstance(keys, dict) and bool(keys) and all(each.isdecimal() for each in keys)


def pandas_rows(whole: dict[str, Any]) -> list[Any] | None:
    """The rows, if it is a table in one of the forms of `DataFrame.to_json`."""
    data, parts = whole.get("data"), list(whole.values())
    if isinstance(data, list) and whole.keys() - {"index"} == {"columns", "data"}:
        names = whole["columns"]
        if isinstance(names, list) and all(
            isinstance(each, list) and len(each) == len(names) for each in data
        ):
            return [dict(zip(map(str, names), each, strict=True)) for each in data]
    if isinstance(data, list) and whole.keys() == {"schema", "data"}:
        # pandas calls an index so if it has no name.
        is_unnamed = isinstance(whole["schema"], dict) and whole["schema"].get("primaryKey") == ["index"]
        return [
            {key: value for key, value in row.items() if key != "index"}
            if is_unnamed and isinstance(row, dict)
            else row
            for row in data
        ]
    if parts and all(_is_index(each) and each.keys() == parts[0].keys() for each in parts):
        return [{name: column[row] for name, column in whole.items()} for row in parts[0]]
    # Other numbers may be ids, or the names of columns.
    are_positions = list(whole) == list(map(str, range(len(whole))))
    return parts if parts and are_positions and all(isinstance(each, dict) for each in parts) else None
