"""Rows on which a stage has run. They stay tensors, and Python only keeps count of which are meant."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfgraph.columns.batch import Batch
from tfgraph.columns.column import size_of
from tfgraph.columns.deferred import AnyColumn
from tfgraph.columns.gather import gathered
from tfgraph.graph.calling import Function

_NUMBERS = tf.TensorSpec([None], tf.int64)


class _Span(NamedTuple):
    tensors: Sequence[tf.Tensor]  # Of a Batch.
    start: int
    stop: int


class Layout:
    """That of a Batch, in which `spec` has a TensorSpec for each tensor."""

    def __init__(self, spec: Batch, natively: bool) -> None:
        self.spec, self.natively, self._size = spec, natively, len(tf.nest.flatten(spec))

    def rows(self, tensors: Sequence[tf.Tensor]) -> "Computed":
        """`tensors` start with those of a Batch."""
        return Computed(self, (_Span(tensors[: self._size], 0, int(tensors[0])),))

    @cached_property
    def _gather(self) -> Function:
        """It is traced only if some rows have to be copied."""

        def gather(
            first: Batch, second: Batch, starts: tf.Tensor, stops: tf.Tensor, picks: tf.Tensor
        ) -> Batch:
            columns: dict[int, AnyColumn] = {
                key: gathered([column, second.columns[key]], starts, stops, picks, self.natively)
                for key, column in first.columns.items()
            }
            return Batch(size_of(picks), columns, first.bundles)

        return Function(gather, (self.spec, self.spec, *[_NUMBERS] * 3))

    def gathered(self, spans: Sequence[_Span], picks: np.ndarray | None = None) -> _Span:
        """Those rows of the spans, or all of them."""
        if picks is None and len(spans) == 1:
            return spans[0]
        if len(spans) > 2:
            spans = [self.gathered(spans[: len(spans) // 2]), self.gathered(spans[len(spans) // 2 :])]
        first, second = spans if len(spans) == 2 else (spans[0], spans[0]._replace(start=0, stop=0))
        starts, stops = np.array([first[1:], second[1:]], np.int64).T
        picks = np.arange((stops - starts).sum()) if picks is None else picks
        return _Span(self._gather(*first.tensors, *second.tensors, starts, stops, picks), 0, len(picks))


@dataclass(frozen=True)
class Computed:
    """Cutting and joining copy nothing. Only picking rows does, or asking for several spans as one."""

    layout: Layout
    spans: tuple[_Span, ...]

    def __len__(self) -> int:
        return sum(each.stop - each.start for each in self.spans)

    def take(self, rows: np.ndarray | slice) -> "Computed":
        if not isinstance(rows, slice):
            return Computed(self.layout, (self.layout.gathered(self.spans, rows),))
        spans, first, last = [], rows.start, rows.stop
        for tensors, start, stop in self.spans:
            if (low := max(start + first, start)) < (high := min(start + last, stop)):
                spans.append(_Span(tensors, low, high))
            first, last = first - (stop - start), last - (stop - start)
        return Computed(self.layout, tuple(spans) or (self.spans[0]._replace(start=0, stop=0),))

    def followed_by(self, others: Sequence["Computed"]) -> "Computed":
        return Computed(self.layout, tuple(span for each in (self, *others) for span in each.spans))

    def tensors(self) -> tuple[Sequence[tf.Tensor], int]:
        """Those of one Batch, and the row of it at which these begin."""
        return self.layout.gathered(self.spans)[:2]
