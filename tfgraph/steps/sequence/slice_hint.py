"""Slice bounds, as text, as NumPy slices and in biopb's wire format."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any

from google.protobuf import descriptor_pb2, message, message_factory

from tfgraph.compiler.step import storable
from tfgraph.errors import DataError, SchemaError, quote, whole_number

Bound = int | None


@cache
def _wire_message() -> type[Any]:
    """biopb's SliceHint: `repeated int64 start = 1; repeated int64 stop = 2`."""
    field = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="slice_hint.proto", syntax="proto3")
    hint = file.message_type.add(name="SliceHint")
    for number, name in enumerate(("start", "stop"), 1):
        hint.field.add(name=name, number=number, type=field.TYPE_INT64, label=field.LABEL_REPEATED)
    return message_factory.GetMessages([file])["SliceHint"]


@storable
@dataclass(frozen=True, init=False)
class SliceHint:
    """A start and a stop for each axis of a record. `None` is an open end.

    Args:
        start: The first index to keep, on each axis.
        stop: The index after the last to keep, on each axis.
    """

    start: tuple[Bound, ...]
    stop: tuple[Bound, ...]

    def __init__(self, start: Iterable[Bound], stop: Iterable[Bound]) -> None:
        for name, bounds in (("start", start), ("stop", stop)):
            if not isinstance(bounds, Iterable):
                raise SchemaError(f"SliceHint: {name} lists one bound for each axis. Write [{bounds!r}].")
            checked = (
                None if each is None else whole_number(f"SliceHint: {name}", each, None) for each in bounds
            )
            object.__setattr__(self, name, tuple(checked))
        if len(self.start) != len(self.stop):
            raise SchemaError(
                f"SliceHint: start has rank {len(self.start)} and stop has rank {len(self.stop)}. "
                "Give both one bound for each axis."
            )

    @classmethod
    def parse(cls, text: str) -> "SliceHint":
        """Reads a hint as `str` writes it.

        Args:
            text: `start:stop` for each axis, as in `"0:100,50:"`.
        """
        starts, stops = [], []
        for part in text.split(",") if text.strip() else []:
            bounds = re.fullmatch(r"\s*(-?[0-9]+)?\s*:\s*(-?[0-9]+)?\s*", part)
            if bounds is None:
                raise SchemaError(
                    f"Cannot read {quote(part.strip())} in the slice {quote(text)}. Write start:stop for "
                    "each axis, without a step, as in `0:100,50:`."
                )
            starts.append(None if bounds[1] is None else int(bounds[1]))
            stops.append(None if bounds[2] is None else int(bounds[2]))
        return cls(starts, stops)

    def to_bytes(self) -> bytes:
        """The hint in biopb's wire format, which needs every stop."""
        if None in self.stop:
            raise SchemaError(f"biopb's format has no open ends, but {quote(self)} has one. Give every stop.")
        return _wire_message()(start=[start or 0 for start in self.start], stop=self.stop).SerializeToString()

    @classmethod
    def from_bytes(cls, data: bytes) -> "SliceHint":
        """Reads biopb's wire format.

        Args:
            data: A serialized `SliceHint` message.
        """
        try:
            parsed = _wire_message().FromString(data)
        except message.DecodeError:
            raise DataError(
                "These bytes are not a serialized biopb SliceHint. For text, use parse."
            ) from None
        return cls(parsed.start, parsed.stop)

    def __str__(self) -> str:
        return ",".join(f"{start}:{stop}" for start, stop in zip(self.start, self.stop, strict=True)).replace(
            "None", ""
        )


def as_hint(hint: object) -> tuple[SliceHint, bool]:
    """The hint, and whether it must name every axis."""
    if isinstance(hint, str):
        return SliceHint.parse(hint), False
    if isinstance(hint, slice | tuple | list):
        parts = [hint] if isinstance(hint, slice) else hint
        if all(isinstance(part, slice) and part.step in (None, 1) for part in parts):
            return SliceHint([part.start for part in parts], [part.stop for part in parts]), False
    elif hasattr(hint, "start") and hasattr(hint, "stop"):
        return SliceHint(hint.start, hint.stop), True
    raise SchemaError(
        f'Cannot slice by {hint!r}. Give a SliceHint, text such as "0:100,50:", or np.s_[0:100] without steps.'
    )
