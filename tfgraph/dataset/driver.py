"""Goes through the epochs of a pass: from the feed's rows to whole batches, and past those that were given before."""

import copy
from collections.abc import Callable, Generator, Iterator, Mapping
from typing import NamedTuple, TypeAlias

import numpy as np

from tfgraph.dataset.batching import Batcher, Batches
from tfgraph.dataset.extent import Extent, Seek
from tfgraph.dataset.feed import Feed
from tfgraph.dataset.options import Options
from tfgraph.dataset.passes import Passes, Position, Start
from tfgraph.errors import DataError
from tfgraph.monitor.counting import Counter
from tfgraph.notices import Once, warn
from tfgraph.order.order import Epoch
from tfgraph.sources.files.versions import digest

# Gives what the graph needs of some batches. It takes their epoch, and the first one's number in that.
Hand: TypeAlias = Callable[[Batches, Epoch, int], list[object]]


class Handed(NamedTuple):
    values: list[object]
    batches: int
    position: Position  # After them.


class Driver:
    """`batcher` is an empty one, to copy. `counter` gets the tallies of the records before a filter."""

    def __init__(
        self,
        feed: Feed,
        batcher: Batcher,
        hand: Hand,
        extent: Extent | None,
        options: Options,
        counter: Counter | None,
    ) -> None:
        self._feed, self._batcher, self._hand, self._extent = feed, batcher, hand, extent
        self.options, self._counter, self.passes = options, counter, Passes(options)
        self._warn_of_starving = Once()

    def identity(self) -> int:
        """Of the records and the arguments that give a position its meaning."""
        given, stream = self.options, self._feed.stream
        whole = (each and each * given.batch_shards for each in (given.batch_size, given.tokens_per_batch))
        sizes = *whole, given.rows_multiple_of, given.remainder
        return digest(repr((stream and stream.contents(), self._feed.order, sizes)).encode())

    def can_resume(self) -> bool:
        return self._feed.can_resume()

    def may_leave_a_shard_empty(self) -> bool:
        """In an epoch's last batch. Every shard gets the same answer."""
        is_uneven = self.options.batch_shards > 1 and self.options.remainder is None
        return is_uneven and (self._extent is None or self._extent.leaves_a_shard_empty)

    def run(self, start: Start) -> Generator[Handed, None, Start | None]:
        """Its result is the start of the next pass."""
        epochs, (origin, skip, until) = self.passes.epochs, start.position
        if not epochs:
            return None
        # `count` has the batches since the epoch `origin` began, and `earlier` those before the current epoch.
        if start.carried:
            (number, batcher), record, count, earlier = start.carried, 0, skip, skip
        else:
            number, record, count, earlier = self._extent.seek(skip) if self._extent else Seek()
            number, batcher = origin + number, self._batcher
        batcher, has_given, passed = copy.copy(batcher), False, 0
        while True:
            if not (record or batcher.waiting):
                origin, skip, passed, count, earlier = number, max(skip - count, 0), passed + count, 0, 0
            epoch, waiting = Epoch.of(np.array(start.seed), number, record), batcher.waiting
            until = max(until, (number // epochs + 1) * epochs)
            for made, tallies in self._epoch(epoch, batcher):
                # Tallies of records that a resumed run has already seen must not count again.
                if self._counter and (
                    count >= skip or count + sum(len(each.bounds) - 1 for each in made) > skip
                ):
                    self._counter.record(tallies, {}, 0)
                for rows, bounds in made:
                    first, count = max(skip, count), count + len(bounds) - 1
                    if count > first:
                        values = self._hand(
                            Batches(rows, bounds[first - count - 1 :]), epoch, first - earlier
                        )
                        has_given = True
                        yield Handed(values, count - first, Position(origin, count, until))
            self._warn_if_starved(batcher)
            was_empty = count == earlier and batcher.waiting == waiting
            if was_empty and self.options.epochs is None:
                raise DataError(
                    "An epoch gave no batch, so epochs=None would never end. Check the files, the filters, "
                    "drop_remainder and the shard."
                )
            number, record, earlier = number + 1, 0, count
            if number >= until and (count >= skip or was_empty or self.options.repeatable):
                break
        self._warn_at_end(batcher, None if has_given or start.carried else passed + count)
        if not batcher.waiting:
            return Start(start.seed, Position(number, 0, number + epochs))
        return Start(start.seed, Position(origin, count, number + epochs), (number, batcher))

    def _epoch(
        self, epoch: Epoch, batcher: Batcher
    ) -> Iterator[tuple[list[Batches], Mapping[str, np.ndarray]]]:
        for rows, tallies in self._feed(epoch, batcher.waiting):
            yield batcher.add(rows) if rows else [], tallies
        yield batcher.end_epoch(), {}

    def _warn_if_starved(self, batcher: Batcher) -> None:
        if batcher.starved:
            self._warn_of_starving(
                f"Dropping the remainder leaves out {batcher.starved} {batcher.unit}s that never come, because their "
                'bucket or shard holds less than one batch. Use remainder="carry" or remainder="pad" instead.'
            )

    def _warn_at_end(self, batcher: Batcher, passed: int | None) -> None:
        """`passed` is the batches that the pass has gone over, if it gave none."""
        start_batch, repeatable = self.options.start_batch, self.options.repeatable
        if batcher.waiting:
            fate = "They are left out" if repeatable else "They open the next iteration, if there is one"
            warn(
                f"{batcher.waiting} {batcher.unit}s at the end of the stream fill no batch. {fate}; "
                'remainder="pad" would give them now.'
            )
        if repeatable and passed is not None and passed < start_batch:
            warn(
                f"start_batch={start_batch} is past the end of the stream's {passed} batches, so it is empty. Give the "
                "epochs= of the whole run."
            )
        elif not repeatable and passed == start_batch > 0:
            warn(
                f"start_batch={start_batch} is the end of a pass, so this iteration is empty and the next one "
                "starts the next pass. To resume a longer run, give all its epochs= and repeatable=True."
            )
