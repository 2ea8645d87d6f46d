"""Tables against Polars: numbers are scaled and filled, and strings get a vocabulary."""

from collections import deque
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import tensorflow as tf

import tfgraph as tg

TRIPS = Path(__file__).parents[2] / "shared/tables/taxi.parquet"
ROWS, ROW_GROUP = 4_000_000, 131_072
NUMBERS = ["fare", "trip_miles", "trip_seconds", "dropoff_latitude", "dropoff_community_area"]
WORDS = ["payment_type", "company"]


def _trips():
    """Made-up rows of the same kinds stand in where the real ones are not beside the checkout."""
    if TRIPS.exists():
        return pq.read_table(TRIPS).replace_schema_metadata(None)
    rng, names = np.random.default_rng(0), [*NUMBERS, *(f"other_{n}" for n in range(11))]
    numbers = {
        each: pa.array(rng.gamma(2, 9, 10_000).round(4), mask=rng.random(10_000) < 0.04) for each in names
    }
    return pa.table(numbers | {each: [f"{each} {n}" for n in rng.zipf(2, 10_000) % 60] for each in WORDS})


def written(path, parts):
    """`parts` is a function that gives the row groups."""
    if not path.exists():
        draft = path.with_name("draft")
        if path.suffix == ".csv":
            with draft.open("wb") as file:
                for number, part in enumerate(parts()):
                    pl.from_arrow(part).write_csv(file, include_header=not number)
        else:
            with pq.ParquetWriter(draft, next(parts()).schema) as writer:
                for part in parts():
                    writer.write_table(part)
        draft.rename(path)
    return path


def trips_file(folder, suffix, rows=ROWS):
    def parts():
        trips, rng = _trips(), np.random.default_rng(0)
        for start in range(0, rows, ROW_GROUP):
            yield trips.take(rng.integers(len(trips), size=min(ROW_GROUP, rows - start)))

    return written(Path(folder, f"taxi-{rows}.{suffix}"), parts)


@dataclass
class Job:
    path: Path
    numbers: list
    words: list

    def pipeline(self):
        steps = [tg.Standardize(self.numbers), tg.Fill(self.numbers, 0)] if self.numbers else []
        return tg.Pipeline(
            tg.Select(*self.numbers, *self.words), *steps, *[tg.Vocabulary(each) for each in self.words]
        )

    def scan(self):
        return pl.scan_csv(self.path) if self.path.suffix == ".csv" else pl.scan_parquet(self.path)

    def polars_fit(self):
        """The means and deviations, and each vocabulary in tfgraph's order."""
        frame, numbers = self.scan(), pl.col(self.numbers)
        moments = frame.select(numbers.mean().name.suffix(" mean"), numbers.std(0).name.suffix(" stddev"))
        counts = [
            frame.group_by(each).len().drop_nulls().sort(["len", each], descending=[True, False])
            for each in self.words
        ]
        found, *counts = pl.collect_all([moments, *counts])
        return found, {each: own[each] for each, own in zip(self.words, counts, strict=True)}

    def polars_query(self, fitted):
        moments, vocabularies = fitted
        scaled = (
            ((pl.col(each) - moments[f"{each} mean"][0]) / moments[f"{each} stddev"][0])
            .fill_null(0)
            .cast(pl.Float32)
            for each in self.numbers
        )
        ids = (
            pl.col(each).replace_strict(
                own, np.arange(len(own)) + 1, default=len(own) + 1, return_dtype=pl.Int64
            )
            for each, own in vocabularies.items()
        )
        return self.scan().select(*scaled, *ids)


def _slices(frames, batch):
    for frame in frames:
        arrays = {each.name: each.to_numpy() for each in frame.get_columns()}
        for start in range(0, len(frame), batch):
            yield {key: tf.constant(each[start : start + batch]) for key, each in arrays.items()}


def polars_batches(query, batch):
    return _slices(query.collect_batches(chunk_size=ROW_GROUP), batch)


def _epoch(batches):
    return lambda: deque(batches(), 0)


def _sums(batches):
    totals = {}
    for batch in batches:
        totals = {key: totals.get(key, 0) + np.abs(each).sum(dtype=np.float64) for key, each in batch.items()}
    return [totals[key] for key in sorted(totals)]


def _compare(bench, work, job, targets, fit_target):
    """`targets` is by the size of a batch."""
    source, fitted = tg.read(job.path), job.polars_fit()
    prep, query = job.pipeline().fit(source), job.polars_query(fitted)
    jobs = {"fit": lambda: job.pipeline().fit(source), "Polars' fit": job.polars_fit}
    for batch in targets:
        ours = prep.dataset(source, batch_size=batch)
        for own, theirs in islice(zip(ours, polars_batches(query, batch), strict=True), 3):
            assert own.keys() == theirs.keys()
            for key in own:
                np.testing.assert_allclose(own[key], theirs[key], atol=1e-4, rtol=1e-5, err_msg=key)
        jobs[f"batches of {batch}"] = _epoch(lambda ours=ours: ours)
        jobs[f"Polars at {batch}"] = _epoch(lambda batch=batch: polars_batches(query, batch))
    np.testing.assert_allclose(_sums(ours), _sums(polars_batches(query, batch)), rtol=1e-5)
    ratios = [(f"batches of {batch}", f"Polars at {batch}", target) for batch, target in targets.items()]
    bench.times(work, jobs, [*ratios, ("fit", "Polars' fit", fit_target)])
    return source, prep, query


def taxi(bench):
    job = Job(trips_file(bench.folder, "parquet"), NUMBERS, WORDS)
    source, prep, query = _compare(bench, "taxi, Parquet", job, {256: 1.2, 4096: 0.6}, 0.33)
    frame, cached = query.collect(), prep.dataset(source, batch_size=4096, shuffle=True, cache=True)

    def shuffled():
        return _slices([frame.sample(fraction=1, shuffle=True)], 4096)

    np.testing.assert_allclose(_sums(cached), _sums(shuffled()), rtol=1e-5)
    jobs = {"cached and permuted": _epoch(lambda: cached), "Polars in memory": _epoch(shuffled)}
    bench.times("taxi, shuffled", jobs, [("cached and permuted", "Polars in memory", 0.7)])
    _compare(bench, "taxi, CSV", Job(trips_file(bench.folder, "csv"), NUMBERS, WORDS), {4096: 0.3}, 0.5)


def wide_table(bench):
    names = [f"x{number}" for number in range(500)]

    def parts():
        rng = np.random.default_rng(0)
        return (pa.table({each: rng.normal(size=2**15).round(2) for each in names}) for _ in range(4))

    job = Job(written(Path(bench.folder, "wide.parquet"), parts), names, [])
    _compare(bench, "500 columns, Parquet", job, {4096: None}, None)


def many_strings(bench):
    def parts():
        users = (
            pl.Series(np.random.default_rng(0).permutation(ROWS) % 10**6)
            .cast(pl.String)
            .str.pad_start(12, "u")
        )
        table = pa.table({"user": users.to_arrow(), "x": np.arange(ROWS) % 100 / 4})
        return (table[start : start + ROW_GROUP] for start in range(0, ROWS, ROW_GROUP))

    job = Job(written(Path(bench.folder, "users.parquet"), parts), ["x"], ["user"])
    _compare(bench, "a million strings, Parquet", job, {4096: None}, None)


def large_csv(bench):
    """Just under 1 GiB, so that every row is read."""
    path = trips_file(
        bench.folder, "csv", int(0.99 * 2**30 / trips_file(bench.folder, "csv").stat().st_size * ROWS)
    )
    jobs = {"read": lambda: tg.read(path), "pyarrow's read_csv": lambda: pyarrow.csv.read_csv(path)}
    bench.times("the types of 1 GiB of CSV", jobs, [("read", "pyarrow's read_csv", 0.5)])
