"""The inputs of the signatures that take tensors: their types, shapes and names."""

import hashlib
import keyword
import re
from collections import Counter
from collections.abc import Iterable, Mapping

import tensorflow as tf

from tfgraph.compiler.values import LENGTH, MASK
from tfgraph.schema import Feature, Shape, ragged_depth

# A feature's key and a suffix, which is empty for its values.
Slot = tuple[str, str]
Specs = dict[Slot, tf.TensorSpec]


def length_suffixes(shape: Shape) -> dict[int, str]:
    """By variable axis: `_length`, `_length_1` and so on."""
    axes = [axis for axis, size in enumerate(shape) if size is None]
    return {axis: f"{LENGTH}_{number}" if number else LENGTH for number, axis in enumerate(axes)}


def tensor_specs(features: Mapping[str, Feature]) -> Specs:
    """What `serve_tensors` takes."""
    specs = {}
    for key, feature in features.items():
        specs[key, ""] = tf.TensorSpec([None, *feature.shape], feature.dtype)
        if feature.shape.count(None) == 1:
            specs[key, LENGTH] = tf.TensorSpec([None], tf.int32)
        elif feature.optional or None in feature.shape:
            specs[key, MASK] = tf.TensorSpec([None, *feature.shape[: ragged_depth(feature.shape)]], tf.bool)
    return _named(specs)


def length_specs(features: Mapping[str, Feature]) -> Specs:
    """What `serve_lengths` takes."""
    specs = {}
    for key, feature in features.items():
        specs[key, ""] = tf.TensorSpec([None, *feature.shape], feature.dtype)
        for axis, suffix in length_suffixes(feature.shape).items():
            specs[key, suffix] = tf.TensorSpec([None, *feature.shape[:axis]], tf.int32)
        if feature.optional and None not in feature.shape:
            specs[key, LENGTH] = tf.TensorSpec([None], tf.int32)
    return _named(specs)


def _named(specs: Specs) -> Specs:
    uses = Counter(key + suffix for key, suffix in specs)
    # A stored `x_length` beside a variable `x` keeps its name, and the lengths of `x` give way.
    wanted = [
        f"{key}:{suffix}" if suffix and uses[key + suffix] > 1 else key + suffix for key, suffix in specs
    ]
    return {
        slot: tf.TensorSpec(spec.shape, spec.dtype, name)
        for (slot, spec), name in zip(specs.items(), input_names(wanted), strict=True)
    }


def input_names(wanted: Iterable[str]) -> list[str]:
    """A name stays unless TensorFlow rejects it, or would confuse it with another.

    Then its other characters become `_`, and 8 hex digits of its SHA-256 follow.
    """

    def simplified(name: str) -> str:
        return re.sub(r"[^a-z0-9_]", "_", name.lower())

    names = list(wanted)
    alike, result = Counter(map(simplified, names)), []
    for name in names:
        accepted = re.fullmatch(r"[A-Za-z][A-Za-z0-9_./-]*", name) and not name.endswith("/")
        reserved = keyword.iskeyword(simplified(name)) or simplified(name) == "self"
        if accepted and not reserved and (alike[simplified(name)] == 1 or name == simplified(name)):
            result.append(name)
        else:
            stem = simplified(name) if simplified(name)[:1].isalpha() else f"input_{simplified(name)}"
            result.append(f"{stem}_{hashlib.sha256(name.encode()).hexdigest()[:8]}")
    return result
