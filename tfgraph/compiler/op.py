"""What a step's op tells the rest of tfgraph. Nothing else may depend on which op it is."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Protocol, TypeAlias

import tensorflow as tf

from tfgraph import seeds
from tfgraph.columns.column import Column
from tfgraph.columns.deferred import AnyColumn
from tfgraph.columns.densify import Kernels
from tfgraph.compiler.memory import Memory
from tfgraph.compiler.values import Value
from tfgraph.limits import Limits
from tfgraph.tensors import Seed

# By position among the node's inputs or outputs. What no used output needs is left out.
Columns: TypeAlias = Mapping[int, AnyColumn]
Results: TypeAlias = Columns | Sequence[AnyColumn]
# From an image's height and width to the top, left, height and width of a window in it. All are int32.
Choose: TypeAlias = Callable[[tf.Tensor], tf.Tensor]
# From a window's height and width to those that it is resized to, as int64.
SizeFor: TypeAlias = Callable[[tf.Tensor], tf.Tensor]

# Where an op that has moved to the device finds which rows are records. The others must stay zeros.
REAL = -1


@dataclass(frozen=True, kw_only=True)
class Traits:
    """None has a default, since a wrong guess would give wrong data in silence."""

    # "fewer": it gives one column, the positions of the rows to keep, and makes no value.
    # "more": after its outputs it gives one more column, the position of the row that each new one comes from.
    rows: Literal["same", "fewer", "more"]
    # A row's result depends on that row alone. Otherwise the op gets the final batches, where it can.
    per_row: bool
    # The same inputs and the same graph always give the same result, so a cache may store it.
    pure: bool
    # It needs the context's seeds.
    random: bool
    # It belongs to the device half even where its inputs are on the host.
    on_device: bool


ROW_WISE = Traits(rows="same", per_row=True, pure=True, random=False, on_device=False)
RANDOM = replace(ROW_WISE, pure=False, random=True)


class Decoder(Protocol):
    """Reads a window of an encoded image."""

    @property
    def is_draft(self) -> bool:
        """Whether it may give fewer pixels of a window that is to shrink."""

    def checked(self, strings: tf.Tensor, limits: Limits) -> tf.Tensor:
        """The strings that `read` takes, once their headers have passed."""

    def read(self, data: tf.Tensor, choose: Choose, size_for: SizeFor | None) -> tuple[tf.Tensor, tf.Tensor]:
        """The window's pixels, and the whole image's height and width."""


@dataclass(frozen=True)
class Context:
    """What an op may know beside its columns."""

    step: int
    inputs: Mapping[int, Value]
    outputs: Mapping[int, Value]
    rows: tf.Tensor
    limits: Limits
    seeds: seeds.Seeds | None  # Given if the op is `random`.
    most_rows: int | None  # A bound on `rows`, where one is known while tracing.
    kernels: Kernels  # Which ops may be used.
    decoders: Mapping[int, Decoder]  # For an op that `decodes`: the inputs that come as strings.
    memory: Memory | None = None  # Given where the records are those of a pass over a source.

    @property
    def made(self) -> Value:
        """The first output."""
        return self.outputs[0]

    def group_seed(self) -> Seed:
        """One seed for all the rows."""
        assert self.seeds is not None
        return self.seeds.group + tf.constant([0, self.step], tf.int64)

    def record_seeds(self, record_ids: Column) -> tf.Tensor:
        """A seed for each record, as a row, from the seed, the epoch, its id and the step alone."""
        assert self.seeds is not None
        return seeds.for_each(seeds.derive(self.seeds.epoch, seeds.Use.STEP, self.step), record_ids.values)

    def uniform(self, record_ids: Column, draw: int = 0) -> tf.Tensor:
        """A float64 in [0, 1) for each record, from the seed, the epoch, its id and the step alone."""
        assert self.seeds is not None
        own = seeds.derive(self.seeds.epoch, seeds.Use.STEP, self.step, draw)
        return tf.cast(seeds.hashes(own, record_ids.values) % 2**53, tf.float64) / 2**53

    def uniforms(self, record_ids: Column, count: int) -> tf.Tensor:
        """Like `uniform`, with a row of `count` for each record."""
        ids = seeds.sub_ids(record_ids.values, tf.range(count, dtype=tf.int64)[:, None])
        return tf.transpose(tf.reshape(self.uniform(Column(tf.reshape(ids, [-1]))), [count, -1]))


class Bucketing(Protocol):
    """Asks `dataset` to batch records of one bucket together."""

    @property
    def edges(self) -> tuple[int, ...]:
        """The width of each bucket."""

    def buckets(self, inputs: Columns) -> tf.Tensor:
        """Each record's bucket, as int32."""


class Packing(Protocol):
    """Asks for several records in each row. The op then gets columns with one more axis, of records."""

    @property
    def window(self) -> int:
        """How many records `dataset` lets it choose from."""

    def sizes(self, inputs: Columns) -> Mapping[int, tf.Tensor]:
        """The room that each record needs for each input. It is an error if one fits no row."""

    def rows(self, sizes: Mapping[int, tf.Tensor]) -> tuple[tf.Tensor, tf.Tensor]:
        """The records in row order, and the splits of the rows. The emptiest row comes last."""


class Joining(Protocol):
    """For an op that joins the lists of all its records and cuts rows from that, so that none can go alone.

    Its last input is the record ids. `dataset` gives it a stretch of the whole stream as one record, whose id
    is the number of the first row.
    """

    def rows_in(self, items: int, ends: bool, has_begun: bool) -> int:
        """How many rows so many items settle. `has_begun` says that they are what earlier rows left."""

    def span(self, first: int, rows: int) -> tuple[int, int]:
        """The start and the stop of the items that some rows need."""


class Op(ABC):
    @property
    @abstractmethod
    def traits(self) -> Traits: ...

    @abstractmethod
    def lower(self, inputs: Columns, context: Context) -> Results:
        """TensorFlow ops that make at least the outputs that `context` lists."""

    @property
    def most_rows(self) -> int | None:
        """How many records it should get at once, if what it makes may be far larger than they are."""
        return None

    @property
    def can_fail(self) -> bool:
        """Whether some record may make it fail. The source then runs it, so as to name that record."""
        return True

    @property
    def reads_files(self) -> bool:
        """Whether it opens or decodes photos or clips, so that only it can tell a broken one."""
        return False

    @property
    def clip_rate(self) -> int | None:
        """For an op that decodes clips: their rate in Hz, or 0 if it takes any."""
        return None

    def with_clip_rate(self, rate: int) -> "Op":
        """For one that takes any rate: one that checks each clip against this one."""
        return self

    @property
    def has_unseeded_draws(self) -> bool:
        """Whether it runs a user's code that draws random numbers of its own."""
        return False

    @property
    def fills_with(self) -> object:
        """If it gives each absent value of its input one scalar: that. A table then uses it for nulls in lists too."""
        return None

    @property
    def replaces_nan(self) -> bool:
        return False

    @property
    def only_cuts(self) -> bool:
        """Whether its first result is just its first input, cut to a length."""
        return False

    @property
    def rearranges(self) -> bool:
        """Whether it cuts or extends a list or an image, or puts the items or the pixels in other places."""
        return False

    @property
    def moves_pixels(self) -> bool:
        """Whether it crops, flips or resizes images."""
        return False

    @property
    def resizes(self) -> bool:
        """For such an op: whether it can start from a draft."""
        return False

    @property
    def moves_at_random(self) -> bool:
        """For such an op: whether it does so by a draw, which a mask must then share."""
        return False

    @property
    def takes_slack(self) -> bool:
        """For an op on a list and its widths: the list may end in values and empty lists of no row."""
        return False

    @property
    def is_movable(self) -> bool:
        """For an op that makes one value of its first input's shape: it cannot fail, and a GPU can run it."""
        return False

    @property
    def decoder(self) -> Decoder | None:
        """For an op that decodes one image in each record: how the op that reads those can do it instead."""
        return None

    @property
    def decodes(self) -> str:
        """If it can take images that are still encoded: what `explain` should say that this gains."""
        return ""

    @property
    def bucketing(self) -> Bucketing | None:
        return None

    @property
    def packing(self) -> Packing | None:
        return None

    @property
    def joining(self) -> Joining | None:
        return None

    @property
    def added_ids(self) -> Sequence[int] | None:
        """If it joins its lists of integers within each record: the constants that it puts among them."""
        return None

    def carries(self, position: int) -> tuple[int, object] | None:
        """If an output goes on with the list at that input: its position, and how the op cuts or extends the list.

        The second is None if it does neither. Lists stay in line where it is equal.
        """
        return None

    @property
    def python_fix(self) -> str:
        """If a built-in step can run it only in Python: what to use instead where there is none."""
        return ""

    @property
    def without_python(self) -> "Op":
        """For an op that is faster in Python, and has no `python_fix`: one that does the same in the graph."""
        return self

    @property
    def served_as(self) -> str | None:
        """For an op that opens files: the name of the input as which an export takes its result."""
        return None

    @property
    def remark(self) -> str:
        """What `explain` should add about where it runs."""
        return ""

    @property
    def learnt(self) -> str:
        """What `explain` should say of the values that it was fitted or given."""
        return ""
