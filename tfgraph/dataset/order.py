"""The order of a dataset: a function of its arguments, the epoch and the records' positions."""

import numpy as np
import tensorflow as tf

from tfgraph import seeds
from tfgraph.dataset.options import Options
from tfgraph.dataset.passes import Passes
from tfgraph.dataset.shuffle import Shuffle
from tfgraph.seeds import Seeds, Use
from tfgraph.sources.blocks import BlockSize, Epoch
from tfgraph.stream import Stream
from tfgraph.tensors import Seed, Size


class Order:
    """`draws` says whether the steps need seeds, as a shuffle does."""

    def __init__(self, options: Options, draws: bool = False) -> None:
        self.num_shards, self.shard_index = options.num_shards, options.shard_index
        self._shuffle = Shuffle(options.shuffle) if options.shuffle else None
        self.turn = self._shuffle.turn if self._shuffle else None
        varies = draws or bool(options.shuffle)
        self._seed = seeds.fresh() if varies and options.seed is None else seeds.of_number(options.seed or 0)
        self.passes = Passes(options, varies)

    def epochs(self) -> Stream:
        return Stream.of(self.passes.epochs()).map(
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

    def shuffled(self, blocks: tf.data.Dataset, size: BlockSize, seed: Seed | None) -> tf.data.Dataset:
        assert self._shuffle is not None
        return self._shuffle(blocks, size, None if seed is None else self.derive(seed, Use.BUFFER))
