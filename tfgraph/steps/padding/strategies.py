"""How wide to pad."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import tensorflow as tf

from tfgraph.compiler.step import storable
from tfgraph.errors import SchemaError, whole_number
from tfgraph.tensors import Size

Sizes = int | Sequence[int]

TOO_WIDE = "over the limit for a width, which is below 2**31 whatever batch_elements is. Use a smaller one."


class PaddingStrategy(ABC):
    """Subclass it to choose widths with your own TensorFlow code."""

    @abstractmethod
    def padding_size(self, longest: list[tf.Tensor]) -> list[Size]:
        """Gives the padded width of each feature. One that is less than the longest is an error.

        Args:
            longest: The batch's longest length for each feature of the step, as int32 scalars.
        """


def _store_sizes(strategy: PaddingStrategy, field: str, least: int | None) -> None:
    name, sizes = f"{type(strategy).__name__}: {field}", getattr(strategy, field)

    def whole(size: object) -> int:
        found = whole_number(name, size, least)
        # Up to here, a width computed in int64 cannot overflow.
        if found > 2**62:
            raise SchemaError(f"{name} is {found}, {TOO_WIDE}")
        return found

    object.__setattr__(
        strategy, field, tuple(map(whole, sizes)) if isinstance(sizes, Iterable) else whole(sizes)
    )


def _per_feature(
    strategy: PaddingStrategy, sizes: Sizes, longest: list[tf.Tensor]
) -> Iterable[tuple[tf.Tensor, int]]:
    listed = [sizes] * len(longest) if isinstance(sizes, int) else sizes
    if len(listed) != len(longest):
        raise SchemaError(
            f"{strategy!r} has {len(listed)} sizes for {len(longest)} features. "
            "Give one for each feature, or a single number."
        )
    return zip(longest, listed, strict=True)


@storable
@dataclass(frozen=True)
class DefaultPadding(PaddingStrategy):
    """Pads to the longest record of the batch."""

    def padding_size(self, longest: list[tf.Tensor]) -> list[Size]:
        return list(longest)


@storable
@dataclass(frozen=True)
class PaddingLongest(PaddingStrategy):
    """Pads to the longest record plus `extra`.

    Args:
        extra: A number, or a list with one for each feature.
    """

    extra: Sizes = 0

    def __post_init__(self) -> None:
        _store_sizes(self, "extra", 0)

    def padding_size(self, longest: list[tf.Tensor]) -> list[Size]:
        return [length + extra for length, extra in _per_feature(self, self.extra, longest)]


@storable
@dataclass(frozen=True)
class FixedLength(PaddingStrategy):
    """Pads to `n`; a longer record is an error.

    Args:
        n: The width, or a list with one for each feature. A negative one means the longest.
    """

    n: Sizes

    def __post_init__(self) -> None:
        _store_sizes(self, "n", None)

    def padding_size(self, longest: list[tf.Tensor]) -> list[Size]:
        return [length if n < 0 else n for length, n in _per_feature(self, self.n, longest)]


@storable
@dataclass(frozen=True)
class MultipleOf(PaddingStrategy):
    """Rounds the longest record up to a multiple of `n`.

    Args:
        n: A number, or a list with one for each feature.
    """

    n: Sizes

    def __post_init__(self) -> None:
        _store_sizes(self, "n", 1)

    def padding_size(self, longest: list[tf.Tensor]) -> list[Size]:
        return [(length + n - 1) // n * n for length, n in _per_feature(self, self.n, longest)]


@storable
@dataclass(frozen=True)
class Buckets(PaddingStrategy):
    """One width for all features: the smallest that fits. `dataset` also groups records by it.

    As the strategy of an inner axis, it only picks the width.

    Args:
        boundaries: The widths, in increasing order. A record longer than the last is an error.
    """

    boundaries: Sequence[int]

    def __post_init__(self) -> None:
        _store_sizes(self, "boundaries", 1)
        edges = self.boundaries
        if not isinstance(edges, tuple) or not edges or any(a >= b for a, b in pairwise(edges)):
            raise SchemaError(
                f"Buckets takes a list of increasing widths such as [16, 32, 64], not {edges!r}."
            )

    def padding_size(self, longest: list[tf.Tensor]) -> list[Size]:
        if len(self.boundaries) == 1:
            return [self.boundaries[0]] * len(longest)
        most = tf.reduce_max(longest)
        edges = tf.constant(self.boundaries, most.dtype)
        too_small = most > edges[:-1]
        return [tf.gather(edges, tf.reduce_sum(tf.cast(too_small, tf.int32)))] * len(longest)


@storable
@dataclass(frozen=True, repr=False)
class TracedStrategy(PaddingStrategy):
    """What a user's strategy is saved as. `known` has the widths that need no batch."""

    name: str
    fn: Callable[[Mapping[str, tf.Tensor]], Mapping[str, tf.Tensor]]
    known: tuple[int | None, ...]

    def padding_size(self, longest: list[tf.Tensor]) -> list[Size]:
        sizes = self.fn({"longest": tf.cast(tf.stack(longest), tf.int64)})["sizes"]
        return [sizes[number] if each is None else each for number, each in enumerate(self.known)]

    def __repr__(self) -> str:
        return self.name


# With these, a feature's width depends on that feature alone.
INDEPENDENT = (DefaultPadding, PaddingLongest, FixedLength, MultipleOf)
ALWAYS_WIDE_ENOUGH = (DefaultPadding, PaddingLongest, MultipleOf)
