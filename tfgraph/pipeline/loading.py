"""`tg.load`."""

from tfgraph import storage
from tfgraph.pipeline import saving
from tfgraph.pipeline.preprocessor import Preprocessor


def load(path: storage.PathLike) -> Preprocessor:
    """Reads a saved preprocessor. It runs no Python from the file.

    Args:
        path: A file from `Preprocessor.save` or from `tfgraph fit`.
    """
    return Preprocessor(*saving.read(path))
