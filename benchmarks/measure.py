"""Alternates the contestants and takes medians, since one machine's speed drifts by the second."""

import json
import re
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import tensorflow as tf


def in_new_process(module, *arguments):
    """What the module prints, as JSON."""
    done = subprocess.run(
        [sys.executable, "-m", module, *map(str, arguments)], capture_output=True, check=True
    )
    return json.loads(done.stdout)


def peak_megabytes():
    # getrusage would give the parent's peak, which a child inherits.
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6


def rows_of(batch):
    first = next(iter(batch.values()))
    return first.row_splits.shape[0] - 1 if isinstance(first, tf.RaggedTensor) else first.shape[0]


def assert_same(first, second, batches=3, tolerance=None):
    check = (
        partial(np.testing.assert_allclose, atol=tolerance) if tolerance else np.testing.assert_array_equal
    )
    for a, b in islice(zip(first, second, strict=False), batches):
        assert sorted(a) == sorted(b), (sorted(a), sorted(b))
        for key in a:
            check(np.asarray(a[key]), np.asarray(b[key]), err_msg=key)


@dataclass
class Bench:
    folder: str
    rounds: int
    seconds: float
    results: list = field(default_factory=list)

    def rate(self, iterable, size):
        """Records a second, over a steady window. `size` is the records in an element, or a function for that."""
        iterator, rate = iter(iterable), 0.0
        next(iterator)
        # The first window lets autotuning settle, and empties the buffers.
        for seconds in (self.seconds / 2, self.seconds):
            count, start = 0, time.perf_counter()
            while (elapsed := time.perf_counter() - start) < seconds:
                element = next(iterator)
                count += size(element) if callable(size) else size
            rate = count / elapsed
        return rate

    def race(self, work, contestants, ratios):
        """`contestants` maps a name to (iterable, size); `ratios` lists (name, baseline, target or None)."""
        rates = {name: [] for name in contestants}
        for turn in range(self.rounds):
            for name in list(contestants)[:: -1 if turn % 2 else 1]:
                rates[name].append(self.rate(*contestants[name]))
        print(
            f"\n{work}: "
            + ", ".join(f"{name} {statistics.median(each):,.0f}/s" for name, each in rates.items())
        )
        for name, baseline, target in ratios:
            found = [a / b for a, b in zip(rates[name], rates[baseline], strict=True)]
            self.report(
                work,
                f"{name} / {baseline}",
                statistics.median(found),
                target,
                spread=(min(found), max(found)),
            )

    def times(self, work, jobs, ratios):
        """For jobs that are timed whole. `ratios` lists (name, peer, target), and gives the peer's time over ours."""
        seconds = {name: [] for name in jobs}
        for turn in range(self.rounds + 1):
            for name in list(jobs)[:: -1 if turn % 2 else 1]:
                start = time.perf_counter()
                jobs[name]()
                seconds[name].append(time.perf_counter() - start)
        print(
            f"\n{work}: "
            + ", ".join(f"{name} {statistics.median(each[1:]):.3f} s" for name, each in seconds.items())
        )
        for name, peer, target in ratios:
            # The first round only warms up.
            found = [a / b for a, b in zip(seconds[peer][1:], seconds[name][1:], strict=True)]
            self.report(
                work,
                f"time, {peer} / {name}",
                statistics.median(found),
                target,
                spread=(min(found), max(found)),
            )

    def report(self, work, what, value, at_least=None, at_most=None, spread=None):
        met = (at_least is None or value >= at_least) and (at_most is None or value <= at_most)
        target = f"at least {at_least}" if at_least else f"at most {at_most}" if at_most else ""
        verdict = f"  {target}: {'met' if met else 'MISSED'}" if target else ""
        print(
            f"  {what:<52}{value:9.3f}{'  ({:.2f} to {:.2f})'.format(*spread) if spread else ''}{verdict}",
            flush=True,
        )
        self.results.append({"work": work, "what": what, "value": value, "target": target, "met": met})
