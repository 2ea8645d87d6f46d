"""Warns where a step works on a first axis of one item, when its author surely meant what that item holds."""

import tensorflow as tf

from tfgraph.compiler.scope import Scope
from tfgraph.errors import quote
from tfgraph.schema import InferredSchema


def warn_if_single(scope: Scope, name: str) -> None:
    """For a step that cuts, pads or packs the first axis of `name`. A stored feature gets one warning."""
    value, schema = scope[name], scope.schema
    stored = value.stored_key
    if stored in scope.vetted:
        return
    shape = scope.declared_shape(name)
    one_step = isinstance(schema, InferredSchema) and stored in schema.one_step_keys
    if value.feature.dtype == tf.string and shape in ((), (1,)):
        scope.warn(
            f"{quote(name)} is one string in each record, so this step sees a list of one item, and not its "
            "words or bytes. Tokenize or Decode it first. If it is "
            "a list of strings, declare the shape (None,)."
        )
    elif one_step and len(shape) > 1:
        scope.warn(
            f"{quote(name)} is a feature list with one step in each sampled record, so this step sees a list "
            f"of one item, and not the values in it. Put Reshape({name!r}, (None,)) first. If other records "
            "have more steps, pass schema= or sample=None to read."
        )
    else:
        return
    trust(scope, name)


def trust(scope: Scope, name: str) -> None:
    """Ends the warnings, as after a step that names an inner axis: its author knows the layout."""
    if (stored := scope[name].stored_key) is not None:
        scope.vetted.add(stored)
