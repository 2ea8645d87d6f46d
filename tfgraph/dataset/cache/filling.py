"""Stores records as the first steps leave them."""

import atexit
import hashlib
import logging
import os
import uuid
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial

import numpy as np
import tensorflow as tf

from tfgraph import storage
from tfgraph.columns.batch import Batch
from tfgraph.compiler.memory import Memory
from tfgraph.compiler.program import Program
from tfgraph.compiler.stages import Stage
from tfgraph.dataset.cache import file_format
from tfgraph.dataset.cache.arrays import fixed_widths, to_arrays
from tfgraph.dataset.cache.container import Array, Manifest, Part
from tfgraph.dataset.cache.key import steps_key
from tfgraph.dataset.computed import Layout
from tfgraph.dataset.joining import Fed, as_fed, joiners_for, split_at_join, through
from tfgraph.dataset.options import Options
from tfgraph.dataset.tuning import most_rows_for
from tfgraph.errors import DataError, quote
from tfgraph.exits import TemporaryFolder, in_this_process
from tfgraph.graph.calling import Function
from tfgraph.graph_errors import python_errors
from tfgraph.monitor.metrics import Tallies
from tfgraph.notices import warn
from tfgraph.order.order import ONLY_EPOCH
from tfgraph.sources.blocks import recut
from tfgraph.sources.running import Runner
from tfgraph.sources.source import Request, Source

_log = logging.getLogger("tfgraph")


@cache
def _temporary(process: int) -> TemporaryFolder:
    """A forked child has one of its own, since it may outlive its parent."""
    return TemporaryFolder("tfgraph-cache-")


def _stored(stage: Stage, batch: Batch, *_: tf.Tensor, memory: Memory | None = None) -> tuple[Batch, Tallies]:
    batch, tallies, _kept = stage(batch.unbundled(), None, memory=memory)
    return batch.solid().bundled(), tallies


class Cache:
    """Holds what `stage`, the first part of the program's, makes of one shard of the source."""

    def __init__(self, program: Program, stage: Stage, source: Source, options: Options) -> None:
        self._program, self._stage, self._source = program, stage, source
        self._order = replace(options.order, shuffle=0)
        self._fingerprint = source.fingerprint()
        traced, (self._spec, tallies) = program.trace(partial(_stored, stage))
        steps, lasts = steps_key(traced)
        # Nothing tells whether a user's own object still gives the same items.
        steps, lasts = (steps, lasts) if self._fingerprint else (uuid.uuid4().hex, False)
        shard = self._order.num_shards, self._order.shard_index
        data = program.plan.schema, program.features, self._fingerprint, source.faults.skipping, source.limits
        key = hashlib.sha256(
            repr((file_format.FORMAT_VERSION, steps, sorted(tallies), shard, data)).encode()
        ).hexdigest()[:32]
        given = None if isinstance(options.cache, bool) else storage.located(options.cache or ".")
        name, is_in_store = f"{key}.tfgraph-cache", bool(given and storage.store_of(given))
        self._folder = given if given and not is_in_store else _temporary(os.getpid()).path
        self.path = storage.join(storage.resolve(self._folder), name)
        # Checking a cache reads all of it, and a shuffle would take a request for each row. So one in a store is
        # read from a local copy.
        self._stored = storage.join(given, name) if given and is_in_store and lasts else None
        if not lasts and not isinstance(options.cache, bool):
            warn(
                "The source or a step before Cache() runs your Python, or reads files or state that cannot be "
                "compared, so a later run could not tell whether it has changed. The cache serves this dataset "
                "only. To keep the result, store it with prep.write."
            )
            atexit.register(in_this_process(storage.remove, self.path))

    def open(self, progress: Callable[[int], None] | None = None) -> tuple[Manifest, file_format.Rows, Batch]:
        """Fills the cache first, if it is missing or damaged. The Batch has the form of what it holds."""
        found = file_format.read(self.path)
        is_stored = False
        if self._stored and storage.exists(self._stored):
            if found is None:
                storage.copy(self._stored, self.path)
                found = file_format.read(self.path)
            is_stored = found is not None
        if found is None:
            if storage.exists(self.path):
                _log.warning(
                    "The cache %s is damaged, and is being rebuilt.", quote(self._stored or self.path)
                )
            if self._stored:
                storage.check_writable(storage.split(self._stored)[0])
            self._fill(progress)
            found = file_format.read(self.path)
        if found is None:
            raise storage.unwritable(self._folder, OSError("the cache does not read back as it was written"))
        if self._stored and not is_stored:
            storage.copy(self.path, self._stored)
        for record_id, message in found[0].faults:
            self._source.faults.report(record_id, message)
        return *found, self._spec

    def _rows(self, source: Source) -> tuple[Iterator[Fed], Layout]:
        """One pass over the shard."""
        program, (first, joined), stored = (
            self._program,
            split_at_join(self._stage),
            partial(_stored, memory=Memory()),
        )
        size = source.block_size(program.features, most_rows=most_rows_for(first))
        stream = source.stream(
            Request(
                program.features,
                program.plan.schema,
                size,
                self._order,
                program.reads_ids,
                takes_dictionaries=True,
            )
        )
        runner = Runner(
            stream.decoder,
            lambda columns, ids, *_: stored(first, program.start(columns, ids)),
            source,
            program.reads_ids,
        )
        layout = Layout(runner.function.spec[0], natively=False)
        fed = map(
            partial(as_fed, runner.function, layout), runner.over(recut(stream.blocks(ONLY_EPOCH), size))
        )
        joiners = joiners_for(layout, joined, stored, 1, self._order.shard_index)
        return through(joiners, fed, ONLY_EPOCH), joiners[-1].layout if joiners else layout

    def _fill(self, progress: Callable[[int], None] | None) -> None:
        # Its faults must be those of this pass alone.
        source = self._source.with_own_faults()
        (fed, layout), metrics = self._rows(source), {each.tag: each for each in self._program.metrics}
        flatten, totals = Function(to_arrays, [layout.spec]), dict[str, np.ndarray]()

        def arrays() -> Iterator[Part]:
            with python_errors():
                for rows, tallies in fed:
                    for tag, counts in tallies.items():
                        totals[tag] = metrics[tag].combine(
                            np.vstack([totals[tag], counts]) if tag in totals else counts
                        )
                    if rows:
                        yield (
                            len(rows),
                            [_array(*each) for each in flatten.result(flatten(*rows.tensors()[0]))],
                        )
                        if progress:
                            progress(len(rows))
            if source.fingerprint() != self._fingerprint:
                raise DataError(
                    "The files changed while the cache was being filled. Run again when they are complete."
                )

        try:
            tf.io.gfile.makedirs(storage.split(self.path)[0])
            file_format.write(
                self.path,
                arrays(),
                [tf.uint8 if spec.dtype == tf.string else spec.dtype for spec, _ in flatten.spec],
                fixed_widths(layout.spec),
                lambda: (
                    sorted(source.faults.found.items()),
                    {tag: each.tolist() for tag, each in totals.items()},
                ),
            )
        except (tf.errors.OpError, OSError) as error:
            raise (
                storage.unstaged(error) if self._stored else storage.unwritable(self._folder, error)
            ) from None


def _array(values: tf.Tensor, bounds: tf.Tensor) -> Array:
    flat = np.frombuffer(values.numpy(), np.uint8) if values.dtype == tf.string else np.asarray(values)
    return Array(flat, np.asarray(bounds))
