"""What every source offers to the rest of tfgraph, and what it is asked for."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import tensorflow as tf

from tfgraph.columns.batch import Batch
from tfgraph.columns.column import Column
from tfgraph.errors import SchemaError, quote_all, whole_number
from tfgraph.limits import Limits
from tfgraph.monitor.metrics import Tallies
from tfgraph.notices import warn
from tfgraph.schema import Feature, Schema
from tfgraph.sources import once
from tfgraph.sources.blocks import BlockSize
from tfgraph.sources.faults import Faults
from tfgraph.sources.files.data_file import DataFile
from tfgraph.sources.formats import Format
from tfgraph.sources.orders import InOrder, Order
from tfgraph.sources.showing import source_html
from tfgraph.sources.sides import Side, sides_of
from tfgraph.sources.times import units_of
from tfgraph.stream import Stream
from tfgraph.tensors import ConcreteFunction, Seed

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
    # If `stage` cannot fail, a source need not watch it.
    can_fail: bool = True
    # Moves a stream, and the traced function that it runs, to other machines. They then give one epoch.
    service: Callable[[Stream, ConcreteFunction], Stream] | None = None
    # On a service, each Block then has an origin. Otherwise the source itself checks that none is lost.
    tracks_origins: bool = False
    # Steps draw from the ids, so a record that comes again in one epoch must come with another.
    draws_from_ids: bool = False
    # `stage` may get a Dictionary in the place of a Column.
    takes_dictionaries: bool = False


class Placed(NamedTuple):
    """Records that are not yet read."""

    # Blocks whose batch has the one column PLACES.
    blocks: Stream
    # From some of those places to their columns and ids. Its errors name the file and the record.
    load: Callable[[tf.Tensor], tuple[Mapping[str, Column], tf.Tensor]]
    # What `load` reads with, so that a mixture can read the files of several sources as one.
    form: Format


def not_indexed(reason: str) -> SchemaError:
    return SchemaError(
        f"shuffle=True reads the records in any order, but {reason}. Add cache=True or cache=folder (--cache DIR), or "
        "shuffle in a buffer, as with shuffle=10_000."
    )


class Source(ABC):
    """Records and their schema. `read`, `mix` and `split` make one.

    `schema`, `files`, `skipped`, `head`, `count` and `split` are for users. The other members serve tfgraph
    itself, and may change.

    Args:
        schema: What each record holds.
        faults: The account of what could not be read.
        limits: Those that it reads within.
    """

    def __init__(self, schema: Schema, faults: Faults, limits: Limits) -> None:
        self._schema, self.faults, self.limits = schema, faults, limits
        # By key: why a column is known to be unreadable. That is an error only where the column is used.
        self.unreadable: Mapping[str, str] = {}
        # By key: the unit in which a split hashes a time. It stays when files or sources in a finer one are added.
        self.first_units: Mapping[str, str] = units_of(schema)
        # How many splits its records have been through. Each must draw anew.
        self.split_depth = 0

    @property
    def schema(self) -> Schema:
        """What each record holds."""
        return self._schema

    @property
    def files(self) -> list[str]:
        """The paths that it reads, in order."""
        return [data_file.name for data_file in self.data_files]

    @property
    def skipped(self) -> int:
        """The faults passed over so far. Each counts once, however many epochs meet it."""
        return len(self.faults.found)

    def head(self, n: int = 5) -> list[dict[str, object]]:
        """The first records, as dicts of Python values and lists. An absent value is None.

        A string feature comes as `str` if all these records hold text in it, and otherwise as `bytes`.

        Args:
            n: How many.
        """
        features = self.readable_features()
        blocks = self.in_order(features, most_rows=max(whole_number("head: n", n), 1))
        return once.with_text(list(islice(once.as_dicts(blocks, list(features)), n)))

    def _repr_html_(self) -> str:
        return source_html(self.files, self.schema, self.unreadable, self.with_own_faults().in_order)

    def count(self) -> int:
        """The number of records in an epoch. It reads the files, but checks no feature."""
        return once.counted(self.in_order({}))

    def split(
        self, fractions: Iterable[float], *, by: str | None = None, seed: int = 0
    ) -> tuple["Source", ...]:
        """Divides the records among disjoint sources, by a hash. So the sizes are only near the fractions.

        A side whose fraction is above 0 and that gets no record is an error when it is read. Its `count` is 0.

        Args:
            fractions: One for each source to give. They add up to 1.
            by: A feature with one value. Records that share it stay together, and keep their side when the data
                grows. By default, a record's position in its file decides.
            seed: Another one gives another division.
        """
        return tuple(
            map(self.on_side, sides_of(fractions, by, seed, self.split_depth, self.schema, self.first_units))
        )

    @abstractmethod
    def on_side(self, side: Side) -> "Source":
        """Only some of its records.

        Args:
            side: Which.
        """

    def readable_features(self) -> dict[str, Feature]:
        """For a look at all the data, which one bad column must not prevent. It warns of those left out."""
        if self.unreadable:
            warn(f"Leaving out {quote_all(self.unreadable)}. {next(iter(self.unreadable.values()))}")
        return {key: feature for key, feature in self.schema.items() if key not in self.unreadable}

    def is_empty(self) -> bool:
        """Whether it is known to have no record. It may read up to the first, and raises for no bad one."""
        return False

    def keys_beyond_sample(self) -> set[str]:
        """Those that the records hold, and that an inferred schema has missed. It may read all the files."""
        return set()

    def in_order(self, features: Mapping[str, Feature], most_rows: int | None = None) -> Stream:
        """One epoch's Blocks. Their columns are numbered in the order of the sorted keys.

        Args:
            features: Those to read.
            most_rows: The most in a block.
        """
        size = BlockSize(self.typical_record_bytes)
        return self.blocks(Request(features, self.schema, once.by_position, InOrder(), size, most_rows))

    @property
    def data_files(self) -> list[DataFile]:
        """The files that it reads, as they were when they were opened."""
        return []

    @property
    def file_numbers(self) -> int:
        """How many its records' ids use. Data in memory takes one."""
        return max(len(self.data_files), 1)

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
