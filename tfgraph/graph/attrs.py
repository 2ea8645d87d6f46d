"""Python values as AttrValue protos."""

from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf

from tfgraph.private_tf import TensorProto

AttrValue: TypeAlias = tf.compat.v1.AttrValue

_FIELDS = {"string": "s", "int": "i", "float": "f", "bool": "b"}


def to_attr(value: Any, kind: str | None = None) -> AttrValue:
    """`kind` is an OpDef attr type such as "list(int)". Without one, the value's own type decides."""
    if isinstance(value, tf.compat.v1.AttrValue):
        return value
    kind = kind or _kind_of(value)
    if kind.startswith("list("):
        item = kind[5:-1]
        items = {_FIELDS.get(item, item): [_convert(each, item) for each in value]}
        return AttrValue(list=AttrValue.ListValue(**items))
    return AttrValue(**{_FIELDS.get(kind, kind): _convert(value, kind)})


def _kind_of(value: object) -> str:
    if isinstance(value, list | tuple):
        return f"list({_kind_of(value[0]) if value else 'int'})"
    for types, kind in (
        (bool | np.bool_, "bool"),
        (int | np.integer, "int"),
        (float | np.floating, "float"),
        (str | bytes, "string"),
        (tf.DType, "type"),
        (tf.TensorShape, "shape"),
        (tf.compat.v1.NameAttrList, "func"),
    ):
        if isinstance(value, types):
            return kind
    return "tensor"


def _convert(value: object, kind: str) -> object:
    if kind == "string":
        return tf.compat.as_bytes(value)
    if kind == "type":
        return tf.as_dtype(value).as_datatype_enum
    if kind == "shape":
        return tf.TensorShape(value).as_proto()
    if kind == "tensor":
        return value if isinstance(value, TensorProto) else tf.make_tensor_proto(value)
    if kind == "func" and isinstance(value, str):
        return tf.compat.v1.NameAttrList(name=value)
    return value
