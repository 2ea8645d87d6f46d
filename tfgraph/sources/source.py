"""What every source offers to the rest of tfgraph, and what it is asked for."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Self

import numpy as np
import tensorflow as tf

from tfgraph.columns.column import Column, size_of
from tfgraph.errors import DataError, SchemaError, quote_all, whole_number
from tfgraph.limits import Limits
from tfgraph.notices import warn
from tfgraph.order.order import ONLY_EPOCH, Epoch, Order
from tfgraph.order.splits import AnySubset, subsets_of
from tfgraph.schema import Feature, Filled, Schema, fixed_elements
from tfgraph.sources.blocks import Block, BlockSize, Positions, in_groups, picked, recut
from tfgraph.sources.class_names import ClassNames
from tfgraph.sources.decoder import Decoder
from tfgraph.sources.faults import Faults
from tfgraph.sources.files.data_file import DataFile
from tfgraph.sources.held_reader import Budget
from tfgraph.sources.reader import Range
from tfgraph.sources.running import BlockStage, Numbered, Runner
from tfgraph.sources.showing import source_html
from tfgraph.sources.values import as_list, with_text
from tfgraph.tensors import Nest
from tfgraph.times import units_of

if TYPE_CHECKING:
    from tfgraph.sources.file_source import FileSource


@dataclass(frozen=True)
class Request:
    features: Mapping[str, Feature]
    # The one that the features were planned against, which says which are feature lists.
    schema: Schema
    size: BlockSize
    order: Order = Order()  # noqa: RUF009
    # Steps draw from the ids, so a record that comes again in one epoch must come with another.
    draws: bool = False
    # The stage may get a Dictionary in the place of a Column.
    takes_dictionaries: bool = False
    # Within it, a permutation holds in memory the records of files that have no index.
    budget: Budget | None = None


class Stream(ABC):
    """The records that a Request asks for, in any epoch."""

    decoder: Decoder
    # The records in an epoch, if it has an index. An epoch can then start anywhere.
    count: int | None = None

    @abstractmethod
    def blocks(self, epoch: Epoch) -> Iterator[Block]:
        """Of any size. The faults that it meets are raised or skipped."""

    def at(self, epoch: Epoch, positions: Positions) -> Iterator[Block]:
        """Only the records at those positions, if none is skipped. With an index, it may leave the others unread."""
        return picked(self.blocks(epoch), epoch.start, positions)

    def groups(self, epoch: Epoch, rows: int) -> Iterator[Block]:
        """For a step that draws once for so many records."""
        return in_groups(self.blocks(epoch), rows)

    def within(self, file: int, some: Range | None) -> Iterator[Block]:
        """Its records in that range of one file, or in all of that. It is for a stream in the order of the files."""
        raise NotImplementedError

    @abstractmethod
    def contents(self) -> object:
        """Its `repr` is the same for a copy of the records, and tells others apart. A checkpoint holds that."""


def has_records(stream: Callable[[], Stream]) -> bool:
    """A fault counts as a record, so that the real pass gets to report it."""
    with suppress(DataError):
        return any(map(len, stream().blocks(ONLY_EPOCH)))
    return True


class Source(ABC):
    """Records and their schema. `read`, `mix`, `split` and `windows` make one.

    `schema`, `files`, `skipped`, `head`, `count`, `split` and `windows` are for users. The other members serve
    tfgraph itself, and may change.

    Args:
        schema: What each record holds.
        faults: The account of what could not be read.
        limits: Those that it reads within.
    """

    # Whether an epoch may hold some records more often than others, so that its contents vary with the order.
    repeats = False
    # Whether it has windows whose futures overlap, which a split must keep apart.
    has_futures = False

    def __init__(self, schema: Schema, faults: Faults, limits: Limits) -> None:
        self._schema, self.faults, self.limits = schema, faults, limits
        # By key: why a column is known to be unreadable. That is an error only where the column is used.
        self.unreadable: Mapping[str, str] = {}
        # Those of them whose only problem is a null inside a list.
        self.fillable: Set[str] = frozenset()
        self.class_names: ClassNames = {}
        # A split hashes these as float32, which their type may have been before the data grew.
        self.inferred_float64: Set[str] = frozenset()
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
        return [
            str(name) for each in self.data_files for part in each.parts or [[each.name]] for name in part
        ]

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
        features, most = self.readable_features(self.fillable), max(whole_number("head: n", n), 1)

        def filled(keys: Iterable[str], fill: int) -> dict[str, Feature]:
            fills = {key: b"%d" % fill if features[key].dtype == tf.string else fill for key in keys}
            return {key: Filled.of(features[key], each) for key, each in fills.items()}

        rows = list(islice(self.as_dicts(features | filled(self.fillable, 0), most), n))
        if self.fillable:
            # No tensor holds a null, so those inside lists show by taking whichever value fills them.
            for row, other in zip(
                rows, self.as_dicts(features | filled(self.fillable, 1), most), strict=False
            ):
                for key in self.fillable:
                    row[key] = tf.nest.map_structure(lambda a, b: a if a == b else None, row[key], other[key])
        return with_text(rows)

    def _repr_html_(self) -> str:
        return source_html(self.files, self.schema, self.unreadable, self.with_own_faults().as_dicts)

    def count(self) -> int:
        """The number of records in an epoch. It reads the files, but checks no feature."""
        return sum(map(len, self.stream(self.request({})).blocks(ONLY_EPOCH)))

    def split(
        self,
        fractions: Iterable[float] | None = None,
        *,
        by: str | None = None,
        seed: int = 0,
        stratify: str | Sequence[str] | None = None,
        order: str | None = None,
        at: object = None,
        last: int | None = None,
        within: str | Sequence[str] | None = None,
    ) -> tuple["Source", ...]:
        """Divides the records among disjoint sources. By default a hash decides, so the sizes are only near.

        With `stratify` or `order`, it reads the named features at once. A side whose fraction is not 0 and that
        gets no record is an error when it is read. Its `count` is 0.

        Args:
            fractions: One for each source to give. They add up to 1.
            by: A feature with one value. Records that share it stay together, and keep their side when the data
                grows. By default, a record's position in its file decides.
            seed: Another one gives another division, unless that goes by `order`.
            stratify: A feature, or several. Each of its values has its share on each side, to within one record.
            order: A number, a time, or text that is a date with the year first. The sides are earlier and later.
            at: In the place of `fractions`, the values of `order` with which the later sides begin.
            last: In the place of `fractions`, how many of each group's latest records go to the second side.
            within: For `last`, the feature or features that name a record's group.
        """
        options: dict[str, object] = {"fractions": fractions, "by": by, "stratify": stratify}
        options |= {"order": order, "at": at, "last": last, "within": within}
        given = [name for name, each in options.items() if each is not None]
        if given in (["fractions"], ["fractions", "by"]):
            subsets = subsets_of(fractions, by, seed, self.split_depth, self.schema, self.first_units)
            return tuple(map(self.subset, subsets))
        # pyarrow takes long to import.
        from tfgraph.sources.held import splits

        if given == ["fractions", "stratify"]:
            return splits.by_strata(self, fractions, stratify, seed)
        if order is not None and given == ["fractions", "order"]:
            return splits.by_fractions(self, fractions, order)
        if order is not None and given == ["order", "at"]:
            return splits.at_edges(self, at, order)
        if order is not None and given in (["order", "last"], ["order", "last", "within"]):
            return splits.before_last(self, last, order, within)
        raise SchemaError(
            "split takes fractions, alone or with one of by=, stratify= and order=; or order= with at=; or order= "
            f"with last= and within=. It was given {quote_all(given)}."
        )

    def windows(
        self,
        keys: str | Sequence[str],
        length: int,
        *,
        order: str,
        by: str | Sequence[str] | None = None,
        min_length: int | None = None,
        horizon: int = 0,
    ) -> "Source":
        """The same rows, each with `<key>_history`: the last values of its series from strictly earlier rows.

        It reads the named features at once, and holds them in memory. The result has an index.

        Args:
            keys: The feature or features whose history to add. Each has one value, or a fixed shape.
            length: The most values in a history. The oldest comes first.
            order: A number, a time, or text that is a date with the year first.
            by: The feature or features that name a row's series. By default, all rows are one series.
            min_length: Rows with a shorter history are left out. By default it is `length`, which fixes the shape.
            horizon: Adds `<key>_future`, with so many values from the row's own on. Rows with fewer are left out.
        """
        from tfgraph.sources.held.window_source import windows_of
        from tfgraph.sources.held.windows import WindowOptions

        return windows_of(self, WindowOptions.checked(self, keys, length, order, by, min_length, horizon))

    def pinned(self) -> "Source":
        """The same records, for what remembers them by their ids: any rewrite of a file is then an error."""
        return self

    @abstractmethod
    def subset(self, subset: AnySubset) -> "Source":
        """Only some of its records.

        Args:
            subset: Which.
        """

    def readable_features(self, kept: Set[str] = frozenset()) -> dict[str, Feature]:
        """For a look at all the data, which one bad column must not prevent. It warns of those left out.

        Args:
            kept: Keys that stay in any case.
        """
        if left_out := {key: each for key, each in self.unreadable.items() if key not in kept}:
            warn(f"Leaving out {quote_all(left_out)}. {next(iter(left_out.values()))}")
        return {key: feature for key, feature in self.schema.items() if key not in left_out}

    def is_empty(self) -> bool:
        """Whether it is known to have no record. It may read up to the first, and raises for no bad one."""
        return not has_records(lambda: self.with_own_faults().stream(self.request({})))

    def has_copies(self) -> bool:
        """Whether it names one file or one source several times."""
        return len(set(self.files)) < len(self.files)

    def keys_beyond_sample(self) -> set[str]:
        """Those that the records hold, and that an inferred schema has missed. It may read all the files."""
        return set()

    def request(self, features: Mapping[str, Feature], most_rows: int | None = None) -> Request:
        """For one pass in the order of the files.

        Args:
            features: Those to read.
            most_rows: The most in a block.
        """
        return Request(features, self.schema, self.block_size(features, most_rows=most_rows))

    def block_size(
        self, features: Mapping[str, Feature], unit: int = 1, most_rows: int | None = None
    ) -> BlockSize:
        """An absent value of a fixed shape takes room only once it is parsed, so that counts too.

        Args:
            features: Those to read.
            unit: As for a BlockSize.
            most_rows: The most in a block.
        """
        fixed = sum(4 * fixed_elements(each.shape) for each in features.values() if None not in each.shape)
        return BlockSize(max(self.typical_record_bytes, fixed), unit, most_rows)

    def scan(self, request: Request, stage: BlockStage) -> Iterator[Nest]:
        """What a stage makes of each block of one epoch.

        Args:
            request: The columns to give it.
            stage: It is traced once.
        """
        return Scanner(self, request, stage).whole()

    def as_arrays(
        self, features: Mapping[str, Feature], most_rows: int | None = None
    ) -> Iterator[tuple[int, dict[str, Column]]]:
        """Each block's count of rows, and its columns with NumPy arrays for parts.

        Args:
            features: Those to read.
            most_rows: The most in a block.
        """

        def stage(columns: Mapping[str, Column], ids: tf.Tensor, *_: tf.Tensor) -> Nest:
            return size_of(ids), [columns[key].solid() for key in features]

        for rows, columns in self.scan(self.request(features, most_rows), stage):
            yield int(rows), dict(zip(features, tf.nest.map_structure(np.asarray, columns), strict=True))

    def as_dicts(self, features: Mapping[str, Feature], most_rows: int) -> Iterator[dict[str, object]]:
        """Values are Python's, in nested lists, and None where absent.

        Args:
            features: Those to read.
            most_rows: The most in a block.
        """
        for rows, columns in self.as_arrays(features, most_rows):
            lists = {key: as_list(column) for key, column in columns.items()}
            yield from ({key: each[row] for key, each in lists.items()} for row in range(rows))

    @property
    def data_files(self) -> list[DataFile]:
        """The files that it reads, as they were when they were opened."""
        return []

    @abstractmethod
    def file_sources(self) -> list[tuple[int, "FileSource"]]:
        """Those that read its records, in order, each after the number that its first file has here."""

    @property
    def file_numbers(self) -> int:
        """How many its records' ids use. Data in memory takes one."""
        return max(len(self.data_files), 1)

    @property
    def fewest_records(self) -> int:
        """How many it is known to have without being read."""
        return 0

    @property
    @abstractmethod
    def typical_record_bytes(self) -> float:
        """A guess for sizing reads, from the data alone."""

    def can_resume(self) -> bool:
        """Whether reading it again gives the same records in the same order."""
        return True

    @abstractmethod
    def stream(self, request: Request) -> Stream:
        """It makes any index that the order needs, or refuses.

        Args:
            request: The columns to give, and their order.
        """

    @abstractmethod
    def describe(self, record_id: int) -> str:
        """Where a record is, for a message.

        Args:
            record_id: As a block holds it.
        """

    @abstractmethod
    def fingerprint(self) -> str | None:
        """Text that changes whenever the records do, for the key of a cache. None if no such text can be had."""

    def with_own_faults(self) -> Self:
        """The same records, with an empty account of faults."""
        other = copy.copy(self)
        other.faults = Faults(self.faults.skipping)
        return other


class Scanner:
    """Runs a stage on the blocks of one epoch, or on some of them. It is traced once, at its first use."""

    def __init__(self, source: Source, request: Request, stage: BlockStage) -> None:
        self.stream, self.size = source.stream(request), request.size
        self._arguments = self.stream.decoder, stage, source, request.draws

    @cached_property
    def _runner(self) -> Runner:
        return Runner(*self._arguments)

    def blocks(self) -> Iterator[Block]:
        return recut(self.stream.blocks(ONLY_EPOCH), self.size)

    def whole(self) -> Iterator[Nest]:
        return map(self._runner.function.result, self._runner.over(self.blocks()))

    def some(self, blocks: Numbered) -> Iterator[Nest]:
        return map(self._runner.function.result, self._runner.in_turn(blocks))
