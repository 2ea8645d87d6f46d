"""How time and memory grow. Each figure that depends on a cold start comes from a new process."""

import json
import statistics
import sys
import time
from collections import deque
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

import tfgraph as tg
from benchmarks import fitting, tables, taxi
from benchmarks.measure import in_new_process, peak_megabytes
from benchmarks.workloads import TEXT


def _child(job, *files):
    start = time.perf_counter()
    source = tg.read(files)
    if job == "taxi":
        prep = taxi.Job(files[0], taxi.NUMBERS, taxi.WORDS).pipeline().fit(source)
        deque(prep.dataset(source, batch_size=4096), 0)
    elif job == "profile":
        tg.profile(source)
    elif job == "fit":
        fitting.pipeline(source.schema).fit(source)
    else:
        keys = [key for key, feature in source.schema.items() if None in feature.shape]
        steps = [tg.Truncate(keys, 256), tg.Pad(keys, tg.FixedLength(256))] if keys else []
        prep = tg.Pipeline(*steps).compile(source.schema)
        for _ in prep.dataset(source, batch_size=256, shuffle=8192 if job == "buffer" else True):
            pass
    print(json.dumps([time.perf_counter() - start, peak_megabytes()]))


def _compile_seconds(features):
    """Through to the FunctionDef, since planning alone is too quick to time."""
    schema = tg.Schema({f"f{i}": tg.Feature("int64", (None,)) for i in range(features)})
    start = time.perf_counter()
    prep = tg.Pipeline(tg.Truncate(tg.ByPrefix("f"), 16), tg.Pad(strategy=tg.FixedLength(16))).compile(schema)
    assert len(prep.graph_function.function_def.signature.output_arg) == 2 * features
    return time.perf_counter() - start


def _one_parquet(folder, times):
    """One file with one row group, which is the hardest to stream."""
    path = Path(folder, f"text-{times}.parquet")
    if not path.exists():
        table = pa.concat_tables([pq.read_table(each) for each in tables.text_as_parquet(folder)] * times)
        pq.write_table(table, path, row_group_size=len(table))
    return path


def scaling(bench):
    files = TEXT.files(bench.folder)
    print("\nscaling")
    jobs = {job: (job, files, files * 10) for job in ("buffer", "permutation", "profile")} | {
        "Parquet": ("buffer", [_one_parquet(bench.folder, 1)], [_one_parquet(bench.folder, 10)]),
        "CSV": ("buffer", *([tables.census_as_csv(bench.folder, n * tables.CENSUS_ROWS)] for n in (1, 10))),
    }
    census = fitting.census_records(bench.folder)
    jobs |= {f"census {job}": (job, census, census * 10) for job in ("fit", "profile")}
    for name, suffix in ("Parquet", "parquet"), ("CSV", "csv"):
        sizes = ([taxi.trips_file(bench.folder, suffix, rows)] for rows in (taxi.ROWS // 5, taxi.ROWS * 2))
        jobs[f"taxi from {name}, read, fit and an epoch"] = ("taxi", *sizes)
    for name, (job, *sizes) in jobs.items():
        (short, small), (long, large) = (in_new_process("benchmarks.scaling", job, *each) for each in sizes)
        bench.report("scaling", f"{name}: time at 10x the records", long / short, at_most=11)
        bench.report("scaling", f"{name}: peak memory at 10x the records", large / small, at_most=1.2)
    _compile_seconds(10)
    hundred = statistics.median(_compile_seconds(100) for _ in range(3))
    bench.report(
        "scaling", "compile time: 1,000 / 100 features", _compile_seconds(1000) / hundred, at_most=12
    )


if __name__ == "__main__":
    _child(*sys.argv[1:])
