"""Interleaves the blocks of several sources, record by record.

A scan holds the latest block of each source, and a Schedule says which of those records come next. It also says
which source must be read next. tf.data has no way back from a scan to the choice before it, so that wish goes
through Python. It is only advice: a block from any source at any time gives the same result.
"""

import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfgraph import private_tf, seeds
from tfgraph.columns.batch import Batch
from tfgraph.columns.column import size_of
from tfgraph.columns.gather import gathered
from tfgraph.graph.traced import no_autograph
from tfgraph.native.library import has_native_ops
from tfgraph.seeds import Use
from tfgraph.sources.blocks import Block, Epoch
from tfgraph.sources.mixing.schedule import Progress, Schedule
from tfgraph.sources.orders import Derived, Order
from tfgraph.stream import Stream, either, loosened

_ENDLESS = 2**62

_Shapes = Sequence[Sequence[int | None]]


class _Cycles(Derived):
    """To a source, each of its passes within one of the mixture's epochs is an epoch."""

    def __init__(
        self, outer: Order, epoch: Epoch, source: int, cycles: tuple[tf.Tensor, int], position: tf.Tensor
    ):
        super().__init__(outer)
        self._epoch, self._source, self._cycles, self._position = epoch, source, cycles, position

    def epochs(self) -> Stream:
        return Stream.of(tf.data.Dataset.range(*self._cycles)).map_inline(
            lambda cycle: Epoch(cycle, seeds.derive(self._epoch.seed, Use.CYCLE, self._source, cycle))
        )

    def beginning(self, epoch: Epoch) -> tuple[tf.Tensor, tf.Tensor]:
        is_first = tf.cast(tf.equal(epoch.number, self._cycles[0]), tf.int64)
        return self.outer.beginning(epoch)[0], is_first * self._position


class _Arrival(NamedTuple):
    source: tf.Tensor
    batch: Batch
    ends_cycle: tf.Tensor


class _Held(NamedTuple):
    """A source's records. They are two batches, since joining them would copy a whole block."""

    earlier: Batch
    latest: Batch

    def ranges(self, start: tf.Tensor, stop: tf.Tensor) -> list[tuple[tf.Tensor, tf.Tensor]]:
        """Those rows of both, as rows of each."""
        bounds, count = (start, stop), self.earlier.rows
        return [
            tuple(tf.minimum(each, count) for each in bounds),
            tuple(tf.maximum(each - count, 0) for each in bounds),
        ]

    def refilled(self, used: tf.Tensor, new: Batch) -> "_Held":
        first, second = self.ranges(used, self.earlier.rows + self.latest.rows)
        return _Held(self.earlier.between(*first).followed_by(self.latest.between(*second)), new)


class _State(NamedTuple):
    progress: tf.Tensor
    held: tuple[_Held, ...]
    used: tf.Tensor  # How many of each source's held rows have been given.
    is_in_epoch: tf.Tensor


class _Taken(NamedTuple):
    held: tuple[_Held, ...]
    starts: tf.Tensor
    stops: tf.Tensor
    picks: tf.Tensor
    epoch: Epoch
    last: tf.Tensor
    is_wanted: tf.Tensor
    is_in_epoch: tf.Tensor

    def merged(self) -> Batch:
        parts = [batch for each in self.held for batch in each]
        ranges = [
            own for n, each in enumerate(self.held) for own in each.ranges(self.starts[n], self.stops[n])
        ]
        starts, stops = tf.unstack(tf.stack(list(map(tf.stack, ranges))), axis=1)
        columns = {
            key: gathered(
                [each.columns[key].solid() for each in parts], starts, stops, self.picks, has_native_ops()
            )
            for key in parts[0].columns
        }
        return replace(parts[0], rows=size_of(self.picks), columns=columns)


@dataclass(frozen=True)
class Interleave:
    schedule: Schedule
    # The size of each source, if an epoch may begin at a position other than 0.
    sizes: Sequence[int]
    # A block has a multiple of `unit` rows, unless it is an epoch's final one, and `most` at most.
    unit: int
    most: int
    # Told of a source that should start over, but has no records.
    on_empty: Callable[[int], None]
    # By a number that each running epoch draws: the source that it wants next.
    _wanted: dict[int, int] = field(default_factory=dict)

    def __call__(
        self,
        order: Order,
        read: Callable[[int, Order], Stream],
        finish: Callable[[Block], Block] = lambda each: each,
    ) -> Stream:
        """Gives what `finish` makes of each Block. `read` gives the Blocks of one source, all with the same columns."""
        taken = order.epochs().flat_map(lambda epoch: self._epoch(order, epoch, read))
        return taken.map(lambda each: finish(Block(each.merged(), {}, each.epoch, each.last)), parallel=1)

    @property
    def _count(self) -> int:
        return len(self.schedule.weights)

    def _epoch(self, order: Order, epoch: Epoch, read: Callable[[int, Order], Stream]) -> Stream:
        key, position = order.beginning(epoch)
        shapes: _Shapes = [], [len(Progress._fields), self._count], [self._count], [self._count]
        token, progress, cycles, positions = _in_python(self._begin, [key, position], shapes)
        stop = _ENDLESS if self.schedule.repeats else 1
        streams = [
            _arrivals(read(n, _Cycles(order, epoch, n, (cycles[n], stop), positions[n])), n)
            for n in range(self._count)
        ]
        nothing = tf.nest.map_structure(loosened, streams[0].spec.batch.emptied())
        idle = _Arrival(tf.constant(self._count, tf.int64), nothing, tf.constant(False))
        datasets = [
            *(each.dataset for each in streams),
            tf.data.Dataset.from_tensors(tuple(tf.nest.flatten(idle))).repeat(),
        ]
        choices = private_tf.map_inline(
            tf.data.Dataset.range(_ENDLESS),
            no_autograph(lambda number: _in_python(self._choice, [token, number], [[]])[0]),
        )
        chosen = tf.data.Dataset.choose_from_datasets(datasets, choices, stop_on_empty_dataset=False)
        held = (_Held(nothing, nothing),) * self._count
        start = _State(progress, held, tf.zeros([self._count], tf.int64), tf.constant(True))
        taken = Stream(chosen, streams[0].spec).scan(start, partial(self._step, token, epoch))
        # Functions that only hand on an argument are not run.
        return taken.take_while(lambda each: each.is_in_epoch).filter(lambda each: each.is_wanted)

    def _begin(self, key: np.int64, position: np.int64) -> list[np.ndarray]:
        progress = self.schedule.begin(int(position), self.sizes)
        cycles = progress.before_cycle // np.maximum(progress.whole, 1)
        return [
            np.array(secrets.randbits(62)),
            np.array(progress),
            cycles,
            progress.given - progress.before_cycle,
        ]

    def _choice(self, token: np.int64, _: np.int64) -> list[np.ndarray]:
        return [np.array(self._wanted.pop(int(token), self._count))]

    def _turn(
        self, token: np.int64, state: np.ndarray, source: np.int64, rows: np.int64, ends_cycle: np.bool_
    ) -> list[np.ndarray]:
        progress = Progress(*state)
        if source < self._count:
            progress = self.schedule.arrived(progress, int(source), int(rows), bool(ends_cycle))
            if self.schedule.repeats and ends_cycle and not progress.received[source]:
                self.on_empty(int(source))
        turn = self.schedule.turn(progress, self.unit, self.most)
        if turn.wanted is not None:
            self._wanted[int(token)] = turn.wanted
        progress = progress._replace(given=progress.given + turn.counts)
        return [np.array(progress), turn.counts, turn.offered, turn.picks, np.array(int(turn.ends_epoch))]

    def _step(
        self, token: tf.Tensor, epoch: Epoch, state: _State, arrival: _Arrival
    ) -> tuple[_State, _Taken]:
        is_refilled = tf.equal(tf.range(self._count, dtype=tf.int64), arrival.source) & (
            arrival.batch.rows > 0
        )
        held = tuple(
            either(
                is_refilled[n], partial(each.refilled, state.used[n], arrival.batch), partial(_Held, *each)
            )
            for n, each in enumerate(state.held)
        )
        given = [token, state.progress, arrival.source, arrival.batch.rows, arrival.ends_cycle]
        shapes: _Shapes = [len(Progress._fields), self._count], [self._count], [self._count], [None], []
        progress, counts, offered, picks, last = _in_python(self._turn, given, shapes)
        starts = tf.where(is_refilled, tf.zeros_like(state.used), state.used)
        is_wanted = (last > 0) | (tf.size(picks) > 0)
        taken = _Taken(held, starts, starts + offered, picks, epoch, last > 0, is_wanted, state.is_in_epoch)
        return _State(progress, held, starts + counts, tf.equal(last, 0)), taken


def _in_python(
    call: Callable[..., list[np.ndarray]], given: list[tf.Tensor], shapes: _Shapes
) -> list[tf.Tensor]:
    found = tf.numpy_function(call, given, [tf.int64] * len(shapes), stateful=False)
    return list(map(tf.ensure_shape, found, shapes))


def _arrivals(blocks: Stream, source: int) -> Stream:
    return blocks.map_inline(lambda block: _Arrival(tf.constant(source, tf.int64), block.batch, block.last))
