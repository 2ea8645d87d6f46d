"""What the objects of a JSON file hold, as a tree with a node for each place in them."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf

from tfgraph.schema import Feature
from tfgraph.sources.tables import digits
from tfgraph.sources.tables.leaves import Untyped

# The way to a value: a name for each object, and None for each list.
Way = tuple[str | None, ...]

_ARROW_TYPES = {bool: pa.bool_(), int: pa.int64(), float: pa.float64(), str: pa.string()}


class TooManyKeysError(Exception):
    pass


class Place(NamedTuple):
    """Where a feature's values lie."""

    way: Way
    feature: Feature | Untyped
    fractional: tf.DType
    is_absent: bool  # In some row.
    is_faulty: bool  # Some row has a null inside its list, or another kind of value on the way.


def key_of(way: Way) -> str:
    return ".".join(name for name in way if name is not None)


@dataclass
class Node:
    kinds: Counter[type] = field(default_factory=Counter)  # Nulls are not counted.
    fields: dict[str, "Node"] = field(default_factory=dict)
    items: "Node | None" = None
    item_count: int = 0
    # The type that its numbers need unless they all are whole.
    fractional: tf.DType = tf.float32
    fits_int64: bool = True

    def add(self, values: Sequence[Any], most_keys: int) -> None:
        kinds = Counter(map(type, values))
        del kinds[type(None)]
        self.kinds += kinds

        def of(kind: type) -> Sequence[Any]:
            return values if kinds[kind] == len(values) else [each for each in values if type(each) is kind]

        by_name = defaultdict(list)
        for each in of(dict) if dict in kinds else ():
            for name, value in each.items():
                by_name[name].append(value)
        for name, own in by_name.items():
            self.fields.setdefault(name, Node()).add(own, most_keys)
            if len(self.fields) > most_keys:
                raise TooManyKeysError
        if list in kinds:
            self.items, items = self.items or Node(), list(chain.from_iterable(of(list)))
            self.item_count += len(items)
            self.items.add(items, most_keys)
        for kind in kinds.keys() & {int, float}:
            self.fits_int64 &= self._add_numbers(of(kind), kind)

    def _add_numbers(self, values: Any, kind: type) -> bool:
        with suppress(OverflowError):
            array = pa.array(values, _ARROW_TYPES[kind])
            if kind is int:
                self.fractional = digits.type_beside_fractions(array, self.fractional)
            elif self.fractional == tf.float32 and not digits.fits_float32(array):
                self.fractional = tf.float64
            return True
        return False

    def arrow_type(self) -> pa.DataType | None:
        """One in which pyarrow parses the same, and fails on anything new. None where the kinds are mixed."""
        kinds = self.kinds.keys() - ({int} if float in self.kinds else set())
        if not kinds or len(kinds) > 1:
            return None if kinds else pa.null()
        inner = {
            name: each.arrow_type()
            for name, each in (self.fields | ({"": self.items} if self.items else {})).items()
        }
        if None in inner.values():
            return None
        return (
            pa.struct(inner)
            if dict in kinds
            else pa.list_(inner[""])
            if list in kinds
            else _ARROW_TYPES[kinds.pop()]
        )

    def add_parsed(self, values: pa.Array) -> None:
        """They have a type that `arrow_type` gave."""
        if not (count := len(values) - values.null_count):
            return
        if pa.types.is_struct(values.type):
            self.kinds[dict] += count
            for each, own in zip(values.type, values.flatten(), strict=True):
                self.fields[each.name].add_parsed(own)
        elif self.items and pa.types.is_list(values.type):
            self.kinds[list] += count
            self.item_count += len(items := values.flatten())
            self.items.add_parsed(items)
        else:
            kind = next(kind for kind, each in _ARROW_TYPES.items() if each == values.type)
            self.kinds[kind] += count
            if kind in (int, float):
                self._add_numbers(values, kind)

    def _usual_kind(self) -> type | None:
        """Text can hold any value, as JSON. Otherwise the commonest kind wins, and the others are faults."""
        counts = {
            float: self.kinds[int] + self.kinds[float],
            bool: self.kinds[bool],
            dict: self.kinds[dict] * bool(self.fields),
            list: self.kinds[list] * bool(self.item_count),
        }
        if self.kinds[str] and self.kinds[str] >= counts[float] + counts[bool]:
            return str
        if any(counts.values()):
            return max(counts, key=counts.__getitem__)
        return list if self.kinds[list] else dict if self.kinds[dict] else None

    def places(
        self, way: Way, slots: int, is_absent: bool = False, is_faulty: bool = False
    ) -> Iterator[Place]:
        """`slots` is how many values it would have without a null or a missing key."""
        kind, shape, lacks = self._usual_kind(), (None,) * way.count(None), self.kinds.total() < slots
        same = self.kinds[kind or object] + self.kinds[int] * (kind is float)
        is_absent, is_faulty = (
            is_absent or (lacks and not shape),
            is_faulty or (kind is not str and same < self.kinds.total()),
        )
        if kind is dict:
            for name, each in self.fields.items():
                yield from each.places((*way, name), slots - self.kinds.total() + same, is_absent, is_faulty)
        elif kind is list and self.items:
            yield from self.items.places((*way, None), self.item_count, is_absent, is_faulty)
        else:
            number = tf.string if not self.fits_int64 else self.fractional if self.kinds[float] else tf.int64
            feature = (
                Feature({str: tf.string, bool: tf.bool}.get(kind, number), shape) if kind else Untyped(shape)
            )
            yield Place(way, feature, self.fractional, is_absent, is_faulty or (lacks and bool(shape)))


def has_large_floats(values: pa.Array) -> bool:
    """A whole number among them may have lost digits."""
    if pa.types.is_struct(values.type):
        return any(map(has_large_floats, values.flatten()))
    if pa.types.is_list(values.type):
        return has_large_floats(values.flatten())
    return values.type == pa.float64() and (pc.max(pc.abs(values)).as_py() or 0) >= digits.WHOLE_IN_FLOAT64
