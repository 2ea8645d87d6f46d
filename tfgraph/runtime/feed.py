"""The record stage of a dataset: read, shuffle, parse and run the row-wise steps, a block at a time."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from tfgraph.errors import SchemaError
from tfgraph.graph.traced import plain
from tfgraph.limits import Limits
from tfgraph.lower import tally
from tfgraph.lower.batch import Batch
from tfgraph.lower.checks import checked, largest
from tfgraph.lower.parse import parse
from tfgraph.lower.stages import run_records
from tfgraph.plan.program import Program
from tfgraph.runtime import seeds, service
from tfgraph.runtime.attempt import Raw, Work, attempt, last_block, recover
from tfgraph.runtime.options import Options
from tfgraph.runtime.rescue import Rescue
from tfgraph.runtime.shuffle import shuffle_blocks, shuffled
from tfgraph.runtime.stream import Stream, cores
from tfgraph.sources.blocks import Share, read_blocks, share_of
from tfgraph.sources.reader import Reader


@dataclass(frozen=True)
class Feed:
    """Gives streams of Blocks of about `rows` records, on which the host tasks before `stop` have run."""

    program: Program
    stop: int
    rows: int
    options: Options
    # A cache stores no histogram's numbers, and cannot leave cuts and decoding to padding.
    for_cache: bool = False

    def work(self, limits: Limits | None) -> Work:
        """With a reader's `limits`, for blocks whose errors Python will explain."""

        def run(records: Any, seed: Any) -> tuple[Batch, tuple[Any, ...]]:
            if limits is not None:
                longest = largest(tf.cast(tf.strings.length(records), tf.int64))
                message = "it has ", longest, f" bytes, {limits.exceeded('record_bytes')}"
                records = checked(records, longest <= limits.record_bytes, *message)
            done = run_records(
                self.program, parse(self.program, records, worded=limits is None), seed, 0, self.stop
            )
            if self.for_cache:
                return done.batch.each(done.batch.rows, lambda column: column.solid()), ()
            return done.batch, tally.count_early(self.program, done.counted)

        return Work(run)

    def from_dataset(self, records: tf.data.Dataset) -> Stream:
        spec, options = records.element_spec, self.options
        if not isinstance(spec, tf.TensorSpec) or spec.dtype != tf.string or spec.shape.rank not in (0, None):
            raise SchemaError(
                f"dataset takes single serialized records, but this dataset has {spec!r}. "
                "For batches or dicts, use dataset.map(prep) or dataset.apply(prep.on(device))."
            )
        if options.num_shards > 1:
            records = records.shard(options.num_shards, options.shard_index)

        def blocks(seed: Any) -> tf.data.Dataset:
            numbered = records.batch(self.rows).map(plain(_without_origins))
            return (
                shuffle_blocks(numbered, options.shuffle, self.rows, seed, 2**20)
                if options.shuffle
                else numbered
            )

        work = self.work(None)

        def parsed(raws: Stream) -> Stream:
            return raws.map(lambda raw: work(raw, tf.equal(tf.size(raw.records), 0)), parallel=1)

        if options.service is None:
            return parsed(self._epochs(blocks))
        return self._repeated(service.distribute(parsed(_seeded(blocks(None), None)), work, options.service))

    def from_files(self, reader: Reader) -> Stream:
        options = self.options
        share = share_of(reader, options.num_shards, options.shard_index)
        files = np.array(share.files, np.int64)
        work = self.work(reader.limits)
        rescue = Rescue(reader, share, self.program, work.traced)
        if options.service is None:

            def blocks(seed: Any) -> tf.data.Dataset:
                order = seeds.permutation(len(files), seeds.derive(seed, seeds.FILES))
                return self._read(reader, share, tf.gather(files, order) if options.shuffle else files, seed)

            return recover(attempt(self._epochs(blocks), work), work, rescue)
        if reader.has_tar:
            raise SchemaError(
                "Service workers cannot read tar shards. Write them as TFRecords with `tfgraph convert`."
            )
        # The dispatcher deals out the files. Shuffling them in the graph would send them all to one worker.
        order = np.random.default_rng().permutation(files) if options.shuffle else files
        attempted = attempt(_seeded(self._read(reader, share, order, None), None), work)
        return self._repeated(recover(service.distribute(attempted, work, options.service), work, rescue))

    def _read(self, reader: Reader, share: Share, order: Any, seed: Any) -> tf.data.Dataset:
        files = tf.data.Dataset.from_tensor_slices(order)
        # One thread reads as fast as three parse. A service worker must not take files ahead of its need.
        threads = max(cores() // 3, 1) if self.options.service is None else 0
        blocks = read_blocks(reader, share, files, self.rows, threads)
        if reader.has_large_records:
            # tf.data moves single records without a copy. Doing so here saves two copies in refilling batches.
            singles = blocks.unbatch()
            return (shuffled(singles, self.options.shuffle, seed) if self.options.shuffle else singles).batch(
                self.rows
            )
        if not self.options.shuffle:
            return blocks
        file_bytes = np.median([shard.size for shard in reader.shards]) / share.stride
        return shuffle_blocks(
            blocks, self.options.shuffle, self.rows, seed, file_bytes / reader.mean_record_bytes
        )

    def _epochs(self, blocks: Callable[[Any], tf.data.Dataset]) -> Stream:
        def epoch(seed: Any) -> Stream:
            end = Raw(tf.zeros([0], tf.string), tf.zeros([0], tf.int64), seed, tf.constant(True))
            return _seeded(blocks(seed), seed).ending_with(end)

        return epochs_of(self.options).flat_map(epoch)

    def _repeated(self, job: Stream) -> Stream:
        """Each epoch is one job of the service."""
        end = last_block(job.spec.batch, job.spec.tallies, seeds.fresh())
        return job.ending_with(end).apply(lambda epoch: epoch.repeat(self.options.epochs))


def epochs_of(options: Options) -> Stream:
    """A seed for each epoch."""
    # Shards that share a seed must not draw the same noise.
    seed = None if options.seed is None else options.seed * options.num_shards + options.shard_index
    return Stream.of(seeds.of_epochs(seed, options.epochs))


def _without_origins(records: Any) -> tuple[Any, Any]:
    return tf.ensure_shape(records, [None]), tf.zeros([tf.size(records)], tf.int64)


def _seeded(blocks: tf.data.Dataset, seed: Any) -> Stream:
    def raw(numbered: Any) -> Raw:
        number, (records, origins) = numbered
        return Raw(records, origins, seeds.derive(seed, seeds.BLOCKS, number), tf.constant(False))

    return Stream.of(blocks).numbered().map(raw)
