"""The splits that must see all the records before they know the side of one."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from tfgraph.errors import SchemaError, quote, whole_number
from tfgraph.order import sides
from tfgraph.order.listed import NO_SIDE, ListedSubset, SideTable
from tfgraph.order.splits import bounds_of
from tfgraph.sources.held import edges
from tfgraph.sources.held.columns import Held, check_order, group_keys, held
from tfgraph.sources.held.window_source import WindowSource
from tfgraph.sources.held.windows import Futures
from tfgraph.sources.source import Source


def by_strata(source: Source, fractions: object, stratify: object, seed: int) -> tuple[Source, ...]:
    bounds, seed = bounds_of(fractions), whole_number("split: seed", seed, None)
    keys, source = group_keys(source, "split", "stratify", stratify), source.pinned()
    if futures := _futures_of(source):
        raise futures.overlapping()
    records = held(source, "split", None, keys)
    found = sides.stratified(records.groups, records.ids, bounds[1:-1], seed, source.split_depth)
    return _sources(
        source, records, found, _may_be_empty(bounds), "there are too few. Give it a larger fraction"
    )


def by_fractions(source: Source, fractions: object, order: str) -> tuple[Source, ...]:
    bounds, source = bounds_of(fractions), source.pinned()
    records = _in_order(source, order)
    found = _cut(source, records, sides.at_edges(sides.edges_of(records.times, bounds[1:-1])))
    cause = f"{quote(order)} has too few different values. Give it a larger fraction"
    return _sources(source, records, found, _may_be_empty(bounds), cause)


def at_edges(source: Source, at: object, order: str) -> tuple[Source, ...]:
    check_order(source, "split", order)
    exact, source = edges.exact_edges(at, order, source.schema[order]), source.pinned()
    records = _in_order(source, order)
    cut = sides.at_edges([edges.comparable(each, records.times.dtype, records.unit) for each in exact])
    cause = f"no value of {quote(order)} lies on it, with at={at!r}. Move the edges"
    return _sources(source, records, _cut(source, records, cut), [False] * (len(exact) + 1), cause)


def before_last(source: Source, last: object, order: str, within: object) -> tuple[Source, ...]:
    count, source = whole_number("split: last", last, 1), source.pinned()
    records = _in_order(source, order, group_keys(source, "split", "within", within))
    found = _cut(source, records, sides.before_last(count, records.groups, records.times, records.ids))
    cause = f"no group has more than last={count} records. Lower it, or check within="
    return _sources(source, records, found, [False, False], cause)


def _may_be_empty(bounds: Sequence[float]) -> list[bool]:
    return [low == high for low, high in pairwise(bounds)]


def _futures_of(source: Source) -> Futures | None:
    if isinstance(source, WindowSource):
        return source.futures
    if source.has_futures:
        raise SchemaError(
            "split: this mixture has windows with a horizon, whose futures must not reach another side. Split each "
            "source, and mix the sides."
        )
    return None


def _in_order(source: Source, order: str, within: Sequence[str] = ()) -> Held:
    check_order(source, "split", order)
    if not (futures := _futures_of(source)):
        return held(source, "split", order, within)
    futures.check_cut(order, within)
    records = held(source, "split", None, within)
    return Held(records.ids, futures.first_times(records.ids), futures.unit, records.groups, {})


def _cut(source: Source, records: Held, cut: sides.Cut) -> np.ndarray:
    """A window whose future ends on a later side is on none."""
    found = cut(records.times, records.ids)
    if futures := _futures_of(source):
        found[cut(*futures.last_rows(records.ids)) != found] = NO_SIDE
    return found


def _sources(
    source: Source, records: Held, found: np.ndarray, may_be_empty: Sequence[bool], cause: str
) -> tuple[Source, ...]:
    table = SideTable.of(records.ids, found)
    dropped = " A window whose future reaches the next side is dropped." * source.has_futures
    return tuple(
        source.subset(
            ListedSubset(
                table,
                side,
                np.count_nonzero(found == side) / max(len(found), 1),
                source.split_depth,
                f"split: side {side} of {source!r} got no record, since {cause}.{dropped}",
                each,
            )
        )
        for side, each in enumerate(may_be_empty)
    )
