"""Standardize."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfgraph.accumulators.base import Accumulator, Arrays
from tfgraph.accumulators.keyed_moments import KeyedMoments
from tfgraph.accumulators.list_moments import ListMoments
from tfgraph.accumulators.moments import Moments
from tfgraph.columns.search import Search
from tfgraph.compiler.scope import Scope
from tfgraph.compiler.step import register
from tfgraph.compiler.values import Value
from tfgraph.errors import SchemaError, quote
from tfgraph.limits import Limits
from tfgraph.schema import Feature
from tfgraph.steps._constants import numbers
from tfgraph.steps._fitted import FittedKeys, brief_numbers, change_values
from tfgraph.steps.numeric._scaling import ScaleListsOp, ScaleOp
from tfgraph.steps.numeric._series import SeriesOp, SeriesScaleOp


@register
@dataclass(frozen=True, repr=False)
class Standardize(FittedKeys):
    """Gives float32 with the mean 0 and the deviation 1, for each channel of a fixed last axis. A constant gives 0.

    Args:
        keys: A name, a list of names or a key selection.
        mean: A number, or one for each channel. By default it is fitted.
        stddev: The same, for the population's standard deviation.
        per_channel: Whether each place of the last axis has statistics of its own. By default those of a fixed axis
            have, and those of a variable one have not, but lists that all have one length are then an error.
        by: A feature that names each record's series, which is then scaled by its own statistics. An unseen series
            is scaled by those of all.
        like: A key that an earlier Standardize has scaled. These keys are scaled in the same way, by series too.

    >>> source = tg.read({"x": [1, 3]})
    >>> x = tg.Pipeline(tg.Standardize("x")).fit(source)({"x": [1, 2, 4]})["x"]
    >>> x.shape, x.numpy().tolist()
    (TensorShape([3]), [-1.0, 0.0, 2.0])
    """

    _: KW_ONLY
    mean: float | Sequence[float] | None = None
    stddev: float | Sequence[float] | None = None
    per_channel: bool | None = None
    by: str | None = None
    like: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("mean", "stddev"):
            if getattr(self, name) is not None:
                given = numbers(f"Standardize: {name}", getattr(self, name))
                self._set(name, tuple(given.tolist()) if given.ndim else given.item())
        if self.stddev is not None and np.min(self.stddev) < 0:
            raise SchemaError(f"Standardize: stddev must be 0 or more, not {self.stddev}.")
        if not isinstance(self.per_channel, bool | None):
            raise SchemaError(f"Standardize: per_channel takes True or False, not {self.per_channel!r}.")
        if self.per_channel is False and any(np.size(each or 0) > 1 for each in (self.mean, self.stddev)):
            raise SchemaError("Standardize: with per_channel=False, mean= and stddev= take one number each.")
        for name in (each for each in ("by", "like") if getattr(self, each) is not None):
            if not isinstance(getattr(self, name), str):
                cross = " To tell series by several, cross them first with Hash(keys, buckets, into=)." * (
                    name == "by"
                )
                raise SchemaError(
                    f"Standardize: {name} takes the name of one feature, not {getattr(self, name)!r}.{cross}"
                )
            if self.mean is not None or self.stddev is not None:
                raise SchemaError(
                    f"Standardize: {name}= says where the statistics come from. Leave out mean= and stddev=."
                )

    def value_keys(self, scope: Scope) -> list[str]:
        return [*super().value_keys(scope), *(each for each in [self.by] if each in scope.features)]

    def plan(self, scope: Scope) -> None:
        found, series = self.numeric_names(scope), None if self.by is None else _series_key(scope, self.by)
        earlier = None if self.like is None else self._earlier(scope, self.like, series)
        for name in found:
            if self.per_channel and scope[name].padded and _ends_in_lists(scope[name]):
                raise SchemaError(
                    f"{quote(name)} is already padded, which hides its channels. Swap the steps: put this one first."
                )
            if earlier:
                self._check_alike(scope, name, earlier)
                self._apply(scope, name, earlier)
                # It must wait for whatever the earlier step still has to learn.
                scope.analyzers = [
                    replace(each, outputs=(*each.outputs, scope[name]))
                    if earlier.made in each.outputs
                    else each
                    for each in scope.analyzers
                ]
            elif series:
                self._learn_by_series(scope, name, series)
            elif self.mean is not None and self.stddev is not None:
                self._refuse_unit_range(scope, name)
                self._apply_overall(scope, name, None)
            else:
                self.learn(
                    scope,
                    [name],
                    partial(self._accumulator, scope[name]),
                    partial(self._apply_overall, scope),
                )

    def _earlier(self, scope: Scope, like: str, series: Value | None) -> "_Scaling":
        if like not in scope.scalings:
            raise SchemaError(
                f"like= names {quote(like)}, which no earlier step has standardized. Put a Standardize of it first."
            )
        earlier: _Scaling = scope.scalings[like]
        if series is None:
            return earlier
        if earlier.series is None or (series.feature.dtype == tf.string) != (
            earlier.series.feature.dtype == tf.string
        ):
            raise SchemaError(
                f"{quote(like)} was not scaled by such series as {quote(series.key)} holds. Leave by= out."
            )
        return earlier._replace(series=series)

    def _check_alike(self, scope: Scope, name: str, earlier: "_Scaling") -> None:
        own = _changes(scope, scope[name])
        if None not in (*own, *earlier.changes) and own != earlier.changes:
            raise SchemaError(
                f"{quote(name)} and {quote(str(self.like))} have not been through the same Log or scaling, so the "
                "statistics of one do not suit the other. Name both in each such step."
            )

    def _learn_by_series(self, scope: Scope, name: str, series: Value) -> None:
        before, title = scope[name], f"{name} by {self.by}"
        if self.per_channel and _ends_in_lists(before):
            raise SchemaError(
                f"With by=, the channels of {quote(name)} need a fixed axis. Put a Reshape first."
            )

        def apply(name: str, known: Arrays | None) -> None:
            self._apply(scope, name, _Scaling(self._overall(known), series, self.learnt(scope, title)))

        self.learn(scope, [name], partial(self._accumulator, before), apply)
        if title not in self.state:
            slots = 1 if self.per_channel is False else _channels(before) or 1
            moments = partial(KeyedMoments, series.feature.dtype, before.feature.dtype, slots)
            self.analyze(scope, title, [series, before], (scope[name],), moments)

    def _accumulator(self, value: Value, _: Limits) -> Accumulator:
        dtype = value.feature.dtype
        if self.per_channel is False:
            return Moments(dtype)
        return (
            ListMoments(dtype, bool(self.per_channel))
            if _ends_in_lists(value)
            else Moments(dtype, _channels(value))
        )

    def _refuse_unit_range(self, scope: Scope, name: str) -> None:
        feature, numbers = scope[name].feature, np.append(np.asarray(self.mean), np.asarray(self.stddev))
        is_image = feature.dtype == tf.uint8 and feature.shape[2:] in ((1,), (3,), (4,))
        if is_image and not scope[name].holds_classes and ((numbers > 0) & (numbers < 1)).all():
            scope.refuse(
                f"{quote(name)} has values up to 255, but mean= and stddev= suit values up to 1. Multiply both by 255. "
                "If its values really end at 1, Cast it to float32 first."
            )

    def _overall(self, known: Arrays | None) -> Arrays:
        return {
            each: np.array(given if given is not None else known[each] if known else 0, np.float64)
            for each, given in (("mean", self.mean), ("stddev", self.stddev))
        }

    def _apply_overall(self, scope: Scope, name: str, known: Arrays | None) -> None:
        self._apply(scope, name, _Scaling(self._overall(known)))

    def _apply(self, scope: Scope, name: str, scaling: "_Scaling") -> None:
        before, found = scope[name], scaling.overall
        channels, by_lists = (
            _channels(before),
            self.per_channel and _ends_in_lists(before) and not scaling.series,
        )
        if by_lists:
            channels = max(each.size for each in found.values())
        for each, array in found.items():
            if array.shape not in ((), (1,), (channels,)):
                raise SchemaError(
                    f"{quote(self.like) + ' has statistics of' if self.like else each + '= has'} {array.size} numbers, "
                    f"but {quote(name)} is {before.feature}. Give one, or one for each channel of a fixed last axis. "
                    "For lists of one length, add per_channel=True."
                )
        fitted = f"mean {brief_numbers(found['mean'])}, stddev {brief_numbers(found['stddev'])}"
        if scaling.series:
            _scale_by_series(scope, name, scaling, fitted)
        else:
            kind = ScaleListsOp if by_lists and any(each.ndim for each in found.values()) else ScaleOp
            change_values(scope, name, op := kind(found["mean"], found["stddev"], fitted), tf.float32, found)
            scope.can_undo(before, scope[name], op.undo)
        scope.scalings[name] = scaling._replace(made=scope[name], changes=_changes(scope, before))


class _Scaling(NamedTuple):
    overall: Arrays
    series: Value | None = None
    by_series: Arrays | None = None  # None also while it is unknown.
    made: Value | None = None
    changes: tuple[object, ...] = ()


def _changes(scope: Scope, value: Value) -> tuple[object, ...]:
    """The steps that have changed its units, with None for one that may have."""
    return tuple(each.kind for each in scope.inverses.get(value, ()))


def _series_key(scope: Scope, by: str) -> Value:
    if scope[by].feature.shape or scope[by].feature.dtype.is_floating:
        raise SchemaError(
            f"by= takes a feature with one string or integer, but {quote(by)} is {scope[by].feature}."
        )
    return scope[by]


def _scale_by_series(scope: Scope, name: str, scaling: _Scaling, fitted: str) -> None:
    before, known, overall = scope[name], scaling.by_series, scaling.overall
    assert scaling.series is not None
    if before.late or scaling.series.late:
        raise SchemaError(
            f"{quote(name)} is scaled by series, which padding hides. Swap the steps: put this one first."
        )
    keys, tables = known["values"] if known else np.zeros(0, object), {}
    for each, last in overall.items():
        own = np.where(known["count"] > 0, known[each], last) if known else np.zeros((0, last.size))
        tables[each] = np.concatenate([own, np.broadcast_to(last, (1, own.shape[1]))])
    numbers = scope.new(scaling.series.key, Feature(tf.int64), hidden=True)
    scope.emit(SeriesOp(Search(keys)), [scaling.series], [numbers])
    op = SeriesScaleOp(tables["mean"], tables["stddev"], f"{len(keys)} series; overall {fitted}")
    shown = {f"series_{each}": table[:-1].reshape(-1, *overall[each].shape) for each, table in tables.items()}
    change_values(scope, name, op, tf.float32, {**overall, "series": keys, **shown}, numbers)
    scope.can_undo(before, scope[name], op.undo, numbers)


def _ends_in_lists(value: Value) -> bool:
    """Whether the last axis is a variable one, or was so before a Pad."""
    return bool(value.feature.shape) and _channels(value) is None


def _channels(value: Value) -> int | None:
    """The size of the last axis, if that is fixed and was so before any padding."""
    shape = value.feature.shape[len(value.mask.feature.shape) if value.mask else 0 :]
    return shape[-1] if shape else None
