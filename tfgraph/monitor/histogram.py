"""TensorFlow's histogram rules in NumPy."""

from collections.abc import Iterable
from typing import Self, TypeAlias

import numpy as np
import numpy.typing as npt
import tensorflow as tf

from tfgraph.buckets import DBL_MAX, bucket_limits
from tfgraph.errors import DataError, SchemaError
from tfgraph.tensors import AnyTensor

HistogramProto: TypeAlias = tf.compat.v1.HistogramProto


class HistogramBuilder:
    """Counts values into [left, right) buckets.

    `min` and `max` are the extremes seen. NaN and infinity are counted apart, in `non_finite`.

    Args:
        limits: The right edges of the buckets, increasing. A last bucket takes what lies beyond them.
            The default is TensorFlow's edges, which grow by 10% each.
    """

    def __init__(self, limits: Iterable[float] | None = None) -> None:
        self.limits = bucket_limits(limits)
        self.counts = np.zeros(len(self.limits))
        self.non_finite = 0
        self.min, self.max = DBL_MAX, -DBL_MAX
        self._count = self._sum = self._sum_squares = 0.0
        # Squares about the mean: the proto's sums alone lose a small spread around a large mean.
        self._deviations = 0.0

    @property
    def count(self) -> int:
        """How many finite values were added."""
        return int(self._count)

    @property
    def mean(self) -> float:
        """The mean of the finite values, or 0 if there are none."""
        return self._sum / self._count if self._count else 0.0

    @property
    def stddev(self) -> float:
        """The population standard deviation of the finite values, or 0 if there are none."""
        return float(np.sqrt(self._deviations / self._count)) if self.min < self.max else 0.0

    def add(self, values: npt.ArrayLike | AnyTensor) -> Self:
        """Counts values.

        Args:
            values: A number, or an array, tensor or ragged tensor of any shape.

        Returns:
            This builder.
        """
        array = np.asarray(getattr(values, "flat_values", values)).ravel()
        if array.dtype.kind in "SUc" or (array.dtype == object and array.size):
            raise SchemaError(f"A histogram counts real numbers, not {array.dtype} values.")
        if not array.size:
            return self
        weights = None
        if array.dtype.kind in "iu" and array.min() >= 0 and array.max() < array.size:
            # Token ids repeat so often that counting them first is faster than sorting.
            tally = np.bincount(array.astype(np.intp, copy=False))
            ordered = np.flatnonzero(tally).astype(np.float64)
            weights = tally[tally > 0].astype(np.float64)
        else:
            ordered = np.sort(array if array.dtype.kind in "iuf" else array.astype(np.float64))
            ordered = ordered.astype(np.float64, copy=False)
            ordered = ordered[np.searchsorted(ordered, -DBL_MAX) : np.searchsorted(ordered, np.inf)]
            self.non_finite += array.size - ordered.size
        if ordered.size:
            self._add_sorted(ordered, weights)
        return self

    def _add_sorted(self, ordered: np.ndarray, weights: np.ndarray | None) -> None:
        below = np.searchsorted(ordered, self.limits)
        below[-1] = ordered.size
        if weights is not None:
            below = np.concatenate([[0.0], weights.cumsum()])[below]
        scale = 1.0 if weights is None else weights
        with np.errstate(over="ignore", invalid="ignore"):
            total = (ordered * scale).sum()
            squares = (np.square(ordered) * scale).sum()
            deviations = (np.square(ordered - total / below[-1]) * scale).sum()
        self._absorb(np.diff(below, prepend=0), total, squares, ordered[0], ordered[-1], deviations)

    def _absorb(
        self,
        counts: np.ndarray,
        total: float,
        squares: float,
        low: float,
        high: float,
        deviations: float | None = None,
    ) -> None:
        """Adds values that were already counted into these buckets."""
        count, total, squares = float(counts.sum()), float(total), float(squares)
        if not count:
            return
        if deviations is None:
            deviations = max(squares - total * total / count, 0.0)
        if self._count:
            shift = total / count - self.mean
            self._deviations += shift * shift * count * self._count / (count + self._count)
        self._deviations += float(deviations)
        self.counts += counts
        self._count += count
        self._sum += total
        self._sum_squares += squares
        self.min, self.max = min(self.min, float(low)), max(self.max, float(high))

    def merge(self, other: "HistogramBuilder") -> Self:
        """Adds the counts of another builder.

        Args:
            other: A builder with the same buckets. It does not change.

        Returns:
            This builder.
        """
        counts = other._counts_in(self.limits)
        if counts is None:
            # This one came from a proto, which collapses its empty buckets.
            own = self._counts_in(other.limits)
            if own is None:
                raise SchemaError(
                    "Cannot merge histograms with different buckets. Give both the same limits."
                )
            self.limits, self.counts, counts = other.limits, own, other.counts
        self._absorb(counts, other._sum, other._sum_squares, other.min, other.max, other._deviations)
        self.non_finite += other.non_finite
        return self

    def _counts_in(self, limits: np.ndarray) -> np.ndarray | None:
        """The counts under finer `limits`, or None if those would split a bucket that holds values."""
        places = np.searchsorted(limits, self.limits)
        if (limits[places] != self.limits).any() or (self.counts[np.diff(places, prepend=-1) > 1] > 0).any():
            return None
        counts = np.zeros(len(limits))
        counts[places] = self.counts
        return counts

    def percentile(self, p: float) -> float:
        """Estimates a percentile, or gives 0 if there are no values.

        It interpolates within the bucket, whose edges are clamped to the values seen.

        Args:
            p: From 0 to 100.
        """
        if not 0 <= p <= 100:
            raise SchemaError(f"A percentile is between 0 and 100, not {p!r}.")
        if not self._count:
            return 0.0
        filled = np.flatnonzero(self.counts)
        running = self.counts[filled].cumsum()
        target = self._count * p / 100
        place = min(int(np.searchsorted(running, target)), len(filled) - 1)
        bucket = filled[place]
        left = max(self.limits[bucket - 1], self.min) if place else self.min
        right = min(self.limits[bucket], self.max)
        share = 1 - (running[place] - target) / self.counts[bucket]
        return float(np.clip(left * (1 - share) + right * share, left, right))

    def build(self) -> HistogramProto:
        """A HistogramProto, with each run of empty buckets written as one."""
        filled = self.counts > 0
        kept = filled | np.append(filled[1:], True)
        return HistogramProto(
            min=self.min,
            max=self.max,
            num=self._count,
            sum=self._sum,
            sum_squares=self._sum_squares,
            bucket_limit=self.limits[kept].tolist(),
            bucket=self.counts[kept].tolist(),
        )

    @classmethod
    def from_proto(cls, proto: HistogramProto) -> Self:
        """A builder that starts from a histogram's counts.

        Args:
            proto: A HistogramProto, from `build` or from any other producer.
        """
        limits, counts = np.array(proto.bucket_limit), np.array(proto.bucket)
        if len(limits) != len(counts) or not len(limits):
            raise DataError(
                f"This HistogramProto has {len(limits)} limits and {len(counts)} buckets. "
                "It needs the same number of each, and at least one."
            )
        limits = np.minimum(limits, DBL_MAX)
        if not (limits[1:] > limits[:-1]).all() or not (counts >= 0).all():
            raise DataError("A HistogramProto needs increasing limits and counts of 0 or more.")
        builder = cls(limits.tolist())
        counts = np.pad(counts, (0, len(builder.limits) - len(counts)))
        builder._absorb(counts, proto.sum, proto.sum_squares, proto.min, proto.max)
        standard = builder._counts_in(bucket_limits(None))
        if standard is not None:
            builder.limits, builder.counts = bucket_limits(None), standard
        return builder
