"""Puts the blocks that a service's workers send back in order, and notices one that is missing."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from tfgraph.accumulators.base import Accumulator
from tfgraph.errors import DataError, quote_all
from tfgraph.sources.origins import Origin

Summaries: TypeAlias = list[np.ndarray]


@dataclass
class _File:
    totals: Sequence[Accumulator]
    added: int = 0  # Its records so far, with no gap.
    # By the index of their first record, and their count.
    early: dict[tuple[int, int], tuple[Origin, Summaries]] = field(default_factory=dict)
    is_complete: bool = False


class Ledger:
    """Each file's blocks are added in their order, and the files merged in theirs."""

    def __init__(
        self,
        files: Sequence[str],
        fresh: Callable[[], Sequence[Accumulator]],
        add: Callable[[Sequence[Accumulator], Summaries], None],
        merge: Callable[[Sequence[Accumulator]], None],
    ) -> None:
        self._names, self._add, self._merge, self._merged = files, add, merge, 0
        self._files: dict[int, _File] = defaultdict(lambda: _File(fresh()))

    def receive(self, numbers: np.ndarray, summaries: Summaries) -> None:
        origin = Origin(*numbers.tolist())
        if origin.file < 0:
            return
        file = self._files[origin.file]
        file.early[origin.start, origin.stop] = origin, summaries
        while file.early and min(file.early)[0] == file.added:
            origin, summaries = file.early.pop(min(file.early))
            self._add(file.totals, summaries)
            file.added, file.is_complete = origin.stop, bool(origin.ends_file)
        while self._merged < len(self._names) and self._files[self._merged].is_complete:
            self._merge(self._files.pop(self._merged).totals)
            self._merged += 1

    def check_complete(self) -> None:
        if lost := [
            name for n, name in enumerate(self._names) if n >= self._merged and not self._files[n].is_complete
        ]:
            raise DataError(
                f"The service lost records of {quote_all(lost)}, as it does when a worker dies. Check the workers, "
                "and fit again."
            )
