"""Names for the kinds of tensors and traced functions that annotations use."""

from typing import Any, TypeAlias

import tensorflow as tf

# A feature of a batch as users see it: ragged where an axis varies and is not padded.
AnyTensor: TypeAlias = tf.Tensor | tf.RaggedTensor
AnySpec: TypeAlias = tf.TensorSpec | tf.RaggedTensorSpec

# A count or a width: an int where it is known while tracing, else an integer scalar.
Size: TypeAlias = int | tf.Tensor

# Two int64 numbers, as stateless random ops take them.
Seed: TypeAlias = tf.Tensor

ConcreteFunction: TypeAlias = tf.types.experimental.ConcreteFunction

# Tensors or their specs in any nesting of tuples and dicts, as `tf.nest` walks them.
Nest: TypeAlias = Any
