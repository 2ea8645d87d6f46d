"""A profile, and its file format."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tfgraph import storage
from tfgraph.errors import DataError, SchemaError, printable, quote, quote_all
from tfgraph.monitor.events import EventWriter
from tfgraph.monitor.histogram import HistogramBuilder, HistogramProto
from tfgraph.profiling.advice import Advice, advise, length_at
from tfgraph.profiling.distribution import Distribution, Item
from tfgraph.profiling.joint import Group, JointLengths, Together, groups_of
from tfgraph.profiling.joint_advice import JointAdviser

FORMAT, VERSION = "tfgraph-profile", 2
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
    """

    dtype: str
    lengths: Counter[int] = field(default_factory=Counter)
    step_lengths: Counter[int] | None = None
    values: HistogramBuilder = field(default_factory=HistogramBuilder)
    hashes: list[int] | None = None
    distribution: Distribution | None = None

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

    def to_dict(self) -> dict[str, Any]:
        """The feature as JSON values, with percentiles and moments worked out."""
        proto, values = self.values.build(), self.values
        return {
            "dtype": self.dtype,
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
        )


def _counter(pairs: Iterable[tuple[int, int]]) -> Counter[int]:
    return Counter({int(length): int(count) for length, count in pairs})


@dataclass
class Profile:
    """What one pass saw of each feature. `tg.profile` makes one.

    Args:
        records: How many records were read, or with a pipeline, how many it gave.
        features: The statistics of each key.
        joint: For each group of `together=`, the counts behind its advice.
    """

    records: int
    features: dict[str, FeatureProfile]
    joint: list[JointLengths] = field(default_factory=list, repr=False, compare=False)

    def advice(self, buckets: int = 4, *, together: Together | None = None) -> dict[str, list[Advice]]:
        """Steps to paste, with the padding that they waste.

        Args:
            buckets: The most widths in the advice that uses `Buckets`.
            together: Which of the groups that `tg.profile(together=)` counted to advise on. By default, all.

        Returns:
            The choices for each group, under its keys joined by commas, and then for each other feature whose
            length varies.
        """
        groups, found = self._groups(together), {}
        for joint in groups if self.records else ():
            features = [self.features[key] for key in joint.keys]
            can_pack = all(len(each.step_lengths or ()) <= 1 for each in features)
            sizes = [max(each.step_lengths or [1]) for each in features] if can_pack else None
            adviser = JointAdviser(joint, [each.lengths for each in features])
            found[",".join(joint.keys)] = adviser.advise(buckets, sizes)
        grouped = {key for joint in groups for key in joint.keys}
        for key, feature in self.features.items():
            if key not in grouped and len(+feature.lengths) > 1 and max(feature.lengths) > 1:
                found[key] = advise(
                    key, feature.lengths, buckets, packable=len(feature.step_lengths or ()) <= 1
                )
        return found

    def _groups(self, together: Together | None) -> list[JointLengths]:
        return self.joint if together is None else list(map(self._group, groups_of(together, self.features)))

    def _group(self, keys: Group) -> JointLengths:
        for each in self.joint:
            if set(each.keys) == set(keys):
                return each.in_order_of(keys)
        raise SchemaError(
            f"This profile has no joint lengths of {quote_all(keys)}, which are counted while the records are "
            f"read. Profile the data again, with together={list(keys)} (--together {printable(','.join(keys))})."
        )

    def to_dict(self) -> dict[str, Any]:
        """The profile as JSON values, as `save` writes it."""
        features = {key: feature.to_dict() for key, feature in self.features.items()}
        joint = {"together": [each.to_dict() for each in self.joint]} if self.joint else {}
        return {"format": FORMAT, "version": VERSION, "records": self.records, "features": features, **joint}

    def save(self, path: storage.PathLike) -> None:
        """Writes the profile as JSON.

        Args:
            path: The file to write. One that is there is replaced.
        """
        storage.write_bytes(path, json.dumps(self.to_dict()).encode() + b"\n")

    @classmethod
    def load(cls, path: storage.PathLike) -> "Profile":
        """Reads a saved profile.

        Args:
            path: A file from `save` or from `tfgraph profile --out`.
        """
        data = storage.read_bytes(path)
        try:
            stored = json.loads(data)
            kind, version = stored["format"], stored["version"]
            if not isinstance(kind, str) or not isinstance(version, int | float | str):
                raise TypeError("it names no format and version")
            if kind == FORMAT and version in range(1, VERSION + 1):
                features = {key: FeatureProfile.from_dict(each) for key, each in stored["features"].items()}
                joint = [JointLengths.from_dict(each, features) for each in stored.get("together", ())]
                return cls(int(stored["records"]), features, joint)
        except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError) as error:
            raise DataError(
                f"{quote(path)} is not a whole tfgraph profile ({type(error).__name__}: "
                f"{storage.reason(error)[:300]}). Write it again with tfgraph profile --out."
            ) from None
        raise DataError(
            f"{quote(path)} has the format {quote(kind)}, version {quote(version)}, but this release reads "
            f"{FORMAT} up to version {VERSION}. Upgrade tfgraph."
        )

    def write_summaries(self, logdir: storage.PathLike) -> None:
        """Writes the histograms for TensorBoard, at step 0.

        Args:
            logdir: The folder for the event file. It is made if need be.
        """
        histograms, scalars = {}, {}
        for key, feature in self.features.items():
            lengths = histograms[f"{key}/lengths"] = HistogramBuilder()
            if feature.lengths:
                ordered = np.array(sorted(feature.lengths.items()), np.float64)
                lengths._add_sorted(ordered[:, 0], ordered[:, 1])
            histograms[f"{key}/{'bytes' if feature.dtype == 'string' else 'values'}"] = feature.values
            scalars[f"{key}/present_fraction"] = feature.present / max(self.records, 1)
            scalars[f"{key}/non_finite"] = feature.values.non_finite
        events = EventWriter(logdir)
        events.write(0, histograms, scalars)
        events.close()
