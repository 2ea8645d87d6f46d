"""The value through which a step learns where each record's file lies."""

import tensorflow as tf

from tfgraph.compiler.values import Value
from tfgraph.schema import Feature

# No schema has it. Every source of files gives it on request, and for other records it is absent.
FOLDER = Value(10**9 + 1, "\0folder", Feature(tf.string, optional=True), hidden=True)
