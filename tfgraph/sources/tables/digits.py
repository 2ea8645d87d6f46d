"""Which type gives back the numbers that a text file holds, digit for digit."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf

from tfgraph.sources.tables.leaves import flags

# Each holds all the numbers that the earlier ones do.
WIDENING = (tf.float32, tf.float64, tf.string)
# Up to these, the floats hold every whole number.
_WHOLE_IN_FLOAT32, WHOLE_IN_FLOAT64 = 2**24, 2**53


def wider(first: tf.DType, second: tf.DType) -> tf.DType:
    return max(first, second, key=WIDENING.index)


def fits_float32(values: pa.Array) -> bool:
    """Whether each float64 is the shortest decimal that stands for its float32, as 12.8 is.

    A whole number that a float64 holds exactly must stay that very number.
    """
    for some in values[:64], values:
        distinct = pc.unique(some).drop_null()
        back = distinct.cast(pa.float32(), safe=False).cast(pa.string()).cast(pa.float64())
        given = flags(distinct)
        whole = given[(np.abs(given) > _WHOLE_IN_FLOAT32) & (np.abs(given) <= WHOLE_IN_FLOAT64)]
        if (
            not np.array_equal(flags(back), given, equal_nan=True)
            or (whole.astype(np.float32) != whole).any()
        ):
            return False
    return True


def type_beside_fractions(whole: pa.Array, known: tf.DType) -> tf.DType:
    """What some int64 numbers need if their column has fractions too, and at least the `known` type."""
    low, high = (each.as_py() or 0 for each in pc.min_max(whole).values())
    if known == tf.string or (largest := max(-low, high)) <= _WHOLE_IN_FLOAT32:
        return known
    if largest > WHOLE_IN_FLOAT64 and any(each != float(each) for each in whole.drop_null().to_pylist()):
        return tf.string
    is_narrow = known == tf.float32 and fits_float32(whole.cast(pa.float64(), safe=False))
    return tf.float32 if is_narrow else tf.float64
