"""tfgraph with its native ops and without them, in one process."""

import os
from unittest import mock

NATIVE, STOCK = "tfgraph", "stock ops"


def without_native_ops():
    """For the datasets that are made and read in its `with` block."""
    return mock.patch.dict(os.environ, TFGRAPH_NATIVE="0")


class OnStockOps:
    """Python reads for a dataset while it is iterated, and must use no native code then either."""

    def __init__(self, make):
        with without_native_ops():
            self._dataset = make()

    def __iter__(self):
        with without_native_ops():
            yield from self._dataset


def both_ways(make, label=""):
    """What `make` builds with each, by name."""
    return {NATIVE + label: make(), STOCK + label: OnStockOps(make)}
