"""Finds where a dataset's time goes, by running it up to each stage in turn."""

import time
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from itertools import accumulate

import tensorflow as tf

from tfgraph.columns.batch import Batch
from tfgraph.compiler.stages import Outcome, Stage
from tfgraph.dataset import batching
from tfgraph.dataset.assembly import Assembly
from tfgraph.dataset.delivery import Delivery
from tfgraph.dataset.device import GpuDataset
from tfgraph.dataset.feed import RunStage
from tfgraph.dataset.options import Options
from tfgraph.seeds import Seeds
from tfgraph.sources.source import Source
from tfgraph.stream import tuned

_SECONDS = 0.2


class _Clock:
    """Counts the records that have been read, since steps may drop or pack them."""

    def __init__(self) -> None:
        with tf.device("CPU:0"):
            self._records = tf.Variable(0, dtype=tf.int64)

    def counting(self, run: RunStage, stage: Stage, batch: Batch, seeds: Seeds | None) -> Outcome:
        self._records.assign_add(batch.rows, use_locking=True)
        return run(stage, batch, seeds)

    def seconds_a_record(self, endless: Iterable[object]) -> float:
        elements, found = iter(endless), 0.0
        next(elements)
        # The first window only empties the buffers.
        for seconds in (_SECONDS / 2, _SECONDS):
            before, start = int(self._records), time.perf_counter()
            while time.perf_counter() - start < seconds or int(self._records) == before:
                next(elements)
            found = (time.perf_counter() - start) / (int(self._records) - before)
        return found


def _before_the_steps(assembly: Assembly, clock: _Clock, parsed: bool) -> tf.data.Dataset:
    """A graph leaves out the ops whose results nothing uses."""

    def run(stage: Stage, batch: Batch, _: Seeds | None) -> Outcome:
        sizes = [tf.size(each, tf.int64) for each in tf.nest.flatten(batch.columns) if parsed]
        return Outcome(Batch(tf.minimum(batch.rows, tf.add_n([batch.rows, *sizes])), {}), {}, None)

    blocks, load = assembly.feed.before_joining(partial(clock.counting, run))
    if load is None:
        return tuned(blocks.finish(lambda block: block.batch.rows))
    lots = batching.by_count(blocks, assembly.tuning.sizes[0])
    pieces = lots.pieces(lambda lot: (lot.bounds[:-1], lot.bounds[1:]))
    rows = pieces.finish(
        lambda each: load(each[0].block.batch.between(*each[1:])).rows, assembly.tuning.batches_ahead
    )
    return tuned(rows.batch(4))


def seconds_by_stage(delivery: Delivery, source: Source, options: Options) -> dict[str, float]:
    """What each stage adds to the time for a record. The copy is there only if the batches go to a GPU."""
    endless = replace(options, epochs=None, start_batch=0, monitor=None)
    assembly, clock = Assembly(delivery, source, endless), _Clock()
    datasets = {
        "reading": _before_the_steps(assembly, clock, parsed=False),
        "parsing": _before_the_steps(assembly, clock, parsed=True),
        "the steps": assembly.build(partial(clock.counting, assembly.feed.run_stage)),
    }
    if isinstance(whole := datasets["the steps"], GpuDataset):
        datasets |= {"the steps": whole.compact, "the copy": whole}
    # Noise can make a longer pipeline seem the quicker.
    totals = [0.0, *accumulate(map(clock.seconds_a_record, datasets.values()), max)]
    return {name: totals[number + 1] - totals[number] for number, name in enumerate(datasets)}
