"""Forms on workers the very batches that one process would form in evaluation.

A worker runs the steps on the records of its part. Where it knows how many rows came before, it finishes its whole
batches too, and sends back only the rows at both ends. Otherwise it sends all its rows. The client joins, packs and
groups those as a dataset does, and hands the batches out to be finished.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfgraph import seeds
from tfgraph.compiler.memory import Memory
from tfgraph.compiler.program import Program
from tfgraph.dataset.assembly import Assembly
from tfgraph.dataset.batching import Batches
from tfgraph.dataset.delivery import Delivery, Roles
from tfgraph.dataset.joining import Fed, through
from tfgraph.dataset.options import Options
from tfgraph.executors.cutting import Cut, task_for
from tfgraph.executors.files import Part
from tfgraph.executors.tasks import Task, ready
from tfgraph.graph.calling import Function
from tfgraph.order.order import Epoch
from tfgraph.sources.blocks import USUAL_ROWS, Block, recut
from tfgraph.sources.running import Numbered
from tfgraph.sources.source import Source, Stream
from tfgraph.tensors import AnyTensor, Seed

_SEED = 0

# What a worker makes of some neighbouring batches.
Summary = Callable[[Iterator[dict[str, AnyTensor]]], object]
# Rows between two processes: their locations, or the arrays of a Batch.
_Sent = Block | list[np.ndarray]


class _Finished(NamedTuple):
    summary: bytes
    batches: int


def _arrays(tensors: Iterable[Any]) -> list[np.ndarray]:
    return [np.asarray(each) for each in tensors]


def _tensors(arrays: Iterable[np.ndarray]) -> list[tf.Tensor]:
    with tf.device("CPU:0"):
        return [tf.constant(each, tf.string if each.dtype == object else None) for each in arrays]


def _finish(_: object, work: "Batching", handed: Sequence[list[np.ndarray]]) -> object:
    return work.summary(work.finished(map(_tensors, handed)))


class Batching(Assembly):
    """The client makes one, and so does each worker. With `any_batches`, `summary` cares only for the rows."""

    def __init__(
        self, program: Program, source: Source, batch_size: int, summary: Summary, any_batches: bool
    ) -> None:
        delivery = Delivery(program, Roles(tuple(program.outputs)), training=False)
        super().__init__(delivery, source, Options(batch_size=batch_size, seed=_SEED))
        self.summary, self.size, self._stack = summary, self.feed.size, 1
        self._epoch, self._rows = Epoch.of(seeds.of_number(_SEED), 0), self._tuning.sizes[0]
        # Whether no result depends on where a batch ends, so that a part may end one.
        self._cuts_anywhere = (
            any_batches
            and not (program.packing or program.records.joins)
            and all(each.traits.per_row for each in self._tuning.on_batches.tasks + program.device.tasks)
            and all(None not in each.feature.shape for each in program.delivered_widths)
        )

    @property
    def stream(self) -> Stream:
        assert self.feed.stream is not None
        return self.feed.stream

    @cached_property
    def _finishing(self) -> Function:
        def finish(piece: tf.Tensor, seed: Seed, *held: Any) -> list[tf.Tensor]:
            start, stop, number = tf.unstack(piece)
            measured = self._measured(self._between(held, start, stop), seed, number)
            outputs = self._delivery.on_host(*measured, kernels=self._tuning.kernels)
            return tf.nest.flatten(outputs, expand_composites=True)

        return Function(finish, self._handed)

    def finished(self, handed: Iterable[Sequence[Any]]) -> Iterator[dict[str, AnyTensor]]:
        """The batches of what `_hand` gave."""
        specs = {name: port.spec for name, port in self._program.outputs.items()}
        for pieces, *others in handed:
            for piece in np.asarray(pieces):
                yield tf.nest.pack_sequence_as(specs, self._finishing(piece, *others), expand_composites=True)

    def _sent(self, rows: Any) -> _Sent:
        if isinstance(rows, Block):
            return rows
        tensors = rows.tensors()[0]
        is_all = int(tensors[0]) == len(rows)
        return _arrays(tensors if is_all else rows.take(np.arange(len(rows))).tensors()[0])

    def of_part(self, blocks: Numbered, before: int | None) -> list[_Sent | _Finished]:
        """On a worker. `before` counts the rows of the earlier parts."""
        feed = self.feed
        found: Iterator[Any] = (
            (block for _, block in blocks)
            if feed.is_lazy
            else map(feed._layout.rows, feed._runner.in_turn(blocks, self._epoch))
        )
        if before is None:
            return [self._sent(each) for each in found if len(each)]
        batcher, first, count = self._batcher(), -(-before // self._rows), 0
        head: list[Any] = []

        def own() -> Iterator[Batches]:
            for rows in filter(len, found):
                if lacking := min(-before % self._rows - sum(map(len, head)), len(rows)):
                    head.append(rows.take(slice(0, lacking)))
                yield from batcher.add(rows.take(slice(lacking, len(rows)))) if lacking < len(rows) else ()
            yield from batcher.end_epoch() if self._cuts_anywhere else ()

        def handed() -> Iterator[list[object]]:
            nonlocal count
            for each in own():
                yield self._hand(each, self._epoch, first + count)
                count += len(each.bounds) - 1

        summary = self.summary(self.finished(handed()))
        middle = [_Finished(ready(summary), count)] if count else []
        return [*map(self._sent, head), *middle, *(self._sent(each.rows) for each in batcher.end_epoch())]

    def _tasks(self, parts: Iterable[Part]) -> Iterator[Task]:
        before = 0
        for part in parts:
            is_known = self._cuts_anywhere or self.feed.is_by_position
            yield task_for(Batching.of_part, part, before if is_known else None)
            before += 0 if self._cuts_anywhere else part.records or 0

    def _relayed(self, results: Iterable[list[Any]], task_bytes: int) -> Iterator[Task | bytes]:
        """Tasks for the batches that the client forms, with the finished ones in their places."""
        batcher, number, handed = self._batcher(), 0, list[list[np.ndarray]]()

        def hand(made: Iterable[Batches]) -> None:
            nonlocal number
            for each in made:
                handed.append(_arrays(self._hand(each, self._epoch, number)))
                number += len(each.bounds) - 1

        def flushed() -> list[Task]:
            tasks, handed[:] = [Task(_finish, (list(handed),))] if handed else [], []
            return tasks

        fed: Iterator[Fed] = (
            (self.feed._layout.rows(_tensors(each)) if isinstance(each, list) else each, {})
            for own in results
            for each in own
        )
        for rows, _ in through(self.feed._joiners, fed, self._epoch):
            if isinstance(rows, _Finished):
                assert not batcher.waiting
                yield from flushed()
                yield rows.summary
                number += rows.batches
            elif rows:
                hand(batcher.add(rows))
                if sum(each.nbytes for own in handed for each in own) >= task_bytes:
                    yield from flushed()
        hand(batcher.end_epoch())
        yield from flushed()

    def over(
        self, cut: Cut, make: Callable[[], "Batching"], most_rows: int = USUAL_ROWS, reads_here: bool = False
    ) -> Iterator[Any]:
        """On the client: the summaries of all the batches, in order. `make` gives a worker its own Batching."""
        program, feed = self._program, self.feed
        # A step that must compare all the records refuses this memory.
        program.trace(
            lambda batch: program.records(batch, seeds.fixed(), memory=Memory(is_divided=True)).batch
        )
        workers = cut.workers(make)
        size = replace(self.size, unit=1, most_rows=min(self.size.most_rows or most_rows, most_rows))
        if feed._stage.draws_by_group:
            parts = cut.sent(feed.blocks(self._epoch))
        elif reads_here:
            parts = cut.sent(recut(self.stream.blocks(self._epoch), size))
        else:
            parts = cut.parts(self.stream, size, counted=feed.is_by_position and not self._cuts_anywhere)
        return workers.map(self._relayed(workers.map(self._tasks(parts)), cut.part_bytes))
