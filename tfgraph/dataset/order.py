"""The order of a dataset: a function of its arguments, the epoch and the records' positions."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from tfgraph import permutation, seeds
from tfgraph.dataset.extent import Extent, Start
from tfgraph.dataset.options import Options
from tfgraph.dataset.passes import Passes
from tfgraph.dataset.shuffle import Shuffle
from tfgraph.seeds import Seeds, Use
from tfgraph.sources.blocks import BlockSize, Epoch
from tfgraph.stream import Stream
from tfgraph.tensors import Seed, Size

# A window of four buffers mixes a cache as well as one shuffle buffer. It shapes the order, so it must stay.
_BUFFERS_IN_A_WINDOW = 4


class Order:
    """`draws` says whether the steps need seeds, as a shuffle does. With an `extent`, `start_batch` seeks.

    `permuted` gives whole groups of `group_rows`.
    """

    def __init__(
        self, options: Options, draws: bool = False, extent: Extent | None = None, group_rows: int = 1
    ) -> None:
        self.num_shards, self.shard_index = options.num_shards, options.shard_index
        self.permutes, self._group_rows = options.shuffle is True, group_rows
        self._shuffle = Shuffle(options.shuffle) if options.shuffle and not self.permutes else None
        self.turn = self._shuffle.turn if self._shuffle else None
        self.buffer = self._shuffle.buffer if self._shuffle else 0
        varies = draws or bool(options.shuffle)
        self._seed = seeds.fresh() if varies and options.seed is None else seeds.of_number(options.seed or 0)
        self._start = extent.start if extent else Start()
        self.passes = Passes(options, varies, self._start)

    def epochs(self) -> Stream:
        return Stream.of(self.passes.epochs()).map_inline(
            lambda number: Epoch(number, seeds.derive(self._seed, Use.EPOCH, number))
        )

    def derive(self, epoch_seed: Seed, use: Use, number: Size = 0) -> Seed:
        """Shards that share a seed must not draw the same noise."""
        return seeds.derive(epoch_seed, use, self.shard_index, number)

    def seeds_for(self, epoch_seed: Seed, use: Use, number: tf.Tensor) -> Seeds:
        """For the group or the batch with that `number` in its epoch."""
        return Seeds(epoch_seed, self.derive(epoch_seed, use, number))

    def files(self, numbers: np.ndarray, seed: Seed | None) -> tf.Tensor:
        if self._shuffle is None:
            return tf.constant(numbers)
        if seed is None:
            # A dispatcher deals out the files. Shuffling them in the graph would send them all to one worker.
            return tf.constant(np.random.default_rng().permutation(numbers))
        return tf.gather(numbers, seeds.permutation(self.derive(seed, Use.FILES), len(numbers)))

    def beginning(self, epoch: Epoch) -> tuple[tf.Tensor, tf.Tensor]:
        high, low = tf.unstack(self.derive(epoch.seed, Use.PERMUTATION), 2)
        return high * 2**30 + low, tf.cast(
            tf.equal(epoch.number, self._start.epoch), tf.int64
        ) * self._start.position

    def permuted(self, key: int, total: int, start: int, rows: int) -> np.ndarray:
        """Without `permutes` it is for a cache, whose rows then come in order, or mixed within whole windows."""
        if self._shuffle is None:
            positions = np.arange(
                start, min(start + max(rows // self._group_rows, 1) * self._group_rows, total)
            )
            return (
                permutation.permuted(key, total, positions) if self.permutes and len(positions) else positions
            )
        window = -(-_BUFFERS_IN_A_WINDOW * self._shuffle.buffer // self._group_rows) * self._group_rows
        stop = min(max((start + rows) // window, start // window + 1) * window, total)
        return permutation.windowed(key, total, window, start, stop) if start < stop else np.arange(0)

    def joined(self, turns: Sequence[np.ndarray]) -> np.ndarray:
        return np.concatenate(
            [self._shuffle.in_whole_groups(each) for each in turns] if self._shuffle else turns
        )

    def shuffled(self, blocks: tf.data.Dataset, size: BlockSize, seed: Seed | None) -> tf.data.Dataset:
        assert self._shuffle is not None
        return self._shuffle(blocks, size, None if seed is None else self.derive(seed, Use.BUFFER))
