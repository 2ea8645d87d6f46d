"""Reads rows of an Arrow file by their offsets. pyarrow can do so only through a map, which kills the process if
the file shrinks."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tfgraph.sources.tables.leaves import flags, is_text, is_view
from tfgraph.sources.tables.rows import offset_type

# Reading this many bytes in vain costs less than another call. It is done for so many ranges at a time.
_GAP, _RANGES = 2**13, 2**12
_SCHEMA, _RECORD_BATCH = 1, 3


def _require(ok: bool | np.ndarray) -> None:
    if not np.all(ok):
        raise pa.ArrowInvalid("an offset or a length in it is out of bounds")


def _read(file: pa.NativeFile, start: int, size: int) -> bytes:
    _require(0 <= start <= start + size <= file.size())
    return bytes(file.read_at(size, start))


class _Table:
    """A table of a FlatBuffer, with its fields numbered as in Arrow's Message.fbs, File.fbs and Schema.fbs."""

    def __init__(self, data: bytes, pointer: int = 0) -> None:
        self._data = data
        self._start = pointer + self._at("I", pointer)

    def _at(self, code: str, position: int) -> int:
        _require(0 <= position <= len(self._data) - struct.calcsize(code))
        return int(struct.unpack_from(f"<{code}", self._data, position)[0])

    def find(self, field: int) -> int:
        """Its position, or 0 if it is left out."""
        slots, slot = self._start - self._at("i", self._start), 4 + 2 * field
        offset = self._at("H", slots + slot) if slot < self._at("H", slots) else 0
        return offset and self._start + offset

    def number(self, field: int, code: str) -> int:
        return (position := self.find(field)) and self._at(code, position)

    def table(self, field: int) -> "_Table":
        return _Table(self._data, self.find(field))

    def vector(self, field: int, width: int) -> np.ndarray:
        """Of structs that each hold `width` int64s."""
        start = (position := self.find(field)) and position + self._at("I", position)
        count = start and self._at("I", start) * width
        _require(start + 4 + 8 * count <= len(self._data))
        return np.frombuffer(self._data, "<i8", count, start + 4).reshape(-1, width)


def _message(file: pa.NativeFile, start: int) -> tuple[_Table | None, int]:
    """The message there, unless the stream ends, and where its body starts."""
    start += 4 * (_read(file, start, 4) == b"\xff" * 4)
    size = int.from_bytes(_read(file, start, 4), "little")
    return _Table(_read(file, start + 4, size)) if size else None, start + 4 + size


def _headers(file: pa.NativeFile) -> Iterator[tuple[int, _Table, int]]:
    """For each message: its kind, its header and where its body starts."""
    if _read(file, 0, 6) == b"ARROW1":
        size = int.from_bytes(_read(file, file.size() - 10, 4), "little")
        footer = _Table(_read(file, file.size() - 10 - size, size))
        yield _SCHEMA, footer.table(1), 0
        for start, lengths, _ in footer.vector(3, 3).tolist():
            if message := _message(file, start)[0]:
                yield message.number(1, "B"), message.table(2), start + lengths % 2**32
        return
    start = 0
    while start != file.size():
        message, body = _message(file, start)
        if message is None:
            return
        yield message.number(1, "B"), message.table(2), body
        start = body + message.number(3, "Q")


class _Field(NamedTuple):
    """A column, or a child of one. Each array has an entry for each batch."""

    kind: pa.DataType
    lengths: np.ndarray
    nulls: np.ndarray
    # The numbers of its first buffer and of the one after its last.
    first: np.ndarray
    end: np.ndarray
    children: list["_Field"]
    extension: pa.DataType | None = None

    @property
    def is_encoded(self) -> bool:
        is_own = pa.types.is_dictionary(self.kind) or pa.types.is_run_end_encoded(self.kind)
        return is_own or any(each.is_encoded for each in self.children)

    def has_nulls(self, fields: tuple[int, ...]) -> bool:
        """On the way through those fields of structs."""
        inner = [self.children[fields[0]]] if fields and pa.types.is_struct(self.kind) else self.children
        return bool(self.nulls.any()) or any(each.has_nulls(fields[1:]) for each in inner)


def _lacks_validity(kind: pa.DataType) -> bool:
    return bool(pa.types.is_null(kind) or pa.types.is_union(kind) or pa.types.is_run_end_encoded(kind))


class Offsets:
    """Where each buffer of each batch lies. It reads only the headers."""

    def __init__(self, file: pa.NativeFile, schema: pa.Schema) -> None:
        self.obstacle = ""  # Why rows cannot be read.
        rows, nodes, views, buffers = [0], [], [], [np.zeros((0, 2), np.int64)]
        for kind, header, body in _headers(file):
            if kind == _SCHEMA and header.number(0, "h"):
                self.obstacle = "is big-endian"
            if kind == _RECORD_BATCH:
                self.obstacle = "is compressed" if header.find(3) else self.obstacle
                rows.append(header.number(0, "q"))
                nodes.append(header.vector(1, 2))
                buffers.append(header.vector(2, 2) + np.array([body, 0]))
                views.append(header.vector(4, 1))
        self.starts, self._buffers = np.cumsum(rows), np.concatenate(buffers)
        _require((self._buffers >= 0) & (self._buffers <= file.size()))
        _require(self._buffers.sum(1) <= file.size())
        bounds = np.cumsum(list(map(len, buffers)))
        cursor, next_node, next_views = bounds[:-1], _by_field(nodes, 2), _by_field(views, 1)

        def field(kind: pa.DataType) -> _Field:
            nonlocal cursor
            if isinstance(kind, pa.BaseExtensionType):
                return field(kind.storage_type)._replace(extension=kind)
            (lengths, nulls), first = next(next_node), cursor
            end = cursor = first + (2 + next(next_views)[0] if is_view(kind) else kind.num_buffers)
            end -= _lacks_validity(kind)
            children = [field(kind.field(each).type) for each in range(kind.num_fields)]
            return _Field(kind, lengths, nulls, first, end, children)

        self.columns = [field(each.type) for each in schema]
        _require(cursor == bounds[1:])
        _require(all(np.array_equal(each.lengths, rows[1:]) for each in self.columns) and min(rows) >= 0)

    def take(self, file: pa.NativeFile, column: int, indexes: np.ndarray) -> pa.Array:
        """For a column that is not encoded. It has the same leaves, though its offsets are 64 bits wide."""
        batch = np.searchsorted(self.starts, indexes, side="right") - 1
        within = indexes - self.starts[batch]
        found = self._items(file, self.columns[column], batch, within, np.ones_like(within))
        found.validate(full=True)
        return found

    def _items(
        self, file: pa.NativeFile, field: _Field, batch: np.ndarray, starts: np.ndarray, counts: np.ndarray
    ) -> pa.Array:
        """Ranges of items, each in its own batch, laid end to end."""
        batch, starts, counts = (each[counts != 0] for each in (batch, starts, counts))
        _require((starts >= 0) & (counts > 0) & (counts <= field.lengths[batch] - starts))
        kind, total, ends = field.kind, int(counts.sum()), counts.cumsum()

        def read(
            batch: np.ndarray, buffer: np.ndarray | int, starts: np.ndarray, sizes: np.ndarray
        ) -> np.ndarray:
            _require((buffer >= 0) & (buffer < (field.end - field.first)[batch]))
            offsets, lengths = self._buffers[field.first[batch] + buffer].T
            _require((starts >= 0) & (sizes >= 0) & (sizes <= lengths - starts))
            return _read_ranges(file, offsets + starts, sizes)

        def bits(buffer: int, chosen: np.ndarray) -> np.ndarray:
            own, lengths = starts[chosen], counts[chosen]
            sizes = (own % 8 + lengths + 7) // 8
            found = np.unpackbits(read(batch[chosen], buffer, own // 8, sizes), bitorder="little")
            return _ranges(found, 8 * (sizes.cumsum() - sizes) + own % 8, lengths)

        def numbers(buffer: int, counts: np.ndarray) -> np.ndarray:
            width = offset_type(kind).itemsize
            return (
                read(batch, buffer, starts * width, counts * width).view(offset_type(kind)).astype(np.int64)
            )

        def array(
            kind: pa.DataType, *buffers: np.ndarray, children: list[pa.Array] | None = None
        ) -> pa.Array:
            every = map(pa.py_buffer, (np.packbits(valid, bitorder="little"), *buffers))
            return pa.Array.from_buffers(kind, total, list(every), children=children)

        if _lacks_validity(kind):
            return pa.nulls(total)
        valid, has_nulls = np.ones(total, bool), field.nulls[batch] != 0
        if has_nulls.any():
            valid[np.repeat(has_nulls, counts)] = bits(0, has_nulls)
        if pa.types.is_struct(kind):
            children = [self._items(file, each, batch, starts, counts) for each in field.children]
            return array(pa.struct([("", each.type) for each in children]), children=children)
        if pa.types.is_fixed_size_list(kind):
            items = self._items(
                file, field.children[0], batch, starts * kind.list_size, counts * kind.list_size
            )
            lists = array(pa.list_(items.type, kind.list_size), children=[items])
            if not isinstance(tensor := field.extension, pa.FixedShapeTensorType):
                return lists
            return pa.fixed_shape_tensor(items.type, tensor.shape, permutation=tensor.permutation).wrap_array(
                lists
            )
        if pa.types.is_boolean(kind):
            return array(kind, np.packbits(bits(1, counts > 0), bitorder="little"))
        if not field.children and (not is_text(kind) or pa.types.is_fixed_size_binary(kind)):
            return array(kind, read(batch, 1, starts * kind.byte_width, counts * kind.byte_width))
        buffer: np.ndarray | int = 2
        if is_view(kind):
            views = read(batch, 1, starts * 16, counts * 16).view("<i4").reshape(-1, 4).astype(np.int64)
            # Up to 12 bytes lie in the view itself.
            inline = 16 * (np.arange(total) + np.repeat(starts + counts - ends, counts)) + 4
            batch, sizes = np.repeat(batch, counts), views[:, 0] * valid
            buffer, firsts = np.where(
                sizes > 12, (2 + views[:, 2], views[:, 3]), (np.ones_like(inline), inline)
            )
            lengths = sizes
        elif pa.types.is_list_view(kind) or pa.types.is_large_list_view(kind):
            firsts, lengths = numbers(1, counts), numbers(2, counts) * valid
            batch, sizes = np.repeat(batch, counts), lengths
        else:
            bounds, lasts = numbers(1, counts + 1), ends + np.arange(len(ends))
            firsts, lengths = bounds[lasts - counts], np.delete(np.diff(bounds), lasts[:-1])
            sizes = bounds[lasts] - firsts
        offsets = np.append(0, lengths.cumsum())
        if not field.children:
            wide = pa.large_string() if "string" in str(kind) else pa.large_binary()
            return array(wide, offsets, read(batch, buffer, firsts, sizes))
        items = self._items(file, field.children[0], batch, firsts, sizes)
        return array(pa.large_list(items.type), offsets, children=[items])


def _by_field(by_batch: list[np.ndarray], width: int) -> Iterator[np.ndarray]:
    """For each field in turn, its `width` numbers in every batch."""
    fields = min(map(len, by_batch), default=2**62)
    for number in range(fields):
        yield np.array([each[number] for each in by_batch], np.int64).reshape(-1, width).T
    _require(False)


def _ranges(data: np.ndarray, starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    if len(sizes) and (sizes == sizes[0]).all():
        return np.lib.stride_tricks.sliding_window_view(data, int(sizes[0]))[starts].reshape(-1)
    return flags(pa.LargeListViewArray.from_arrays(starts, sizes, pa.array(data)).flatten())


def _read_ranges(file: pa.NativeFile, starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Their bytes, end to end. Ranges that lie close together are read with one call."""
    found = [np.zeros(0, np.uint8)]
    for first in range(0, len(starts), _RANGES):
        own, lengths = starts[first : first + _RANGES], sizes[first : first + _RANGES]
        order = np.argsort(own, kind="stable")
        reached = np.maximum.accumulate((own + lengths)[order])
        opens = np.append(True, own[order][1:] > reached[:-1] + _GAP)
        places = own[order][opens]
        spans = reached[np.append(opens[1:], True)] - places
        data = b"".join(map(file.read_at, spans.tolist(), places.tolist()))
        if len(data) != spans.sum():
            raise EOFError("it ends early")
        shifts = (spans.cumsum() - spans - places)[np.searchsorted(places, own, side="right") - 1]
        found.append(_ranges(np.frombuffer(data, np.uint8), own + shifts, lengths))
    return np.concatenate(found)
