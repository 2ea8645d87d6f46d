"""A profile, and its file format."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tfgraph import markup, storage
from tfgraph.errors import DataError, SchemaError, printable, quote, quote_all
from tfgraph.grids import counted
from tfgraph.monitor.events import EventWriter
from tfgraph.monitor.histogram import HistogramBuilder
from tfgraph.profiling import printing, tables
from tfgraph.profiling.advice import Advice, advise
from tfgraph.profiling.feature import FeatureProfile
from tfgraph.profiling.joint import Group, JointLengths, Together, groups_of
from tfgraph.profiling.joint_advice import JointAdviser
from tfgraph.profiling.showing import profile_html

FORMAT, VERSION = "tfgraph-profile", 2


@dataclass(repr=False)
class Profile:
    """What one pass saw of each feature. `tg.profile` makes one. It prints as a table, with a row for each.

    Args:
        records: How many records were read, or with a pipeline, how many it gave.
        features: The statistics of each key.
        joint: For each group of `together=`, the counts behind its advice.
    """

    records: int
    features: dict[str, FeatureProfile]
    joint: list[JointLengths] = field(default_factory=list, compare=False)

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

    def _worst(self) -> tuple["Profile", tables.Features]:
        """The profile of the features to show first, and the other features."""
        worst, rest = tables.worst_and_rest(self.features, [key for each in self.joint for key in each.keys])
        return replace(self, features=dict(worst)), rest

    def _lines(self, more: str, buckets: int = 4, unfolded: bool = False) -> Iterator[printing.Line]:
        """`more` names what shows the features that are left out."""
        shown, rest = (self, {}) if unfolded else self._worst()
        yield from printing.lines(self.records, shown.features, rest, shown.advice(buckets))
        if rest:
            yield printing.Line(f"\n{more} shows the other {counted(len(rest), 'feature')}.")

    def __repr__(self) -> str:
        return "\n".join(line.text for line in self._lines("save_html(path)"))

    def _repr_html_(self, buckets: int = 4, unfolded: bool = False) -> str:
        shown, rest = (self, {}) if unfolded else self._worst()
        return profile_html(self.records, shown.features, rest, shown.advice(buckets))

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

    def save_html(self, path: storage.PathLike, *, buckets: int = 4, unfolded: bool = False) -> None:
        """Writes the profile as one page, which needs no network and has no script.

        Args:
            path: The file to write. One that is there is replaced.
            buckets: The most widths in the advice that uses `Buckets`.
            unfolded: Shows every feature with its advice. By default, all but the worst 40 are behind a fold.
        """
        page = markup.page("tfgraph profile", self._repr_html_(buckets, unfolded))
        storage.write_bytes(path, page.encode())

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
