"""Where every epoch has a known number of records, batches can be counted and found by arithmetic."""

from dataclasses import dataclass
from typing import NamedTuple

from tfgraph.dataset.options import Options


class Seek(NamedTuple):
    """Where to begin, to pass over some batches without reading them."""

    epoch: int = 0
    position: int = 0  # Among that epoch's records.
    batches: int = 0  # All that come before it.
    earlier_batches: int = 0  # Those of them that earlier epochs give.


@dataclass(frozen=True)
class Extent:
    records: int
    batch_rows: int
    options: Options

    def batches_in(self, epochs: int) -> int:
        if self.options.remainder == "carry":
            return epochs * self.records // self.batch_rows
        if self.options.remainder == "drop":
            return epochs * (self.records // self.batch_rows)
        return epochs * -(-self.records // self.batch_rows)

    @property
    def length(self) -> int | None:
        """The batches of an iteration, if they all have as many."""
        options = self.options
        if options.epochs is None:
            return None
        carries_on = options.remainder == "carry" and options.epochs * self.records % self.batch_rows
        if not options.repeatable and (options.start_batch or carries_on):
            return None
        return max(self.batches_in(options.epochs) - options.start_batch, 0)

    @property
    def leaves_a_shard_empty(self) -> bool:
        """Whether the records that fill no global batch end before the last shard's run begins."""
        rows = self.batch_rows
        return 0 < self.records % rows <= rows - rows // self.options.batch_shards

    def seek(self, batches: int) -> Seek:
        """It stays in the epoch that holds the last of those batches, since that says when the pass ends."""
        options = self.options
        if options.repeatable and options.epochs is not None:
            batches = min(batches, self.batches_in(options.epochs))
        if not batches or not self.batches_in(self.batch_rows):
            return Seek()
        if options.remainder == "carry":
            epoch = (batches * self.batch_rows - 1) // self.records
            position = batches * self.batch_rows - epoch * self.records
        else:
            epoch, within = divmod(batches - 1, self.batches_in(1))
            position = self.records if within + 1 == self.batches_in(1) else (within + 1) * self.batch_rows
        return Seek(epoch, position, batches, self.batches_in(epoch))
