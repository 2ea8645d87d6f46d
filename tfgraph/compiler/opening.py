"""What sources and exports must know of a step that opens files."""

from dataclasses import dataclass

import tensorflow as tf

from tfgraph.compiler.op import Op
from tfgraph.compiler.values import Value
from tfgraph.schema import Feature

# Where each record's file lies. No schema has it. A source of files gives it on request, and otherwise it is absent.
FOLDER = Value(10**9 + 1, "\0folder", Feature(tf.string, optional=True), hidden=True)


@dataclass(frozen=True)
class OpensFiles(Op):
    """An export leaves it out, and takes its result as the input `served_as`."""

    served_as: str
