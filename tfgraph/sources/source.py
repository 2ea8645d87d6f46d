"""What every source offers to the rest of tfgraph, and what it is asked for."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
import tensorflow as tf

from tfgraph.columns.batch import Batch
from tfgraph.columns.column import Column
from tfgraph.errors import SchemaError
from tfgraph.limits import Limits
from tfgraph.monitor.meters import Tallies
from tfgraph.schema import Feature, Schema
from tfgraph.sources.blocks import BlockSize, Epoch
from tfgraph.sources.faults import Faults
from tfgraph.stream import Stream
from tfgraph.tensors import ConcreteFunction, Seed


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


# Takes a block's columns by key, its record ids, its epoch's seed and its number in the epoch.
BlockStage = Callable[[Mapping[str, Column], tf.Tensor, Seed, tf.Tensor], tuple[Batch, Tallies]]


@dataclass(frozen=True)
class Request:
    features: Mapping[str, Feature]
    # The one that the features were planned against, which says which are feature lists.
    schema: Schema
    # The source runs it on each block, so that it can name or skip the records on which it fails.
    stage: BlockStage
    order: Order
    size: BlockSize
    # The most rows that `stage` may get at once.
    most_rows: int | None = None
    # With this, `stage` gets exactly so many records at a time, whatever was read at once.
    group_rows: int | None = None
    # Moves a stream, and the traced function that it runs, to other machines. They then give one epoch.
    service: Callable[[Stream, ConcreteFunction], Stream] | None = None


class Placed(NamedTuple):
    """Records that are not yet read."""

    # Blocks whose batch has the one column PLACES.
    blocks: Stream
    # From some of those places to their columns and ids. Its errors name the file and the record.
    load: Callable[[tf.Tensor], tuple[Mapping[str, Column], tf.Tensor]]


def not_indexed(reason: str) -> SchemaError:
    return SchemaError(
        f"shuffle=True reads the records in any order, but {reason}. Add cache=True or cache=folder, or "
        "shuffle in a buffer, as with shuffle=10_000."
    )


class Source(ABC):
    """Records and their schema. `read` makes one.

    `schema`, `files` and `skipped` are for users. The other members serve tfgraph itself, and may change.

    Args:
        schema: What each record holds.
        faults: The account of what could not be read.
        limits: Those that it reads within.
    """

    def __init__(self, schema: Schema, faults: Faults, limits: Limits) -> None:
        self._schema, self.faults, self.limits = schema, faults, limits

    @property
    def schema(self) -> Schema:
        """What each record holds."""
        return self._schema

    @property
    def files(self) -> list[str]:
        """The paths that it reads, in order."""
        return []

    @property
    def skipped(self) -> int:
        """The faults passed over so far. Each counts once, however many epochs meet it."""
        return len(self.faults.found)

    @property
    @abstractmethod
    def typical_record_bytes(self) -> float:
        """A guess for sizing reads, from the data alone."""

    @property
    def can_checkpoint(self) -> bool:
        """Whether `tf.train.Checkpoint` can hold a place in its blocks."""
        return True

    @abstractmethod
    def blocks(self, request: Request) -> Stream:
        """Gives Blocks that are bounded in bytes.

        Args:
            request: The columns to give, their order, and the stage to run on them.
        """

    def places(self, request: Request) -> Placed | None:
        """The same records for a caller that loads each batch itself, where that is faster than `blocks`.

        Args:
            request: As for `blocks`. Its stage is the caller's to run, and must not fail.
        """
        return None

    @abstractmethod
    def indexed_count(self, num_shards: int, shard_index: int) -> int:
        """Makes the index that an order needs to permute the records, and counts them. Or it refuses.

        Args:
            num_shards: Into how many parts the records are divided.
            shard_index: Which of those to index.
        """

    @abstractmethod
    def describe(self, record_id: int) -> str:
        """Where a record is, for a message.

        Args:
            record_id: As `blocks` gave it to the stage.
        """

    @abstractmethod
    def fingerprint(self) -> str:
        """Text that changes whenever the records do, for the key of a cache."""

    @abstractmethod
    def with_own_faults(self) -> "Source":
        """The same records, with an empty account of faults."""
