"""One shard's part of global batches. A batcher forms those as it does any others, and this cuts the shard's run."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tfgraph.dataset.batching import Batches
from tfgraph.dataset.joining import Fed
from tfgraph.order.runs import Runs
from tfgraph.sources.blocks import Rows, concatenated


@dataclass(frozen=True)
class Sparse:
    """So many rows of the global stream, of which only the shard's `own` were read. Those stand at `places`."""

    count: int
    own: Rows
    places: np.ndarray

    def __len__(self) -> int:
        return self.count

    def take(self, rows: np.ndarray | slice) -> "Sparse":
        assert isinstance(rows, slice)
        first, last = np.searchsorted(self.places, [rows.start, rows.stop]).tolist()
        return Sparse(
            rows.stop - rows.start, self.own.take(slice(first, last)), self.places[first:last] - rows.start
        )

    def followed_by(self, others: Sequence["Sparse"]) -> "Sparse":
        parts = self, *others
        *starts, count = np.cumsum([0, *map(len, parts)]).tolist()
        places = np.concatenate([each.places + start for each, start in zip(parts, starts, strict=True)])
        return Sparse(count, concatenated([each.own for each in parts]), places)


def among_all(
    fed: Iterable[Fed], runs: Runs, end: Callable[[], int], no_rows: Callable[[], Rows]
) -> Iterator[Fed]:
    """`fed` has the rows at the positions of `runs`. After it, `end` gives the position at which the epoch ends."""
    position, given = runs.start, 0
    for rows, tallies in fed:
        if not rows:
            yield None, tallies
            continue
        places = runs(given, len(rows)) - position
        position, given = position + int(places[-1]) + 1, given + len(rows)
        yield Sparse(int(places[-1]) + 1, rows, places), tallies
    if end() > position:
        yield Sparse(end() - position, no_rows(), np.arange(0)), {}


def own_runs(batches: Batches, shard_index: int, sizes: Callable[[Any, np.ndarray], np.ndarray]) -> Batches:
    """`sizes` takes the rows and where each batch starts, and gives the rows that a shard has of a whole one."""
    rows, bounds = batches
    if isinstance(rows, Sparse):
        return Batches(rows.own, np.searchsorted(rows.places, bounds))
    size = sizes(rows, bounds[:-1])
    starts = np.minimum(bounds[:-1] + shard_index * size, bounds[1:])
    counts = np.minimum(size, bounds[1:] - starts)
    own = np.append(0, counts.cumsum())
    return Batches(rows.take(np.repeat(starts - own[:-1], counts) + np.arange(own[-1])), own)
