"""For each step, a rule that checks it against the features so far and adds its nodes."""

from collections.abc import Callable
from typing import Any

from tfgraph.plan import steps
from tfgraph.plan.rules import choosing, code, padding, shaping
from tfgraph.plan.scope import Scope

RULES: dict[type, Callable[[Any, Scope], None]] = {
    steps.Select: choosing.select,
    steps.Filter: choosing.filter_records,
    steps.Rename: choosing.rename,
    steps.Histogram: choosing.histogram,
    steps.Cast: shaping.cast,
    steps.Reshape: shaping.reshape,
    steps.Decode: shaping.decode,
    steps.Slice: shaping.slice_records,
    steps.Truncate: shaping.truncate,
    steps.Pad: padding.pad,
    steps.Pack: padding.pack,
    steps.Map: code.map_batches,
    steps.Call: code.call,
}
