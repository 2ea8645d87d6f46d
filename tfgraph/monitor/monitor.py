"""Adds up what a running pipeline counts, and writes it every so many batches."""

import atexit
import logging
import threading
from collections.abc import Sequence
from typing import Self

import numpy as np
import tensorflow as tf

from tfgraph import storage
from tfgraph.buckets import bucket_limits
from tfgraph.errors import SchemaError, quote, whole_number
from tfgraph.exits import in_this_process
from tfgraph.monitor import lengths
from tfgraph.monitor.events import EventWriter
from tfgraph.monitor.histogram import HistogramBuilder
from tfgraph.monitor.metrics import HistogramMetric, Metric

_log = logging.getLogger("tfgraph")


class Monitor:
    """Writes histograms and scalars for TensorBoard. Each write holds the window since the last one.

    Args:
        logdir: The folder for the event files. It is an error if it cannot be written.
        every: The number of batches between writes.
    """

    def __init__(self, logdir: storage.PathLike, *, every: int = 100) -> None:
        self.every = whole_number("Monitor: every", every, 1)
        self._events = EventWriter(logdir)
        self.logdir = self._events.logdir
        self._lock = threading.RLock()
        self._step = 0
        self._closed = False
        self._totals: dict[str, HistogramBuilder] = {}
        self._window: dict[Metric, list[np.ndarray]] = {}
        self._at_exit = atexit.register(in_this_process(self.close))

    def histograms(self) -> dict[str, tf.compat.v1.HistogramProto]:
        """The running totals, as a HistogramProto for each tag."""
        with self._lock:
            totals = {tag: HistogramBuilder(each.limits).merge(each) for tag, each in self._totals.items()}
            for tag, builder in self._read_window()[0].items():
                totals[tag].merge(builder)
            return {tag: builder.build() for tag, builder in totals.items()}

    def flush(self) -> None:
        """Writes the current window now."""
        with self._lock:
            histograms, scalars = self._read_window()
            self._window.clear()
            for tag, builder in histograms.items():
                self._totals[tag].merge(builder)
            if self._closed:
                return
            try:
                self._events.write(self._step, histograms, scalars)
            except tf.errors.OpError as error:
                # A full disk should cost a window of the log, not the training run.
                _log.warning("%s", storage.unwritable(self.logdir, error))

    def close(self) -> None:
        """Writes what is left. Later batches still count in `histograms()`, but are not written."""
        with self._lock:
            self.flush()
            if not self._closed:
                self._closed = True
                self._events.close()
        atexit.unregister(self._at_exit)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _register(self, metrics: Sequence[Metric]) -> None:
        with self._lock:
            if self._closed:
                raise SchemaError(f"The Monitor of {quote(self.logdir)} is closed. Make a new one.")
            for metric in metrics:
                if isinstance(metric, HistogramMetric):
                    total = self._totals.setdefault(metric.tag, HistogramBuilder(metric.limits))
                    if not np.array_equal(total.limits, bucket_limits(metric.limits)):
                        raise SchemaError(
                            f"This Monitor already counts {quote(metric.tag)} with other limits. "
                            "Give each pipeline its own Monitor."
                        )

    def _record(
        self, metrics: Sequence[Metric], tallies: Sequence[np.ndarray], first: int, batches: int
    ) -> None:
        """Takes one row of each tally for each of `batches` batches, the first of which has number `first`.

        With no batches, the rows join the current window and the step stays.
        """
        with self._lock:
            self._step = max(self._step, first)
            done = 0
            while True:
                rows = min(batches - done, self.every - self._step % self.every)
                for metric, tally in zip(metrics, tallies, strict=True):
                    self._add(metric, tally[done : done + rows] if batches else tally)
                done += rows
                self._step += rows
                if rows and self._step % self.every == 0:
                    self.flush()
                if done == batches:
                    return

    def _add(self, metric: Metric, rows: np.ndarray) -> None:
        parts = self._window.setdefault(metric, [])
        parts.append(rows.copy())
        if len(parts) > 32:
            parts[:] = [metric.combine(np.concatenate(parts))[None]]

    def _read_window(self) -> tuple[dict[str, HistogramBuilder], dict[str, float]]:
        histograms: dict[str, HistogramBuilder] = {}
        scalars: dict[str, float] = {}
        fractions: dict[str, np.ndarray] = {}
        for metric, parts in self._window.items():
            tally = metric.combine(np.concatenate(parts))
            if isinstance(metric, HistogramMetric):
                total, squares, non_finite, negated_low, high = tally[-5:]
                builder = histograms.setdefault(metric.tag, HistogramBuilder(metric.limits))
                counts = lengths.shown_counts(tally[:-5], metric.limits) if metric.of_lengths else tally[:-5]
                builder._absorb(counts, total, squares, -negated_low, high)
                if metric.non_finite_tag:
                    scalars[metric.non_finite_tag] = float(non_finite)
                elif counts.any():
                    for percent in lengths.PERCENTS:
                        scalars[f"{metric.tag}_p{percent}"] = lengths.percentile(
                            tally[:-5], metric.limits, percent, high
                        )
            else:
                tag = metric.shown or metric.tag
                fractions[tag] = fractions.get(tag, 0) + tally
        return histograms, scalars | {
            tag: float(part / whole) for tag, (part, whole) in fractions.items() if whole
        }
