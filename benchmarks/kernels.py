"""tfgraph with its native ops and without them, in one process."""

import os
from unittest import mock

NATIVE, STOCK = "tfgraph", "stock ops"


def without_native_ops():
    """For the datasets that are made in its `with` block."""
    return mock.patch.dict(os.environ, TFGRAPH_NATIVE="0")


def both_ways(make, label=""):
    """What `make` builds with each, by name."""
    native = make()
    with without_native_ops():
        return {NATIVE + label: native, STOCK + label: make()}
