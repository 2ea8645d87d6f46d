"""How far two profiles of a feature are apart, and how far sampling alone could put them."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from tfgraph.accumulators.quantiles import Weighted
from tfgraph.errors import quote
from tfgraph.monitor.histogram import HistogramBuilder
from tfgraph.profiling.distribution import Distribution, Item
from tfgraph.profiling.feature import FeatureProfile

# The chance that sampling alone raises one alarm, and the matching Kolmogorov-Smirnov factor.
_FALSE_ALARM = 1e-4
_NOISE_FACTOR = math.sqrt(-math.log(_FALSE_ALARM / 2) / 2)
# A closed set has at most this many values, and each occurs this often on average.
_CLOSED_VALUES, _CLOSED_COUNT = 256, 20
_NEARLY_ALL = 0.9
_NAMED = 3


class Difference(NamedTuple):
    kind: str
    distance: float
    noise: float
    detail: str
    # Whether it is an alarm however small it is, once it is above the noise.
    is_structural: bool = False


class Side(NamedTuple):
    feature: FeatureProfile
    records: int

    @property
    def most_values(self) -> int:
        """In one record. Its values are alike, so they count as one sample."""
        return max(self.feature.lengths) * max(self.feature.step_lengths or [1])


def _spread(first: float, second: float) -> float:
    return math.sqrt(1 / first + 1 / second)


def _by_chance(own: int, other: int, found: float, tests: int = 1) -> float:
    """The noise for `found` records of a kind that all lie among `own` records, and none among the `other` ones."""
    return 0.0 if (own / (own + other)) ** found < _FALSE_ALARM / tests else 1.0


def _type(feature: FeatureProfile) -> str:
    return feature.dtype + ("" if feature.step_lengths is None else " feature list")


def differences(first: Side, second: Side) -> Iterator[Difference]:
    a, b = first.feature, second.feature
    if not a.present or not b.present:
        kind, side, other = ("added", second, first) if b.present else ("removed", first, second)
        if present := side.feature.present:
            noise = 0.0 if present == side.records else _by_chance(side.records, other.records, present)
            detail = f"{_type(side.feature)}, in {present} of {side.records} records"
            yield Difference(kind, present / side.records if noise else 1.0, noise, detail, True)
        return
    if _type(a) != _type(b):
        detail = f"{_type(a)} -> {_type(b)}; if these are inferred, read both with one schema (--schema)"
        yield Difference("type", 1.0, 0.0, detail, True)
        if a.hashes or b.hashes or (a.step_lengths is None) != (b.step_lengths is None):
            return
    yield _presence(first, second)
    noise = _NOISE_FACTOR * _spread(a.present, b.present)
    yield _between_counts(
        "lengths", *({n: c for n, c in each.lengths.items() if n} for each in (a, b)), noise=noise
    )
    if a.step_lengths and b.step_lengths:
        yield _between_counts("step lengths", a.step_lengths, b.step_lengths, noise=noise)
    yield _non_finite(first, second, noise)
    if a.values.count and b.values.count:
        yield from _of_values(first, second)
        if not a.hashes:
            yield from _out_of_range(first, second)


def _only_in_second(first: Side, second: Side, values: float) -> float:
    """The noise for so many values of a kind that the first side lacks."""
    return _by_chance(second.feature.present, first.feature.present, values / second.most_values)


def _non_finite(first: Side, second: Side, noise: float) -> Difference:
    a, b = first.feature.values, second.feature.values
    shares = [each.non_finite / max(each.non_finite + each.count, 1) for each in (a, b)]
    distance, detail = abs(shares[0] - shares[1]), "{:.1%} -> {:.1%}".format(*shares)
    if not a.non_finite and not _only_in_second(first, second, b.non_finite):
        return Difference("non-finite", distance, 0.0, f"{detail}; it was always finite", True)
    return Difference("non-finite", distance, noise, detail)


def _out_of_range(first: Side, second: Side) -> Iterator[Difference]:
    """Of the values that lie further outside the first side's range than that is wide."""
    a, b = first.feature.values, second.feature.values
    size = max(abs(a.min), abs(a.max))
    width = a.max - a.min or size
    count = _count_outside(second.feature, a.min - width, a.max + width)
    if not count:
        return
    # A few values are an alarm by their size. In a tail as heavy as Cauchy's, the largest value of one sample is
    # n times that of another as large about once in n times.
    times = max(abs(b.min), abs(b.max)) / size if size else 1.0
    own, other = second.feature.present, first.feature.present
    is_extreme = own / (own + other * times) < _FALSE_ALARM
    detail = f"{count} far outside {a.min:.6g} to {a.max:.6g}; the range is now {b.min:.6g} to {b.max:.6g}"
    noise = 0.0 if is_extreme else _only_in_second(first, second, count)
    yield Difference("range", count / b.count, noise, detail, True)


def _count_outside(feature: FeatureProfile, low: float, high: float) -> int:
    """Ranks blur a few values among very many, and buckets those that lie close together. So both are asked."""
    values = feature.values
    lefts = np.append(-np.inf, values.limits[:-1])
    counts = [
        int(values.min < low) + int(values.max > high),
        values.counts[(values.limits <= low) | (lefts > high)].sum(),
    ]
    if feature.distribution:
        ranks = feature.distribution.ranks
        counts.append(ranks.weights[(ranks.values < low) | (ranks.values > high)].sum())
    return int(min(max(counts), values.count))


def _presence(first: Side, second: Side) -> Difference:
    shares = [each.feature.present / each.records for each in (first, second)]
    distance, detail = abs(shares[0] - shares[1]), "{:.1%} -> {:.1%}".format(*shares)
    missing = second.records - second.feature.present
    if shares[0] == 1 and not _by_chance(second.records, first.records, missing):
        return Difference("presence", distance, 0.0, f"{detail}; it was always present", True)
    return Difference("presence", distance, _NOISE_FACTOR * _spread(first.records, second.records), detail)


def _of_values(first: Side, second: Side) -> Iterator[Difference]:
    a, b = first.feature, second.feature
    spread = _spread(min(a.present, a.values.count), min(b.present, b.values.count))
    noise, kind = _NOISE_FACTOR * spread, "bytes" if a.hashes else "values"
    moments = f"mean {a.values.mean:.6g} -> {b.values.mean:.6g}, stddev {a.values.stddev:.4g} -> {b.values.stddev:.4g}"
    p, q = a.distribution, b.distribution
    if p is None or q is None:
        yield Difference(kind, _between_histograms(a.values, b.values), noise, moments)
        if a.hashes and b.hashes and not any(each and _is_nearly_all_distinct(each) for each in (p, q)):
            yield _between_hashes(a.hashes, b.hashes, spread)
        return
    medians = f"median {p.percentile(50):.6g} -> {q.percentile(50):.6g}, {moments}"
    by_rank = Difference(kind, _between_ranks(p.ranks, q.ranks), noise + p.rank_error + q.rank_error, medians)
    by_name = _between_tops(p, q, spread)
    if not (a.hashes and b.hashes):
        # Two samples of floats share no value, so by name they are always far apart.
        if by_name.distance > by_name.noise:
            yield max(by_rank, by_name, key=_strength)._replace(detail=f"{medians}; {by_name.detail}")
        else:
            yield by_rank
        yield from _without_zeros(first, second, p, q)
    else:
        yield by_rank
        if not (_is_nearly_all_distinct(p) and _is_nearly_all_distinct(q)):
            # The hash buckets also see the values that are too rare to be listed.
            is_whole = p.is_listed_whole and q.is_listed_whole
            by_hash = by_name if is_whole else _between_hashes(a.hashes, b.hashes, spread)
            yield max(by_name, by_hash, key=_strength)._replace(detail=by_name.detail or by_hash.detail)
    yield from _new_values(first, second, p, q)


def _strength(difference: Difference) -> tuple[bool, float]:
    return difference.distance > difference.noise, difference.distance


def _is_nearly_all_distinct(each: Distribution) -> bool:
    return each.distinct >= _NEARLY_ALL * each.count and each.distinct >= _CLOSED_COUNT


def _largest_gap(first: np.ndarray, second: np.ndarray) -> float:
    """The Kolmogorov-Smirnov distance between two histograms with the same buckets."""
    return float(np.abs(first.cumsum() / first.sum() - second.cumsum() / second.sum()).max())


def _between_counts(kind: str, *sides: Mapping[int, int], noise: float) -> Difference:
    lengths = sorted({length for side in sides for length in side})
    first, second = (np.array([side.get(length, 0) for length in lengths]) for side in sides)
    means = (np.average(lengths, weights=each) for each in (first, second))
    return Difference(kind, _largest_gap(first, second), noise, "mean {:.4g} -> {:.4g}".format(*means))


def _between_ranks(a: Weighted, b: Weighted) -> float:
    points = np.union1d(a.values, b.values)
    first, second = (
        np.bincount(np.searchsorted(points, each.values), each.weights, len(points)) for each in (a, b)
    )
    return _largest_gap(first, second)


def _between_histograms(a: HistogramBuilder, b: HistogramBuilder) -> float:
    """Buckets are 10% wide, so a shift within one shows only in the moments, which bound the distance from below."""
    shift = (a.mean - b.mean) ** 2 if abs(a.mean - b.mean) > 1e-9 * abs(a.mean) else 0.0
    from_moments = shift / (shift + (a.stddev + b.stddev) ** 2) if shift else 0.0
    return max(_largest_gap(a.counts, b.counts), from_moments)


def _variation_noise(p: np.ndarray, q: np.ndarray, spread: float) -> float:
    """Each value adds its own expected gap."""
    return spread * (_NOISE_FACTOR + float(np.sqrt((p + q) / 2).sum()) / 2)


def _between_hashes(a: list[int], b: list[int], spread: float) -> Difference:
    p, q = (np.array(each) / sum(each) for each in (a, b))
    return Difference(
        "values", float(np.abs(p - q).sum() / 2), _variation_noise(p, q, spread), "the mix of strings"
    )


def _between_tops(a: Distribution, b: Distribution, spread: float) -> Difference:
    """The total variation distance, as far as the listed counts prove it."""
    counts = dict(a.top), dict(b.top)
    values = list(counts[0] | counts[1])
    p, q = (
        np.array([own.get(each, 0) for each in values]) / side.count
        for own, side in zip(counts, (a, b), strict=True)
    )
    gaps = np.maximum(np.maximum(p - q - b.shortfall / b.count, q - p - a.shortfall / a.count), 0)
    most = [n for n in np.argsort(-gaps, kind="stable")[: 3 * _NAMED].tolist() if gaps[n]]
    groups = {
        "came": [f"{_name(values[n])} {q[n]:.1%}" for n in most if not p[n]],
        "went": [f"{_name(values[n])} {p[n]:.1%}" for n in most if not q[n]],
        "moved": [f"{_name(values[n])} {p[n]:.1%} -> {q[n]:.1%}" for n in most if p[n] and q[n]],
    }
    # Among many equal gaps, those that came may all stand last.
    if not groups["came"] and (came := np.flatnonzero((p == 0) & (gaps >= gaps.max()) & (gaps > 0))).size:
        groups["came"] = [f"{_name(values[n])} {q[n]:.1%}" for n in came[:_NAMED]]
    detail = "; ".join(f"{what}: {', '.join(listed[:_NAMED])}" for what, listed in groups.items() if listed)
    return Difference("values", float(gaps.sum() / 2), _variation_noise(p, q, spread), detail)


def _name(value: Item) -> str:
    return quote(f"{value:.7g}" if isinstance(value, float) else str(value)[:40])


def _names(values: Iterable[Item]) -> str:
    listed = list(values)
    return ", ".join(map(_name, listed[:_NAMED])) + (
        f" and {len(listed) - _NAMED} more" if len(listed) > _NAMED else ""
    )


def _new_values(first: Side, second: Side, a: Distribution, b: Distribution) -> Iterator[Difference]:
    if a.is_listed_whole and a.distinct <= min(_CLOSED_VALUES, a.count / _CLOSED_COUNT):
        known, sizes = dict(a.top), (second.feature.present, first.feature.present)
        new = {
            value: count
            for value, count in b.top
            if value not in known and not _by_chance(*sizes, count / second.most_values, a.distinct + 1)
        }
        if new:
            yield Difference("new values", sum(new.values()) / b.count, 0.0, f"came: {_names(new)}", True)


def _without_zeros(first: Side, second: Side, a: Distribution, b: Distribution) -> Iterator[Difference]:
    counts = [each.count - each.zeros for each in (a, b)]
    if 2 * a.zeros < a.count or not counts[0]:
        return
    samples = [max(count / side.most_values, 1) for count, side in zip(counts, (first, second), strict=True)]
    if not counts[1]:
        noise = _by_chance(first.feature.present, second.feature.present, samples[0])
        share = counts[0] / a.count
        yield Difference("non-zero values", share if noise else 1.0, noise, f"{share:.1%} -> none", True)
    else:
        noise = _NOISE_FACTOR * _spread(*samples) + a.rank_error + b.rank_error
        means = (np.average(each.others.values, weights=each.others.weights) for each in (a, b))
        yield Difference(
            "non-zero values",
            _between_ranks(a.others, b.others),
            noise,
            "mean {:.4g} -> {:.4g}".format(*means),
        )
