"""The value through which a step that opens files learns where each record's own file lies."""

import tensorflow as tf

from tfgraph.compiler.values import Value
from tfgraph.schema import Feature

# No schema has it. A source of files gives it on request, and otherwise it is absent.
FOLDER = Value(10**9 + 1, "\0folder", Feature(tf.string, optional=True), hidden=True)
