"""What one record holds."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt
import tensorflow as tf

from tfgraph import storage
from tfgraph.errors import DataError, SchemaError, one_of, quote, suggest, whole_number
from tfgraph.tensors import AnySpec

_FORMAT, _VERSION = "tfgraph-schema", 2

Shape = tuple[int | None, ...]

# A TensorFlow, NumPy or Python type, or its name.
DTypeLike: TypeAlias = tf.DType | npt.DTypeLike

# A feature list whose key is also a context key gets this suffix.
STEPS_SUFFIX = "_steps"

# By the field of tf.train.Feature that holds them.
STORED_DTYPES = {"int64_list": tf.int64, "float_list": tf.float32, "bytes_list": tf.string}

# The units of a time, and the length of each.
NANOSECONDS = {"D": 86_400 * 10**9, "s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}

SCHEMA_FIX = (
    "Declare the feature with the shape (None,) or as optional, or infer from all records with sample=None "
    "(--sample all)."
)


def as_dtype(dtype: object) -> tf.DType:
    try:
        found = tf.string if dtype in (bytes, str) else tf.as_dtype(dtype)
    except TypeError:
        found = None
    if found is None or not (found.is_integer or found.is_floating or found in (tf.bool, tf.string)):
        raise SchemaError(
            f"{dtype!r} is not a dtype for a feature. Use an integer, float, bool or string type, "
            'such as "int64", "float32" or "string".'
        )
    return found


def stored_dtype(dtype: tf.DType) -> tf.DType:
    """The one in which a record holds such a feature. Its floats have 32 bits, whatever they are read as."""
    return tf.float32 if dtype == tf.float64 else dtype


def as_shape(shape: object) -> Shape:
    if isinstance(shape, str) or not isinstance(shape, Iterable):
        raise SchemaError(f"A shape is a tuple such as (), (4,) or (None, 80), not {shape!r}.")
    return tuple(
        None if size is None else whole_number("A size in a shape (None is a variable axis)", size)
        for size in shape
    )


def ragged_depth(shape: Shape) -> int:
    """The number of axes up to and including the last variable one."""
    return max((axis + 1 for axis, size in enumerate(shape) if size is None), default=0)


def list_shape(shape: Shape) -> Shape:
    """A fixed feature that is padded or packed counts as a list along its first axis."""
    return shape if None in shape else (None, *shape[1:])


def fixed_elements(shape: Shape) -> int:
    """The product of the known sizes."""
    return int(np.prod([size for size in shape if size is not None], dtype=object))


@dataclass(frozen=True, init=False, repr=False)
class Feature:
    """One record's value.

    Args:
        dtype: An integer, float, bool or string type, or its name. Records store only "int64",
            "float32" and "string".
        shape: The sizes of its axes, without a batch axis. `None` is a variable axis.
        optional: Whether a record may lack it.
        unit: For a time, what its numbers count: "D", "s", "ms", "us" or "ns". Times that are stored in another
            unit are converted to it, and one that it cannot hold exactly is an error.
    """

    dtype: tf.DType
    shape: Shape
    optional: bool
    unit: str | None

    def __init__(
        self,
        dtype: DTypeLike,
        shape: Iterable[int | None] = (),
        optional: bool = False,
        unit: str | None = None,
    ) -> None:
        object.__setattr__(self, "dtype", as_dtype(dtype))
        object.__setattr__(self, "shape", as_shape(shape))
        object.__setattr__(self, "optional", bool(optional))
        object.__setattr__(self, "unit", unit)
        if unit is not None:
            one_of("Feature: unit", unit, tuple(NANOSECONDS))
            if self.dtype in (tf.string, tf.bool):
                raise SchemaError(
                    f'A time is a number, not a {self.dtype.name}. Use "int64", or leave unit out.'
                )

    def __repr__(self) -> str:
        shape = f", {self.shape}" if self.shape else ""
        optional = ", optional=True" if self.optional else ""
        unit = f", unit={self.unit!r}" if self.unit else ""
        return f"Feature({self.dtype.name!r}{shape}{optional}{unit})"

    def __str__(self) -> str:
        sizes = ", ".join("?" if size is None else str(size) for size in self.shape)
        shape, unit = f"[{sizes}]" if self.shape else "", f" ({self.unit})" if self.unit else ""
        return self.dtype.name + shape + unit + (" optional" if self.optional else "")


@dataclass(frozen=True, init=False, repr=False, eq=False)
class Filled(Feature):
    """A list feature as it is asked of a table, with the value for each null inside it. It equals the plain one."""

    fill: object

    def __init__(self, dtype: tf.DType, shape: Shape, optional: bool, unit: str | None, fill: object) -> None:
        super().__init__(dtype, shape, optional, unit)
        object.__setattr__(self, "fill", fill)

    @classmethod
    def of(cls, feature: Feature, fill: object) -> "Filled":
        return cls(feature.dtype, feature.shape, feature.optional, feature.unit, fill)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Feature) and _fields_of(self) == _fields_of(other)

    __hash__ = Feature.__hash__

    def __repr__(self) -> str:
        return f"{super().__repr__()} filled with {self.fill!r}"


class Whole(Feature):
    """A string feature as it is asked of a table, which gives a nested column of that name as its JSON text."""


def keys_under(column: str, keys: Iterable[str]) -> list[str]:
    """The column's own, and those of its fields."""
    return [key for key in keys if f"{key}.".startswith(f"{column}.")]


class Schema(Mapping[str, Feature]):
    """A read-only mapping from keys to features.

    Args:
        features: A `Feature` for each key.
        sequence_keys: The keys that are a SequenceExample's feature lists. Their first axis is the steps.
    """

    def __init__(self, features: Mapping[str, Feature], sequence_keys: Iterable[str] = ()) -> None:
        if not isinstance(features, Mapping):
            raise SchemaError(
                f"A schema maps keys to tg.Feature, but this is a {type(features).__name__}. "
                "For a source, pass source.schema, and for a file, tg.Schema.load(path)."
            )
        for key, feature in features.items():
            if not isinstance(key, str) or not isinstance(feature, Feature):
                raise SchemaError(
                    f"Schema: {quote(key)} maps to {feature!r}. Map each str to a tg.Feature(dtype, shape)."
                )
        self._features = dict(features)
        self._sequence_keys = tuple(
            sorted({sequence_keys} if isinstance(sequence_keys, str) else set(sequence_keys))
        )
        for key in self._sequence_keys:
            if key not in features:
                raise SchemaError(
                    f"Schema: no feature for the sequence key {quote(key)}. {suggest(key, self)}"
                )
            if not features[key].shape:
                raise SchemaError(
                    f"Schema: the feature list {quote(key)} has the shape (), but needs an axis for "
                    "its steps. Use (None,)."
                )

    @property
    def sequence_keys(self) -> tuple[str, ...]:
        """The keys that are a SequenceExample's feature lists, sorted."""
        return self._sequence_keys

    @classmethod
    def from_element_spec(cls, spec: Mapping[str, AnySpec]) -> "Schema":
        """Describes an already parsed, batched dataset of dicts.

        Args:
            spec: The dataset's `element_spec`. Each tensor's first axis is taken for the batch.
        """
        if not isinstance(spec, Mapping):
            raise SchemaError(f"from_element_spec needs a dataset of dicts, but its elements are {spec!r}.")
        features = {}
        for key, part in spec.items():
            if not isinstance(getattr(part, "shape", None), tf.TensorShape) or not part.shape.rank:
                raise SchemaError(
                    f"{quote(key)} is {part!r}, but a tensor with a batch axis is needed. "
                    "Batch the dataset first, and set unknown ranks with tf.ensure_shape."
                )
            features[key] = Feature(part.dtype, part.shape.as_list()[1:])
        return cls(features)

    def save(self, path: storage.PathLike, *, storage_options: storage.StorageOptions = None) -> None:
        """Writes it as JSON, which may be edited.

        Args:
            path: The file to write. One that is there is replaced.
            storage_options: What fsspec needs for a path such as `s3://...`.
        """
        features = (f"  {json.dumps(key)}: {json.dumps(_fields_of(each))}" for key, each in self.items())
        head = json.dumps({"format": _FORMAT, "version": _VERSION, "sequence_keys": self.sequence_keys})
        # A line for each feature suits a diff and an editor.
        text = head[:-1] + ', "features": {\n' + ",\n".join(features) + "\n}}\n"
        storage.write_bytes(storage.located(path, storage_options), text.encode())

    @classmethod
    def load(cls, path: storage.PathLike, *, storage_options: storage.StorageOptions = None) -> "Schema":
        """Reads a saved schema.

        Args:
            path: A file from `save`.
            storage_options: What fsspec needs for a path such as `s3://...`.
        """
        data = storage.read_bytes(storage.located(path, storage_options))
        try:
            stored = json.loads(data)
            kind, version = stored["format"], stored["version"]
            if kind == _FORMAT and version in range(1, _VERSION + 1):
                features = {key: _stored_feature(key, each) for key, each in stored["features"].items()}
                return Schema(features, stored.get("sequence_keys", ()))
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else storage.reason(error)[:300]
            raise DataError(
                f"{quote(path)} is not a whole tfgraph schema: {cause.rstrip('.')}. Correct it, or save it again."
            ) from None
        fix = "Upgrade tfgraph." if kind == _FORMAT else "Give a file from Schema.save."
        raise DataError(
            f"{quote(path)} has the format {quote(kind)}, version {quote(repr(version))}, but this release reads "
            f"{_FORMAT} up to version {_VERSION}. {fix}"
        )

    def __getitem__(self, key: str) -> Feature:
        return self._features[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._features)

    def __len__(self) -> int:
        return len(self._features)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Mapping):
            return NotImplemented
        return self._features == dict(other) and self.sequence_keys == getattr(other, "sequence_keys", ())

    def __hash__(self) -> int:
        return hash((frozenset(self._features.items()), self.sequence_keys))

    def __repr__(self) -> str:
        lists = f", sequence_keys={self.sequence_keys!r}" if self.sequence_keys else ""
        return f"Schema({self._features!r}{lists})"


def _fields_of(feature: Feature) -> dict[str, object]:
    unit = {"unit": feature.unit} if feature.unit else {}
    return {"dtype": feature.dtype.name, "shape": feature.shape, "optional": feature.optional, **unit}


def _stored_feature(key: str, stored: Any) -> Feature:
    try:
        if not isinstance(stored["dtype"], str) or not isinstance(stored.get("optional", False), bool):
            raise SchemaError('"dtype" takes a name, and "optional" true or false')
        if unknown := stored.keys() - {"dtype", "shape", "optional", "unit"}:
            raise SchemaError(f"a feature has no {quote(min(unknown))}")
        return Feature(**stored)
    except SchemaError as error:
        raise SchemaError(f"in {quote(key)}, {error}") from None


class InferredSchema(Schema):
    """A schema with a hint from its sample. The hint only prompts warnings, so it is no part of its identity."""

    def __init__(
        self, features: Mapping[str, Feature], sequence_keys: Iterable[str], one_step_keys: Iterable[str]
    ) -> None:
        super().__init__(features, sequence_keys)
        # The feature lists in which no sampled record had a second step.
        self.one_step_keys = frozenset(one_step_keys)


def as_schema(schema: Mapping[str, Feature]) -> Schema:
    return schema if isinstance(schema, Schema) else Schema(schema)


def stored_list_names(key: str, schema: Schema) -> list[str]:
    """The names under which a SequenceExample may hold the feature list `key`."""
    stem = key.removesuffix(STEPS_SUFFIX)
    return [key] if stem in schema.sequence_keys else [key, stem]
