"""The account of what a source could not read."""

import logging
import threading
from dataclasses import dataclass, field
from typing import NamedTuple

from tfgraph.errors import DataError

DAMAGE_FIX = 'Replace the file, or pass on_error="skip" (--skip-errors) to keep what can be read.'

_log = logging.getLogger("tfgraph")
_MOST_WARNINGS = 100
# Shared, so that an account can be copied and pickled.
_lock = threading.Lock()


class Fault(NamedTuple):
    """Stands in a stream of records for a bad one, or for the unreadable rest of a file."""

    message: str


@dataclass
class Faults:
    skipping: bool
    # By record id, so that a fault counts once however many epochs meet it.
    found: dict[int, str] = field(default_factory=dict)

    def report(self, record_id: int, message: str) -> None:
        """Raises, or when skipping logs and counts."""
        if not self.skipping:
            raise DataError(message)
        with _lock:
            if record_id not in self.found:
                self.found[record_id] = message
                if len(self.found) <= _MOST_WARNINGS:
                    more = " Further faults are only counted." if len(self.found) == _MOST_WARNINGS else ""
                    _log.warning("Skipped: %s%s", message.partition(DAMAGE_FIX)[0].rstrip(), more)
