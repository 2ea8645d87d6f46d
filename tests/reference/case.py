"""What the reference knows after each step. Values stay by record; only a batch gives padding its width."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from tests.reference.nested import blank, flattened


@dataclass(frozen=True)
class Padding:
    widths: Callable  # From the numbers of a batch's records to a size for each variable axis.
    fill: object
    suffixes: tuple  # The outputs that follow the feature.
    left: bool = False


@dataclass(frozen=True)
class Packing:
    features: int
    max_segments: int | None


@dataclass(frozen=True)
class Column:
    dtype: str
    shape: tuple
    values: dict  # By the record's number. `None` is absent.
    optional: bool = False
    encoding: dict | None = None  # The arguments of the Decode that reads it.
    padding: Padding | None = None
    history: frozenset = frozenset()  # The forms of the steps that made it.

    @property
    def variable(self):
        return None in self.shape

    @property
    def numeric(self):
        return self.dtype != "string"

    @property
    def is_exact(self):
        """Whether its numbers are small counts, whose sums no dtype rounds."""
        return not self.numeric or all(0 <= each < 2**16 and each == int(each) for each in self.items)

    @property
    def zero(self):
        return 0 if self.numeric else b""

    @property
    def present(self):
        return [value for value in self.values.values() if value is not None]

    @property
    def items(self):
        return flattened(self.present)

    def seen(self, number):
        """The value as a batch shows it, where an absent one is zeros or empty."""
        return blank(self.shape, self.zero) if self.values[number] is None else self.values[number]

    def after(self, form, change=lambda value: value, **changes):
        values = {n: None if value is None else change(value) for n, value in self.values.items()}
        history = self.history | {form} if self.items else self.history
        return replace(self, **{"values": values, "history": history} | changes)


@dataclass
class Case:
    schema: object
    serialized: list
    stored: dict
    columns: dict
    kept: list  # The numbers of the records that passed the filters.
    steps: list = field(default_factory=list)
    histograms: dict = field(default_factory=dict)  # By tag: the values, and the limits or `None`.
    effects: set = field(default_factory=set)  # The forms of the steps that show in no column.
    padded: bool = False
    servable: bool = False
    bucket_of: Callable | None = None
    packing: Packing | None = None

    def names(self, wanted=lambda column: True):
        return [key for key, column in sorted(self.columns.items()) if wanted(column)]

    def unpadded(self, wanted):
        return self.names(lambda column: not column.padding and wanted(column))

    def new_key(self):
        return f"made{len(self.steps)}"

    @property
    def exercised(self):
        """The forms, such as "Decode npy", of the steps that an answer depends on."""
        return self.effects.union(*(each.history for each in self.columns.values())) if self.kept else set()
