"""What a profile knows of one feature."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tfgraph.monitor.histogram import HistogramBuilder, HistogramProto
from tfgraph.profiling.advice import length_at
from tfgraph.profiling.distribution import Distribution, Item
from tfgraph.schema import NANOSECONDS, Feature

HASH_BUCKETS = 64
PERCENTILES = (1, 50, 95, 99)


@dataclass
class FeatureProfile:
    """What one pass saw of one feature.

    Args:
        dtype: The stored type's name.
        lengths: How many records had each length: a count of values, or for a feature list, of steps.
        step_lengths: For a feature list, how many steps had each count of values.
        values: The numbers; for strings, their sizes in bytes.
        hashes: For strings, how many fell into each hash bucket.
        distribution: What `percentile`, `top` and `distinct` come from. A profile of format 1 has none.
        unit: For a time, what its numbers count.
    """

    dtype: str
    lengths: Counter[int] = field(default_factory=Counter)
    step_lengths: Counter[int] | None = None
    values: HistogramBuilder = field(default_factory=HistogramBuilder)
    hashes: list[int] | None = None
    distribution: Distribution | None = None
    unit: str | None = None

    @property
    def present(self) -> int:
        """The records that hold a value."""
        return self.lengths.total() - self.lengths[0]

    @property
    def top(self) -> list[tuple[Item, int]]:
        """The commonest values with their counts, by falling count. A string is a `str` if it is UTF-8."""
        return self.distribution.top if self.distribution else []

    @property
    def distinct(self) -> int | None:
        """How many different values there are, exactly up to 4,096. None for a profile of format 1."""
        return self.distribution.distinct if self.distribution else None

    def percentile(self, p: float) -> float:
        """The least value that at least `p` percent do not exceed, to within 0.5% of the rank. For strings, a size.

        Args:
            p: From 0 to 100.
        """
        estimate = self.values.percentile(p)
        return self.distribution.percentile(p) if self.distribution else estimate

    def _in_unit(self, unit: str | None) -> "FeatureProfile":
        """Of the same times in a finer unit. The histogram is made anew from the ranks."""
        if not (self.unit and unit and self.distribution) or self.unit == unit:
            return self
        distribution = self.distribution.scaled(NANOSECONDS[self.unit] // NANOSECONDS[unit])
        values = HistogramBuilder()
        values.non_finite = self.values.non_finite
        if distribution.count:
            values._add_sorted(*(each.astype(np.float64) for each in distribution.ranks))
        return replace(self, values=values, distribution=distribution, unit=unit)

    def to_dict(self) -> dict[str, Any]:
        """The feature as JSON values, with percentiles and moments worked out."""
        proto, values = self.values.build(), self.values
        return {
            "dtype": self.dtype,
            **({"unit": self.unit} if self.unit else {}),
            "present": self.present,
            "lengths": sorted(self.lengths.items()),
            "length_percentiles": {str(p): length_at(self.lengths, p) for p in (*PERCENTILES, 100)},
            "step_lengths": None if self.step_lengths is None else sorted(self.step_lengths.items()),
            "hashes": self.hashes,
            **(self.distribution.to_dict() if self.distribution else {}),
            "values": {
                **{name: getattr(proto, name) for name in ("num", "min", "max", "sum", "sum_squares")},
                "bucket_limit": list(proto.bucket_limit),
                "bucket": list(proto.bucket),
                "non_finite": values.non_finite,
                "mean": values.mean,
                "stddev": values.stddev,
                "percentiles": {str(p): self.percentile(p) for p in PERCENTILES},
            },
        }

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "FeatureProfile":
        """The reverse of `to_dict`.

        Args:
            stored: What `to_dict` gave.
        """
        fields = ("num", "min", "max", "sum", "sum_squares", "bucket_limit", "bucket")
        values = HistogramBuilder.from_proto(
            HistogramProto(**{name: stored["values"][name] for name in fields})
        )
        values.non_finite = int(stored["values"]["non_finite"])
        values._deviations = float(stored["values"]["stddev"]) ** 2 * values.count
        steps = None if stored["step_lengths"] is None else _counter(stored["step_lengths"])
        hashes = (
            None
            if stored["hashes"] is None
            else np.array(stored["hashes"], int).reshape(HASH_BUCKETS).tolist()
        )
        return cls(
            str(stored["dtype"]),
            _counter(stored["lengths"]),
            steps,
            values,
            hashes,
            Distribution.from_dict(stored) if "ranks" in stored else None,
            Feature("int64", unit=stored.get("unit")).unit,
        )


def _counter(pairs: Iterable[tuple[int, int]]) -> Counter[int]:
    return Counter({int(length): int(count) for length, count in pairs})
