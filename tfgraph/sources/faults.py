"""The account of what a source could not read."""

import logging
import threading
from dataclasses import dataclass, field
from typing import NamedTuple

from tfgraph.errors import DataError
from tfgraph.graph_errors import OR_SKIP_RECORD as OR_SKIP_RECORD
from tfgraph.order.ids import file_id

# Clauses that advise skipping. Messages take them from here, so that `without_skip_advice` finds them.
OR_SKIP_DAMAGE = ', or pass on_error="skip" (--skip-errors) to keep what can be read'

DAMAGE_FIX = f"Replace the file{OR_SKIP_DAMAGE}."


_log = logging.getLogger("tfgraph")
_MOST_WARNINGS = 100
# Shared, so that an account can be copied and pickled.
_lock = threading.Lock()


class BadRecord(NamedTuple):
    """Stands among a reader's blocks for a record that it cannot give."""

    record_id: int
    message: str


def without_skip_advice(message: str) -> str:
    return message.replace(OR_SKIP_DAMAGE, "").replace(OR_SKIP_RECORD, "")


@dataclass
class Faults:
    skipping: bool
    # Whether it skips without a word.
    is_quiet: bool = False
    # By record id, so that a fault counts once however many epochs meet it.
    found: dict[int, str] = field(default_factory=dict)

    def worded(self, message: str) -> str:
        """Advice to skip is of no use to someone who already does."""
        return without_skip_advice(message) if self.skipping else message

    def taken(self) -> dict[int, str]:
        """What it has found. It is then empty."""
        found, self.found = self.found, {}
        return found

    def report(self, record_id: int, message: str) -> None:
        """Raises, or when skipping logs and counts."""
        if not self.skipping:
            raise DataError(message)
        with _lock:
            if record_id not in self.found:
                self.found[record_id] = self.worded(message)
                if not self.is_quiet and len(self.found) <= _MOST_WARNINGS:
                    more = " Further faults are only counted." if len(self.found) == _MOST_WARNINGS else ""
                    cause = self.worded(message.partition(DAMAGE_FIX)[0].rstrip())
                    _log.warning("Skipped: %s%s", cause, more)


def report_losses(messages: list[str], faults: Faults) -> None:
    """Files that no pass will stumble over. They count under the last ids of the first file, which no record has."""
    for number, message in enumerate(messages, 1):
        faults.report(file_id(0) - number, message)
