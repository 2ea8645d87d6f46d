"""COCO's annotation files, as a row for each image with its boxes."""

import json
import os
import posixpath
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from tfgraph import storage
from tfgraph.errors import DataError, quote
from tfgraph.sources.faults import OR_SKIP_DAMAGE, report_losses
from tfgraph.sources.files.whole_files import as_stored, statuses
from tfgraph.sources.formats import IMAGE
from tfgraph.sources.media.files import MediaFiles
from tfgraph.sources.media.source import MediaReader, MediaSource
from tfgraph.sources.table_options import Inference

_FIELDS = {"images", "id", "file_name", "width", "height"}
_FIELDS |= {"annotations", "image_id", "bbox", "category_id", "iscrowd"}
_FIX = f"Correct the file{OR_SKIP_DAMAGE}."
_LARGEST = float(np.finfo(np.float32).max)

# Its four numbers, its category, and whether it is around a crowd.
_Box = tuple[float, float, float, float, int, bool]


class _Row(NamedTuple):
    name: bytes
    size: tuple[int, int]
    boxes: list[_Box]


def _needed(pairs: list[tuple[str, object]]) -> dict[str, object]:
    """Outlines are most of a file, and are let go of as they are parsed."""
    return {key: value for key, value in pairs if key in _FIELDS}


def _parsed(path: str, how: Inference) -> tuple[list[Any], list[Any]]:
    """The images and the annotations."""
    if (size := next(statuses([path])).size) > how.limits.held_bytes:
        raise DataError(
            f"{quote(path)} is read into memory, and has {size} bytes, {how.limits.exceeded('held_bytes')}"
        )
    try:
        found = json.loads(storage.read_bytes(path), object_pairs_hook=_needed)
    except DataError:
        raise
    except (ValueError, RecursionError) as error:
        if isinstance(error, json.JSONDecodeError) and error.doc.lstrip().startswith(("{", "[")):
            raise DataError(
                f"{quote(path)} is broken at line {error.lineno}, column {error.colno}: "
                f"{error.msg.removesuffix(' at')}. Mend the JSON there, or if it is cut short, copy the file again."
            ) from None
        raise DataError(
            f"{quote(path)} is no JSON: {storage.reason(error)}. Give COCO's annotation file, unpacked."
        ) from None
    images, annotations = (
        (found.get("images"), found.get("annotations", [])) if isinstance(found, dict) else (None, None)
    )
    if not (isinstance(images, list) and isinstance(annotations, list)):
        raise DataError(
            f"{quote(path)} is no COCO file, which is an object with the lists `images` and `annotations`. Check the "
            "path, or leave format= out to read it as a table."
        )
    return images, annotations


def _id(given: object) -> str:
    """Tools write 7, 7.0 or "7"."""
    return str(int(given) if isinstance(given, float) and given.is_integer() else given)


def _size(image: dict[str, Any]) -> tuple[int, int]:
    """Zeros if it states none. Tools that do not know it write 0, -1 or null."""
    with suppress(KeyError, TypeError, ValueError, OverflowError):
        width, height = (round(float(image[key])) for key in ("width", "height"))
        if 0 < width < 2**63 and 0 < height < 2**63:
            return width, height
    return 0, 0


def _box(annotation: dict[str, Any]) -> _Box | str:
    """Or what is wrong with it."""
    given, category = annotation.get("bbox"), annotation.get("category_id")
    numbers: tuple[float, ...] = ()
    with suppress(TypeError, ValueError, OverflowError):
        numbers = tuple(map(float, given)) if isinstance(given, list) else ()
    if len(numbers) != 4 or not all(abs(each) <= _LARGEST for each in numbers):
        return f"its `bbox` is {quote(repr(given)[:60])}, and not x, y, width and height"
    with suppress(ValueError):
        if abs(label := int(_id(category))) < 2**63:
            return *numbers, label, annotation.get("iscrowd") not in (None, 0, "0")
    return f"its `category_id` is {quote(repr(category)[:60])}, and no whole number"


def _relative(name: object, root: str) -> str | None:
    """None unless it lies under the root. A file from elsewhere must not get to name any other."""
    if not isinstance(name, str) or "\0" in name:
        return None
    path = posixpath.normpath(name.replace("\\", "/").removeprefix(root.replace("\\", "/").rstrip("/") + "/"))
    is_outside = path.partition("/")[0] in ("", ".", "..") or storage.is_remote(name) or os.path.isabs(path)
    return None if is_outside else path


def _rows(path: str, root: str, how: Inference) -> list[_Row]:
    """An image with a bad annotation is left out whole, since it would teach that the object is background."""
    images, annotations = _parsed(path, how)
    names: dict[str, tuple[bytes, tuple[int, int]]] = {}
    boxes: dict[str, list[_Box]] = defaultdict(list)
    spoilt, faults = set[str](), list[str]()
    for number, image in enumerate(each if isinstance(each, dict) else {} for each in images):
        own, name = _id(image.get("id")), _relative(image.get("file_name"), root)
        if "id" not in image or own in names:
            cause = f"an earlier one has the id {quote(own)} too" if "id" in image else "it has no `id`"
        elif name is None:
            cause = (
                f"its `file_name` is {quote(repr(image.get('file_name'))[:200])}, and no path within root="
            )
        else:
            names[own] = name.encode(errors="surrogatepass"), _size(image)
            continue
        spoilt.add(own)
        faults.append(f"{quote(path)}, image {number}: {cause}. {_FIX}")
    for number, annotation in enumerate(each if isinstance(each, dict) else {} for each in annotations):
        own, box = _id(annotation.get("image_id")), _box(annotation)
        if own not in names and own not in spoilt:
            box = f"no image has the id {quote(own)}"
        if isinstance(box, str):
            spoilt.add(own)
            faults.append(f"{quote(path)}, annotation {number}: {box}. {_FIX}")
        else:
            boxes[own].append(box)
    report_losses(faults, how.faults)
    return [_Row(*each, boxes[own]) for own, each in names.items() if own not in spoilt]


def _as_stored(files: MediaFiles) -> tuple[MediaFiles, np.ndarray]:
    """With each accent composed as in the name of its file, and the files' sizes."""
    sizes, names = files.states()[:, 0], files.paths.to_pylist()
    unsure = [each for each in np.flatnonzero(sizes < 0).tolist() if not names[each].isascii()]
    if not unsure:
        return files, sizes
    for number, path in zip(unsure, files.at(np.array(unsure)), strict=True):
        names[number] = b"/".join(os.fsencode(as_stored(path)).split(b"/")[-1 - names[number].count(b"/") :])
    files = replace(files, paths=pa.array(names, pa.large_binary()))
    return files, files.states()[:, 0]


def coco_source(path: str, root: str | None, how: Inference) -> MediaSource:
    """By default the images lie beside the file."""
    given = storage.split(path)[0] if root is None else root
    rows = _rows(path, absolute := storage.absolute(given), how)
    names = pa.array([row.name for row in rows], pa.large_binary())
    files, sizes = _as_stored(MediaFiles(absolute, given, names))
    bounds = np.cumsum([0, *(len(row.boxes) for row in rows)])
    boxes = [box for row in rows for box in row.boxes]
    numbers = np.fromiter((each for box in boxes for each in box[:4]), np.float32, 4 * len(boxes))
    items = {
        "boxes": pa.FixedSizeListArray.from_arrays(pa.array(numbers), 4),
        "labels": pa.array([box[4] for box in boxes], pa.int64()),
        "crowd": pa.array([box[5] for box in boxes], pa.bool_()),
    }
    columns = {key: pa.LargeListArray.from_arrays(bounds, each) for key, each in items.items()}
    refusal = None
    if len(sizes) and sizes.max() < 0:
        refusal = (
            f"None of the images that {quote(path)} names is there, such as {quote(files[0])}. Give the folder in "
            "which their names start as root= (--root)."
        )
    reader = MediaReader("COCO", IMAGE, files, sizes.clip(0), columns, how.limits, [path])
    return MediaSource(reader, how, refusal, np.array([row.size for row in rows], np.int64))
