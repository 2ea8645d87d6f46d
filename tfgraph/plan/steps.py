"""The steps that users declare. Each checks its own arguments; the rules check it against a schema."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, MISSING, dataclass, fields
from typing import Any

from tfgraph.errors import SchemaError, one_of, whole_number
from tfgraph.graph.function import GraphFunction
from tfgraph.plan.padding import DefaultPadding, PaddingStrategy
from tfgraph.plan.selections import Keys, Selection, as_selection, brief
from tfgraph.plan.slices import as_hint
from tfgraph.schema import as_dtype, as_shape

ENCODINGS = ("raw", "tensor", "npy", "image", "number")
_SIDES = ("right", "left")
_LONGEST = DefaultPadding()


def _frozen(keys: Any) -> Any:
    as_selection(keys)
    if isinstance(keys, str | Selection):
        return keys
    return tuple(sorted(keys) if isinstance(keys, set | frozenset) else keys)


@dataclass(frozen=True, repr=False)
class Step:
    """The base of all steps."""

    def __post_init__(self) -> None:
        keys = getattr(self, "keys", None)
        if keys is not None:
            self._set("keys", _frozen(list(keys) if hasattr(keys, "__next__") else keys))
        elif hasattr(self, "keys") and not isinstance(self, Pad):
            raise SchemaError(f"{type(self).__name__} needs keys: a name, a list of names or a selection.")
        self._check()

    def _check(self) -> None:
        """Checks and normalizes the other arguments."""

    def _set(self, name: str, value: Any) -> None:
        object.__setattr__(self, name, value)

    def __repr__(self) -> str:
        shown = []
        for field in fields(self):
            text = brief(getattr(self, field.name))
            if field.default is MISSING:
                shown.append(f"{field.name}={text}" if field.kw_only else text)
            elif text != brief(field.default):
                shown.append(f"{field.name}={text}")
        return f"{type(self).__name__}({', '.join(shown)})"


@dataclass(frozen=True, repr=False, init=False)
class Select(Step):
    """Keeps the union. Where a value selection does not hold, the feature is absent in that record."""

    keys: tuple[Keys, ...]

    def __init__(self, *keys: Keys) -> None:
        self._set("keys", tuple(map(_frozen, keys)))

    def __repr__(self) -> str:
        return f"Select({', '.join(map(repr, self.keys))})"


@dataclass(frozen=True, repr=False)
class Filter(Step):
    """Keeps the records in which the selection picks at least one present feature."""

    selection: Keys
    _: KW_ONLY
    invert: bool = False

    def _check(self) -> None:
        self._set("selection", _frozen(self.selection))


@dataclass(frozen=True, repr=False)
class Rename(Step):
    """Renames `{old: new}`. Optional features that get one name merge."""

    mapping: Mapping[str, str]

    def _check(self) -> None:
        if not isinstance(self.mapping, Mapping) or not all(
            isinstance(name, str) for pair in self.mapping.items() for name in pair
        ):
            raise SchemaError(f"Rename takes a dict of old names to new ones, not {self.mapping!r}.")
        self._set("mapping", dict(self.mapping))


@dataclass(frozen=True, repr=False)
class Cast(Step):
    """Changes the dtype. A cast to an integer or bool that would change a value is an error."""

    keys: Keys
    dtype: Any

    def _check(self) -> None:
        self._set("dtype", as_dtype(self.dtype))


@dataclass(frozen=True, repr=False)
class Reshape(Step):
    """Reshapes each record. `shape` may hold one `None`."""

    keys: Keys
    shape: Sequence[int | None]

    def _check(self) -> None:
        self._set("shape", as_shape(self.shape))
        if self.shape.count(None) > 1:
            raise SchemaError(
                f"Reshape can work out one variable axis, but {self.shape} has more. Fix the others."
            )


@dataclass(frozen=True, repr=False)
class Decode(Step):
    """Turns each string into a tensor: "raw", "tensor", "npy", "image" or "number"."""

    keys: Keys
    encoding: str
    _: KW_ONLY
    dtype: Any = None
    shape: Sequence[int | None] | None = None

    def _check(self) -> None:
        one_of("Decode: encoding", self.encoding, ENCODINGS)
        if self.encoding not in ("image", "number") and (self.dtype is None or self.shape is None):
            raise SchemaError(
                f"Decode({self.keys!r}, {self.encoding!r}) needs dtype= and shape=, to check the bytes "
                "against. `tfgraph inspect` suggests both."
            )
        self._set("dtype", None if self.dtype is None else as_dtype(self.dtype))
        self._set("shape", None if self.shape is None else as_shape(self.shape))


@dataclass(frozen=True, repr=False)
class Slice(Step):
    """Cuts each record. With `clamp`, a short record gives what it has instead of an error."""

    keys: Keys
    hint: Any
    _: KW_ONLY
    clamp: bool = False

    def _check(self) -> None:
        as_hint(self.hint)


@dataclass(frozen=True, repr=False)
class Truncate(Step):
    """Cuts one axis to `max_length`. `keep` spares that many outermost items on the cut side."""

    keys: Keys
    max_length: int
    _: KW_ONLY
    truncation_side: str = "right"
    axis: int | None = None
    keep: int = 0

    def _check(self) -> None:
        one_of("Truncate: truncation_side", self.truncation_side, _SIDES)
        self._set("keep", whole_number("Truncate: keep", self.keep))
        self._set("max_length", whole_number("Truncate: max_length", self.max_length))
        if self.keep > self.max_length:
            raise SchemaError(f"Truncate cannot keep {self.keep} items in {self.max_length}. Lower keep.")
        if self.axis is not None:
            self._set("axis", whole_number("Truncate: axis", self.axis, None))


@dataclass(frozen=True, repr=False)
class Pad(Step):
    """Makes variable features dense, and never truncates."""

    keys: Keys | None = None
    strategy: PaddingStrategy | Sequence[PaddingStrategy] = _LONGEST
    _: KW_ONLY
    pad_value: Any = None
    padding_side: str = "right"
    mask: bool = True
    lengths: bool = False

    def _check(self) -> None:
        one_of("Pad: padding_side", self.padding_side, _SIDES)
        listed = self.strategy if isinstance(self.strategy, list | tuple) else [self.strategy]
        if not listed or not all(isinstance(each, PaddingStrategy) for each in listed):
            raise SchemaError(
                f"Pad takes a strategy such as tg.FixedLength(128), or a list of them, not {self.strategy!r}."
            )
        if isinstance(self.strategy, list):
            self._set("strategy", tuple(self.strategy))


@dataclass(frozen=True, repr=False)
class Pack(Step):
    """Puts several records in one row of `length`, with segment ids and positions."""

    keys: Keys
    length: int | Mapping[str, int]
    _: KW_ONLY
    max_segments: int | None = None
    pad_value: Any = None

    def _check(self) -> None:
        for length in self.length.values() if isinstance(self.length, Mapping) else [self.length]:
            whole_number("Pack: length", length, 1)
        if self.max_segments is not None:
            self._set("max_segments", whole_number("Pack: max_segments", self.max_segments, 1))


@dataclass(frozen=True, repr=False)
class Histogram(Step):
    """Observes values or lengths at this point, never the padding. It is free without a Monitor."""

    keys: Keys
    _: KW_ONLY
    of: str = "values"
    limits: Sequence[float] | None = None

    def _check(self) -> None:
        one_of("Histogram: of", self.of, ("values", "lengths"))
        if isinstance(self.limits, Iterable):
            self._set("limits", tuple(self.limits))


@dataclass(frozen=True, repr=False)
class Map(Step):
    """Your TensorFlow code: a batch dict in, the features to add or replace out."""

    fn: Callable[..., Mapping[str, Any]]
    _: KW_ONLY
    track: Any = ()
    training_only: bool = False
    seeded: bool = False

    def _check(self) -> None:
        if not callable(self.fn):
            raise SchemaError(f"Map takes a function from a batch dict to a dict, not {self.fn!r}.")
        tracked = self.track.values() if isinstance(self.track, Mapping) else self.track
        self._set("track", tuple(tracked) if isinstance(self.track, list | tuple | Mapping) else (tracked,))


@dataclass(frozen=True, repr=False)
class Call(Step):
    """Runs a GraphFunction. The two lists name the features for its arguments and results."""

    function: GraphFunction
    _: KW_ONLY
    inputs: Sequence[str]
    outputs: Sequence[str]

    def _check(self) -> None:
        if not isinstance(self.function, GraphFunction):
            raise SchemaError(
                f"Call takes a tg.GraphFunction, not {self.function!r}. For Python code, use Map."
            )
        signature = self.function.function_def.signature
        for field, args in (("inputs", signature.input_arg), ("outputs", signature.output_arg)):
            given = getattr(self, field)
            names = (given,) if isinstance(given, str) else tuple(given)
            if len(names) != len(args) or (field == "outputs" and len(set(names)) < len(names)):
                raise SchemaError(
                    f"Call: {self.function!r} has {len(args)} {field}, but {field}= is {names}. "
                    "Name one feature for each."
                )
            self._set(field, names)
