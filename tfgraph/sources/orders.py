"""What a source knows of the order in which its records are wanted."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import tensorflow as tf

from tfgraph import seeds
from tfgraph.sources.blocks import BlockSize, Epoch
from tfgraph.stream import Stream
from tfgraph.tensors import Seed


class Order(Protocol):
    """Which records come when. It sees their positions only, so a source may hand them over in any form."""

    @property
    def num_shards(self) -> int: ...

    @property
    def shard_index(self) -> int: ...

    @property
    def turn(self) -> int | None:
        """If it shuffles, `shuffled` needs blocks of exactly this many records, but for each file's last."""

    @property
    def buffer(self) -> int:
        """The size of that shuffle, for a source that does it in its own way."""

    @property
    def permutes(self) -> bool:
        """Whether it wants all the records in the order of `permuted`, which takes an index."""

    def epochs(self) -> Stream:
        """Gives Epochs."""

    def beginning(self, epoch: Epoch) -> tuple[tf.Tensor, tf.Tensor]:
        """For `permuted`: the epoch's key, and the position at which to start."""

    def permuted(self, key: int, total: int, start: int, rows: int) -> np.ndarray:
        """Which of `total` records come at the positions from `start` on: about `rows`, or none at the end."""

    def files(self, numbers: np.ndarray, seed: Seed | None) -> tf.Tensor:
        """An epoch's files, in the order to open them. A service worker is told no `seed`."""

    def joined(self, turns: Sequence[np.ndarray]) -> np.ndarray:
        """The places of several turns, as one block that `shuffled` takes for those."""

    def shuffled(self, blocks: tf.data.Dataset, size: BlockSize, seed: Seed | None) -> tf.data.Dataset:
        """Takes and gives blocks of records and ids."""


@dataclass(frozen=True)
class InOrder:
    """One epoch with no shuffle, for whatever looks at the data and does not train on it."""

    num_shards: int = 1
    shard_index: int = 0

    turn, buffer, permutes = None, 0, False

    def epochs(self) -> Stream:
        return Stream.of(tf.data.Dataset.range(1)).map_inline(
            lambda number: Epoch(number, seeds.fixed().epoch)
        )

    def beginning(self, epoch: Epoch) -> tuple[tf.Tensor, tf.Tensor]:
        return tf.zeros_like(epoch.number), tf.zeros_like(epoch.number)

    def permuted(self, key: int, total: int, start: int, rows: int) -> np.ndarray:
        return np.arange(start, min(start + rows, total))

    def files(self, numbers: np.ndarray, seed: Seed | None) -> tf.Tensor:
        return tf.constant(numbers)

    def joined(self, turns: Sequence[np.ndarray]) -> np.ndarray:
        return np.concatenate(turns)

    def shuffled(self, blocks: tf.data.Dataset, size: BlockSize, seed: Seed | None) -> tf.data.Dataset:
        return blocks


class Derived:
    """The same as `outer`. A source that is made of others changes a part of it, and hands it on to those."""

    def __init__(self, outer: Order) -> None:
        self.outer = outer
        self.num_shards, self.shard_index = outer.num_shards, outer.shard_index
        self.turn, self.buffer, self.permutes = outer.turn, outer.buffer, outer.permutes

    def epochs(self) -> Stream:
        return self.outer.epochs()

    def beginning(self, epoch: Epoch) -> tuple[tf.Tensor, tf.Tensor]:
        return self.outer.beginning(epoch)

    def permuted(self, key: int, total: int, start: int, rows: int) -> np.ndarray:
        return self.outer.permuted(key, total, start, rows)

    def files(self, numbers: np.ndarray, seed: Seed | None) -> tf.Tensor:
        return self.outer.files(numbers, seed)

    def joined(self, turns: Sequence[np.ndarray]) -> np.ndarray:
        return self.outer.joined(turns)

    def shuffled(self, blocks: tf.data.Dataset, size: BlockSize, seed: Seed | None) -> tf.data.Dataset:
        return self.outer.shuffled(blocks, size, seed)
