"""Some records, at one point of a program."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from tfgraph.lower.column import size_of
from tfgraph.plan.nodes import Value


@dataclass(frozen=True)
class Batch:
    """`rows` is an int64 scalar. `columns` holds a Column or a Deferred by the id of its value."""

    rows: Any
    columns: Mapping[int, Any]

    def __tf_flatten__(self) -> tuple[Any, tuple[Any, ...]]:
        ids = tuple(sorted(self.columns))
        return ids, (self.rows, *(self.columns[each] for each in ids))

    @classmethod
    def __tf_unflatten__(cls, ids: Sequence[int], parts: Sequence[Any]) -> "Batch":
        return cls(parts[0], dict(zip(ids, parts[1:], strict=True)))

    def __getitem__(self, value: Value) -> Any:
        return self.columns[value.id]

    def only(self, values: Iterable[Value]) -> "Batch":
        return Batch(self.rows, {value.id: self[value] for value in values})

    def each(self, rows: Any, change: Callable[[Any], Any]) -> "Batch":
        return Batch(rows, {key: change(column) for key, column in self.columns.items()})

    def take(self, rows: Any) -> "Batch":
        return self.each(size_of(rows), lambda column: column.take(rows))

    def between(self, start: Any, stop: Any) -> "Batch":
        return self.each(stop - start, lambda column: column.between(start, stop))

    def followed_by(self, other: "Batch") -> "Batch":
        columns = {key: column.followed_by(other.columns[key]) for key, column in self.columns.items()}
        return Batch(self.rows + other.rows, columns)

    def emptied(self) -> "Batch":
        return self.each(tf.zeros([], tf.int64), lambda column: column.emptied())
