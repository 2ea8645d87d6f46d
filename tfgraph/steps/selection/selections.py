"""Sets of keys, chosen by name or by a record's values."""

import operator
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields
from functools import reduce
from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf

from tfgraph.compiler.step import brief, storable
from tfgraph.errors import SchemaError, quote, whole_number
from tfgraph.steps.selection._samples import as_array, example_of, sample_of
from tfgraph.tensors import AnyTensor

_Answer: TypeAlias = np.bool_ | tf.Tensor
_Holds: TypeAlias = Callable[["Selection"], _Answer]


class Selection:
    """Picks keys from a record. Selections combine with `|`, `&` and `~` as sets of keys."""

    def select_sample(self, sample: Mapping[str, Any]) -> list[str]:
        """The keys that this picks from one record, sorted.

        Args:
            sample: The record, as a dict of numbers, text, lists or arrays.
        """
        return self._select(sample, None)

    def select_example(self, example: tf.train.Example | tf.train.SequenceExample | bytes) -> list[str]:
        """The keys that this picks from one record, sorted.

        Args:
            example: A `tf.train.Example` or `SequenceExample`, or its bytes.
        """
        return self._select(sample_of(example), example if isinstance(example, tf.train.Example) else None)

    def _select(self, sample: Mapping[str, Any], example: tf.train.Example | None) -> list[str]:
        answers = {
            id(leaf): leaf._ask(sample, example)
            for leaf in self._leaves()
            if isinstance(leaf, PythonSelection)
        }

        def picks(key: str) -> bool:
            def holds(leaf: Any) -> np.bool_:
                return np.bool_(key in answers[id(leaf)] if id(leaf) in answers else leaf._holds(sample[key]))

            condition = self._condition(key)
            return bool(condition if isinstance(condition, bool) else condition._evaluate(holds))

        return sorted(filter(picks, sample))

    def _condition(self, key: str) -> "bool | Selection":
        """Whether this picks `key`, or the part of the selection that a record must still decide."""
        return self

    def _evaluate(self, holds: _Holds) -> _Answer:
        """Combines the answers of `holds` for each leaf: NumPy bools or bool tensors."""
        return holds(self)

    def _leaves(self) -> Iterator["Selection"]:
        yield self

    def __or__(self, other: "Keys") -> "Selection":
        return AnyOf((*_parts(self), *_parts(as_selection(other))))

    def __and__(self, other: "Keys") -> "Selection":
        return AllOf((self, as_selection(other)))

    def __invert__(self) -> "Selection":
        return Not(self)

    def __repr__(self) -> str:
        values = (getattr(self, field.name) for field in fields(self))  # type: ignore[arg-type]
        return f"{type(self).__name__}({', '.join(map(brief, values))})"


Keys = str | Sequence[str] | Selection


def as_selection(keys: Any) -> Selection:
    if isinstance(keys, Selection):
        return keys
    if isinstance(keys, str):
        return ByKey(keys)
    if isinstance(keys, Iterable) and not isinstance(keys, bytes):
        return AnyOf(tuple(map(as_selection, keys)))
    raise SchemaError(f"Expected a key, a list of keys or a selection such as tg.ByPrefix, not {keys!r}.")


def _parts(selection: Selection) -> tuple[Selection, ...]:
    return selection.parts if isinstance(selection, AnyOf) else (selection,)


@dataclass(frozen=True, repr=False)
class _Combination(Selection):
    parts: tuple[Selection, ...]

    def _settle(self, key: str, decisive: bool) -> bool | Selection:
        conditions = [part._condition(key) for part in self.parts]
        if any(condition is decisive for condition in conditions):
            return decisive
        undecided = tuple(condition for condition in conditions if isinstance(condition, Selection))
        return type(self)(undecided) if undecided else not decisive

    def _leaves(self) -> Iterator[Selection]:
        for part in self.parts:
            yield from part._leaves()


@storable
class AnyOf(_Combination):
    def _condition(self, key: str) -> bool | Selection:
        return self._settle(key, True)

    def _evaluate(self, holds: _Holds) -> _Answer:
        return reduce(operator.or_, (part._evaluate(holds) for part in self.parts))

    def __repr__(self) -> str:
        return f"({' | '.join(map(repr, self.parts))})"


@storable
class AllOf(_Combination):
    def _condition(self, key: str) -> bool | Selection:
        return self._settle(key, False)

    def _evaluate(self, holds: _Holds) -> _Answer:
        return reduce(operator.and_, (part._evaluate(holds) for part in self.parts))

    def __repr__(self) -> str:
        return f"({' & '.join(map(repr, self.parts))})"


@storable
@dataclass(frozen=True, repr=False)
class Not(Selection):
    part: Selection

    def _condition(self, key: str) -> bool | Selection:
        condition = self.part._condition(key)
        return not condition if isinstance(condition, bool) else Not(condition)

    def _evaluate(self, holds: _Holds) -> _Answer:
        return ~self.part._evaluate(holds)

    def _leaves(self) -> Iterator[Selection]:
        return self.part._leaves()

    def __repr__(self) -> str:
        return f"~{self.part!r}"


class KeySelection(Selection):
    """Depends on keys alone. An empty pattern matches nothing."""

    @property
    def _pattern(self) -> str:
        return str(*vars(self).values())

    def __post_init__(self) -> None:
        (pattern,) = vars(self).values()
        if not isinstance(pattern, str):
            raise SchemaError(
                f"{type(self).__name__} takes one str, not {pattern!r}. Combine several with |."
            )

    def _matches(self, key: str) -> bool:
        raise NotImplementedError

    def _condition(self, key: str) -> bool:
        return bool(self._pattern) and self._matches(key)


@storable
@dataclass(frozen=True, repr=False)
class ByKey(KeySelection):
    """Picks one key.

    Args:
        key: Its whole name.
    """

    key: str

    def _matches(self, key: str) -> bool:
        return key == self.key


@storable
@dataclass(frozen=True, repr=False)
class ByPrefix(KeySelection):
    """Picks keys by their start.

    Args:
        prefix: What they start with.
    """

    prefix: str

    def _matches(self, key: str) -> bool:
        return key.startswith(self.prefix)


@storable
@dataclass(frozen=True, repr=False)
class BySuffix(KeySelection):
    """Picks keys by their end.

    Args:
        suffix: What they end with.
    """

    suffix: str

    def _matches(self, key: str) -> bool:
        return key.endswith(self.suffix)


@storable
@dataclass(frozen=True, repr=False)
class BySubstring(KeySelection):
    """Picks keys by a part of them.

    Args:
        substring: What they hold, anywhere.
    """

    substring: str

    def _matches(self, key: str) -> bool:
        return self.substring in key


@storable
@dataclass(frozen=True, repr=False)
class ByRegex(KeySelection):
    """Picks keys by a regular expression.

    Args:
        pattern: It may match anywhere in the key, as with `re.search`.
    """

    pattern: str

    def __post_init__(self) -> None:
        super().__post_init__()
        try:
            re.compile(self.pattern)
        except re.error as error:
            raise SchemaError(f"ByRegex: {quote(self.pattern)} is no regular expression: {error}.") from None

    def _matches(self, key: str) -> bool:
        return re.search(self.pattern, key) is not None


@dataclass(frozen=True, repr=False)
class ValueSelection(Selection):
    """Picks one key, in the records where its value passes a test."""

    key: str

    def _condition(self, key: str) -> bool | Selection:
        return self if key == self.key else False


@storable
@dataclass(frozen=True, repr=False)
class ByKeyValue(ValueSelection):
    """Picks a key in the records where it has some value.

    Args:
        key: The feature.
        value: What it must equal. Text equals its UTF-8 bytes; a list must match whole.
    """

    value: Any

    def _holds(self, found: Any) -> bool:
        have, want = as_array(found).ravel(), as_array(self.value).ravel()
        if have.dtype.kind == "f" and want.dtype != object:
            want = want.astype(have.dtype)
        return have.tolist() == want.tolist()


@storable
@dataclass(frozen=True, repr=False)
class ByLength(ValueSelection):
    """Picks a list in the records where its length is within bounds. An absent one has the length 0.

    Args:
        key: The feature.
        min: The least length of its first variable axis.
        max: The greatest, if there is one.
    """

    _: KW_ONLY
    min: int = 0
    max: int | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.key, str):
            raise SchemaError(f"ByLength takes one name, not {self.key!r}. Use one Filter for each.")
        object.__setattr__(self, "min", whole_number("ByLength: min", self.min))
        if self.max is not None:
            object.__setattr__(self, "max", whole_number("ByLength: max", self.max, self.min))

    def _admits(self, length: int | tf.Tensor) -> _Answer:
        return (length >= self.min) & (self.max is None or length <= self.max)

    def _holds(self, found: Any) -> bool:
        return bool(
            self._admits(len(found) if isinstance(found, list | tuple) else len(np.atleast_1d(found)))
        )

    def __repr__(self) -> str:
        return f"ByLength({self.key!r}, min={self.min}, max={self.max})"


@storable
@dataclass(frozen=True, repr=False)
class ByPredicate(ValueSelection):
    """Picks a key in the records where its value passes a test.

    Args:
        key: The feature.
        fn: TensorFlow code from the batch's tensor to a bool for each record.
    """

    fn: Callable[[AnyTensor], tf.Tensor]

    def _holds(self, found: Any) -> bool:
        array = as_array(found)
        if not array.size:
            return False
        batch = tf.constant(array[None], tf.float32 if isinstance(found, float) else None)
        try:
            answer = self.fn(batch)
        except AttributeError:
            # One record does not show whether its feature is variable, which `fn` would get ragged.
            answer = self.fn(tf.RaggedTensor.from_tensor(batch if array.ndim else batch[None]))
        if np.size(answer) != 1:
            raise SchemaError(f"{self!r} must return one bool for each record. Reduce over the other axes.")
        return bool(np.all(answer))


@dataclass(frozen=True, repr=False)
class PythonSelection(Selection):
    """Plain Python that returns keys. It runs for each record, and cannot be exported."""

    f: Callable[[Any], Iterable[str]]

    def _argument(self, sample: Mapping[str, Any], example: tf.train.Example | None) -> Any:
        raise NotImplementedError

    def _ask(self, sample: Mapping[str, Any], example: tf.train.Example | None = None) -> set[str]:
        keys = self.f(self._argument(sample, example))
        if keys is not None and not isinstance(keys, Iterable):
            raise SchemaError(f"{self!r} returned {keys!r}. Return the keys to pick, or [] for none.")
        return {keys} if isinstance(keys, str) else set(() if keys is None else keys)


class ByExampleF(PythonSelection):
    """Picks keys in plain Python. It runs for each record, and cannot be exported.

    Args:
        f: Takes a `tf.train.Example`, and returns the keys to pick.
    """

    def _argument(self, sample: Mapping[str, Any], example: tf.train.Example | None) -> Any:
        return example_of(sample) if example is None else example


class BySampleF(PythonSelection):
    """Picks keys in plain Python. It runs for each record, and cannot be exported.

    Args:
        f: Takes the record as a dict, and returns the keys to pick.
    """

    def _argument(self, sample: Mapping[str, Any], example: tf.train.Example | None) -> Any:
        return dict(sample)
