"""Fails unless this Python has native ops, and the OLDEST or NEWEST TensorFlow. The tests would pass without."""

import sys

import tensorflow as tf

from tfgraph import releases
from tfgraph.native.library import why_not_native

if releases.release_of(tf.__version__) != getattr(releases, sys.argv[1]):
    sys.exit(f"{sys.prefix} has TensorFlow {tf.__version__}, which is not the {sys.argv[1].lower()}.")
if reason := why_not_native():
    sys.exit(f"{sys.prefix} has no native ops: {reason}")
