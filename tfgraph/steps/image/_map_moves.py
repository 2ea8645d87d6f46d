"""Finds, in the graph of a user's function, the ops that move pixels and keep an image's size."""

import numpy as np
import tensorflow as tf

from tfgraph.compiler.user_code import UserCode
from tfgraph.graph import defs

_ALWAYS = ("ImageProjectiveTransform", "Roll")


def moves_pixels(code: UserCode, name: str, has_channels: bool) -> bool:
    """Whether it seems to mirror, turn, warp or roll its result `name`. The order of channels may change."""
    rank, constants = code.results[name].shape.rank, dict[str, np.ndarray]()
    for node in defs.all_nodes(code.probe):
        if node.op == "Const" and node.attr["dtype"].type in (tf.int32, tf.int64):
            constants[node.name] = tf.make_ndarray(node.attr["value"].tensor)
        # The axes of a reversal, and the strides of a slice.
        last = constants.get(node.input[-1].partition(":")[0], ()) if node.input else ()
        if node.op == "ReverseV2":
            axes = list(last)
        elif node.op == "StridedSlice" and node.attr["T"].type not in (tf.int32, tf.int64):
            # After `...`, a slice counts its axes from the end.
            first = -len(last) if node.attr["ellipsis_mask"].i else 0
            axes = [axis for axis, stride in enumerate(last, first) if stride < 0]
        else:
            axes = []
        if node.op.startswith(_ALWAYS) or set(axes) - ({-1, rank - 1} if has_channels else set()):
            return True
    return False
