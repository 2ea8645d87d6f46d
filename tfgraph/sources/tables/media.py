"""Hugging Face stores a picture or a clip as `bytes` and `path`. Until it is embedded, only the path is there."""

from collections.abc import Mapping

import numpy as np
import tensorflow as tf

from tfgraph.errors import quote
from tfgraph.schema import Feature
from tfgraph.sources.tables.leaves import Leaf

_BYTES, _PATH = ".bytes", ".path"


def _path_keys(wanted: Mapping[str, Feature]) -> dict[str, str]:
    return {
        key: key.removesuffix(_BYTES) + _PATH
        for key, each in wanted.items()
        if key.endswith(_BYTES) and each.dtype == tf.string
    }


def with_paths(wanted: Mapping[str, Feature]) -> dict[str, Feature]:
    """The features to read, so that `checked` can tell a file that is elsewhere from one that is absent."""
    return {path: wanted[key] for key, path in _path_keys(wanted).items()} | dict(wanted)


def checked(leaves: Mapping[str, Leaf], wanted: Mapping[str, Feature]) -> dict[str, Leaf]:
    """The wanted leaves. A table may name any file on this machine, so its paths are never opened."""
    for key, path in _path_keys(wanted).items():
        if key in leaves and path in leaves:
            cause = (
                f"is empty, since only the file's path is stored, in {quote(path)}. Embed the files with Hugging "
                f"Face's dataset.save_to_disk(folder) and read that. Or Select {quote(path)}, and Open it."
            )
            for row in np.flatnonzero(leaves[path].present & ~leaves[key].present).tolist():
                leaves[key].problems.setdefault(row, cause)
    return {key: each for key, each in leaves.items() if key in wanted}
