"""What the JSON files of a TensorFlow Datasets folder say about its TFRecords."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from tfgraph import storage
from tfgraph.errors import DataError, quote
from tfgraph.schema import Feature, Schema, Shape, fixed_elements

INFO, FEATURES = "dataset_info.json", "features.json"

_TEMPLATE = "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}"
_PATTERNS = {"{DATASET}": ".+", "{FILEFORMAT}": r"\w+", "{SHARD_X_OF_Y}": r"\d+-of-\d+"}
_SCALARS = ("classLabel", "text", "image", "tensor", "scalar", "audio")
_MALFORMED = ValueError, LookupError, TypeError, AttributeError, RecursionError


def file_patterns(folder: str) -> dict[str, re.Pattern[str]]:
    """By split. Other tools write a file of the same name, which gives none."""
    with suppress(*_MALFORMED):
        info, patterns = json.loads(storage.read_bytes(storage.join(folder, INFO))), {}
        for split in info["splits"]:
            known = _PATTERNS | {"{SPLIT}": re.escape(split["name"])}
            known |= {"{DATASET}": re.escape(info["name"])} if "name" in info else {}
            parts = re.split(r"(\{\w+\})", split.get("filepathTemplate") or _TEMPLATE)
            pattern = "".join(
                known.get(each, r"\d+" if each.startswith("{") else re.escape(each)) for each in parts
            )
            patterns[split["name"]] = re.compile(pattern)
        return patterns
    return {}


def _sizes(shape: Any) -> Shape:
    sizes = shape.get("dimensions", []) if isinstance(shape, dict) else shape or []
    return tuple(None if each is None or int(each) < 0 else int(each) for each in sizes)


def _shapes(node: dict[str, Any], key: str, outer: Shape) -> Iterator[tuple[str, Shape, bool]]:
    """Each stored key that it knows, with its shape and whether it is optional."""
    kind, body = _kind(node)
    if kind == "featuresDict":
        for name, each in body.get("features", {}).items():
            yield from _shapes(each, f"{key}/{name}" if key else name, outer)
    elif kind in ("sequence", "dataset"):
        yield from _shapes(body["feature"], key, (*outer, *_sizes([body.get("length", -1)])))
    elif (own := _stored_shape(kind, body)) is not None:
        if len(outer) > 1:
            yield f"{key}/ragged_flat_values", (None, *own), False
            yield from (
                (f"{key}/ragged_row_lengths_{axis}", (None,), False) for axis in range(len(outer) - 1)
            )
        yield key, (*outer, *own), bool(body.get("optional"))


def _kind(node: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    if "type" not in node:
        return next(((name, each) for name, each in node.items() if isinstance(each, dict)), ("", {}))
    # Older releases give the class by its name, and its settings under one key.
    name, body = node["type"].rpartition(".")[2], node["content"]
    if name == "FeaturesDict" and not isinstance(body.get("features"), dict):
        body = {"features": body}
    return "boundingBox" if name == "BBoxFeature" else name[0].lower() + name[1:], body


def _stored_shape(kind: str, body: dict[str, Any]) -> Shape | None:
    """An image, a video's frame or a compressed tensor is one string."""
    if kind in ("tensor", "scalar", "audio") and str(body.get("encoding", "none")).lower() == "none":
        return _sizes(body.get("shape"))
    return {"boundingBox": (4,), "video": (None,)}.get(kind, () if kind in _SCALARS else None)


def _overlaid(inferred: Feature, shape: Shape, optional: bool) -> Feature:
    """Where the records contradict the shape, the feature is stored in another form, such as an encoded file."""
    count = fixed_elements(inferred.shape)
    if None in shape:
        fits = shape.count(None) == 1 and (
            None in inferred.shape or not count % max(fixed_elements(shape), 1)
        )
    else:
        fits = None not in inferred.shape and count == fixed_elements(shape)
    is_optional = optional or (inferred.optional and None not in shape)
    return Feature(inferred.dtype, shape, is_optional) if fits else inferred


def with_shapes(inferred: Schema, data_file: str) -> Schema:
    """The types stay those that are stored."""
    folder = storage.split(data_file)[0]
    path = storage.join(folder, FEATURES)
    if not storage.exists(path) or not file_patterns(folder):
        return inferred
    data = storage.read_bytes(path)
    try:
        stated = {key: (shape, optional) for key, shape, optional in _shapes(json.loads(data), "", ())}
    except _MALFORMED as error:
        raise DataError(
            f"{quote(path)} is not as TensorFlow Datasets writes it ({storage.reason(error)}). "
            "Replace it, or pass schema=."
        ) from None
    features = {
        key: _overlaid(each, *stated[key]) if key in stated else each for key, each in inferred.items()
    }
    return Schema(features, inferred.sequence_keys)
