"""Finds where a dataset's time goes, by running it up to each stage in turn."""

import itertools
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import accumulate

import tensorflow as tf

from tfgraph.columns.column import Column
from tfgraph.dataset.assembly import Assembly
from tfgraph.dataset.delivery import Delivery
from tfgraph.dataset.device import GpuDataset
from tfgraph.dataset.feed import Feed
from tfgraph.dataset.options import Options
from tfgraph.order.order import ONLY_EPOCH, Epoch
from tfgraph.sources.blocks import Block, BlockSize, recut
from tfgraph.sources.running import Runner
from tfgraph.sources.source import Source

_SECONDS = 0.2


class _Clock:
    """Counts the records that have been read, since steps may drop or pack them."""

    records = 0

    def count(self, block: Block) -> None:
        self.records += len(block)

    def seconds_a_record(self, endless: Iterable[object]) -> float:
        elements, found = iter(endless), 0.0
        next(elements)
        # The first window only empties the buffers. Each ends as a block is read.
        for seconds in (_SECONDS / 2, _SECONDS):
            before, start = self.records, time.perf_counter()
            while time.perf_counter() - start < seconds:
                next(elements)
            late = self.records
            while self.records == late:
                next(elements)
            found = (time.perf_counter() - start) / (self.records - before)
        return found


def _before_the_steps(feed: Feed, parsed: bool) -> Iterator[object]:
    """A graph leaves out the ops whose results nothing uses."""

    def sizes(columns: Mapping[str, Column], ids: tf.Tensor, *_: tf.Tensor) -> list[tf.Tensor]:
        return [tf.size(each) for each in tf.nest.flatten([ids, columns if parsed else {}])]

    assert feed.stream is not None
    runner = Runner(feed.stream.decoder, sizes, feed.account)
    for number in itertools.count():
        epoch = Epoch.of(ONLY_EPOCH.seed, number)
        yield from runner.over(recut(feed.blocks(epoch), BlockSize(feed.size.record_bytes)), epoch)


def seconds_by_stage(delivery: Delivery, source: Source, options: Options) -> dict[str, float]:
    """What each stage adds to the time for a record. The copy is there only if the batches go to a GPU."""
    assembly, clock = (
        Assembly(delivery, source, replace(options, epochs=None, start_batch=0, monitor=None)),
        _Clock(),
    )
    assembly.feed.on_read, whole = clock.count, assembly.build()
    runs: dict[str, Iterable[object]] = {
        "reading": _before_the_steps(assembly.feed, parsed=False),
        "parsing": _before_the_steps(assembly.feed, parsed=True),
        "the steps": whole,
    }
    if isinstance(whole, GpuDataset):
        runs |= {"the steps": whole.compact, "the copy": whole}
    # Noise can make a longer pipeline seem the quicker.
    names = list(runs)
    totals = [0.0, *accumulate((clock.seconds_a_record(runs.pop(name)) for name in names), max)]
    return {name: totals[number + 1] - totals[number] for number, name in enumerate(names)}
