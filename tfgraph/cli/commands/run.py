import argparse
import time
from collections import Counter
from contextlib import nullcontext
from dataclasses import fields
from itertools import islice

import numpy as np
import tensorflow as tf

from tfgraph.cli import display, loading
from tfgraph.compiler.values import MASK, ROW_MASK, SEGMENT_IDS
from tfgraph.dataset.options import Options, shard_index_of
from tfgraph.errors import DataError, printable
from tfgraph.graph_errors import python_errors
from tfgraph.monitor.monitor import Monitor
from tfgraph.native.library import why_not_native
from tfgraph.pipeline.preprocessor import Preprocessor
from tfgraph.sources.source import Source
from tfgraph.tensors import AnyTensor

_BATCH_SIZE = 256
_LOG_EVERY = 10
_SHOWN_VALUES = 8


def run(args: argparse.Namespace) -> None:
    prep, source, _ = loading.compile_file(args)
    if args.preview:
        _preview(prep, source, args.seed or 0)
        return
    display.say(prep.explain(device=args.device))
    reason = "a service takes stock ops only." if args.service else why_not_native()
    display.say(f"Native ops are not in use: {reason}" if reason else "Native ops are in use.")
    given = {field.name: getattr(args, field.name) for field in fields(Options) if hasattr(args, field.name)}
    given["batch_size"] = None if args.tokens_per_batch else args.batch_size or _BATCH_SIZE
    given["shard_index"] = shard_index_of(args.num_shards, args.shard_index)
    given["drop_remainder"] = args.drop_remainder
    with Monitor(args.logdir, every=_LOG_EVERY) if args.logdir else nullcontext() as monitor:
        batches = _drain(prep, source, Options(**given, monitor=monitor), args.batches)
    loading.report_skipped(source)
    if batches and not args.service:
        _show_time(prep, source, Options(**given))
    if args.logdir:
        display.tensorboard_hint(args.logdir)


def _preview(prep: Preprocessor, source: Source, seed: int) -> None:
    preview = prep.preview(source, seed=seed)
    display.say(str(preview))
    if not source.faults.skipping and any(section.failures for section in preview.sections):
        raise DataError("A step fails on these records, as shown above. Correct it, or pass --skip-errors.")


def _show_time(prep: Preprocessor, source: Source, options: Options) -> None:
    try:
        with python_errors():
            seconds = prep._seconds_by_stage(source, options)
    except DataError as error:
        # With --batches, the timing may read further than the run did.
        display.say(f"\nThe stages could not be timed: {error}")
        return
    rows = [
        (name, f"{1e6 * each:,.2f}", f"{each / sum(seconds.values()):.0%}") for name, each in seconds.items()
    ]
    display.heading("Where the time goes")
    display.table(
        ["Stage", "Microseconds a record", "Share"],
        rows if "the copy" in seconds else [*rows, ("the copy", "none: the batches stay on the host", "")],
    )


def _first_row(tensor: AnyTensor) -> str:
    row = tensor[0]
    values = np.asarray(
        row.flat_values if isinstance(row, tf.RaggedTensor) else row,
        object if row.dtype == tf.string else None,
    ).ravel()
    words = [
        repr(each[:24])
        if isinstance(each, bytes)
        else f"{each:.4g}"
        if isinstance(each, float)
        else str(int(each))
        for each in values[:_SHOWN_VALUES].tolist()
    ]
    return " ".join(words) + (" ..." if values.size > _SHOWN_VALUES else "")


def _rows(batch: dict[str, AnyTensor], options: Options) -> int:
    if options.remainder == "pad":
        return int(np.count_nonzero(batch[ROW_MASK]))
    tensor = next(iter(batch.values()))
    return int(tensor.nrows() if isinstance(tensor, tf.RaggedTensor) else tensor.shape[0])


def _drain(prep: Preprocessor, source: Source, options: Options, most: int | None) -> int:
    """Shows the first batch, a progress bar, the rate and the share of real tokens. Gives the count of batches."""
    with display.progress("Filling the cache") if options.cache else nullcontext() as advance:
        dataset = prep._dataset(source, options, progress=advance)
    masks = [name for name, spec in prep.output_spec.items() if name.endswith(MASK) and spec.shape.rank > 1]
    packed = next((name for name in prep.output_spec if name.endswith(SEGMENT_IDS)), None)
    real: Counter[str] = Counter()
    cells: Counter[str] = Counter()
    batches = rows = 0
    first, started, first_rows = None, 0.0, 0
    unit = "packed row" if packed else "record"
    with python_errors(), display.progress("Running", f"{unit}s") as advance:
        for batch in islice(dataset, most):
            batches, rows = batches + 1, rows + (count := _rows(batch, options))
            advance(count)
            for name in masks:
                mask = np.asarray(batch[name])
                real[name] += int(np.count_nonzero(mask))
                cells[name] += mask.size
            if first is None:
                first, started, first_rows = batch, time.perf_counter(), rows
    seconds = time.perf_counter() - started
    if first is None:
        display.say("\nNo batch came. Check the files, the filters and the batching flags.")
        return 0
    display.heading("First batch")
    display.table(
        ["Output", "Type", "Shape", "First row"],
        [(name, each.dtype.name, each.shape, _first_row(each)) for name, each in first.items()],
    )
    where = "GPU" if any("GPU" in getattr(each, "backing_device", "") for each in first.values()) else "CPU"
    rate = (
        f", {(rows - first_rows) / seconds:,.0f} {unit}s a second after the first batch"
        if batches > 1
        else ""
    )
    display.say(
        f"\n{display.counted(rows, unit)} in {display.counted(batches, 'batch', 'batches')} on the {where}{rate}",
        "bold",
    )
    for name in masks:
        display.say(
            f"{printable(name.removesuffix(MASK))}: {real[name] / max(cells[name], 1):.1%} real tokens"
        )
    return batches
