"""`tg.load`."""

from tfgraph import storage
from tfgraph.pipeline import saving
from tfgraph.pipeline.preprocessor import Preprocessor


def load(path: storage.PathLike, *, storage_options: storage.StorageOptions = None) -> Preprocessor:
    """Reads a saved preprocessor. It runs no Python from the file.

    Args:
        path: A file from `Preprocessor.save` or from `tfgraph fit`.
        storage_options: What fsspec needs for a path such as `s3://...`.
    """
    return Preprocessor(*saving.read(storage.located(path, storage_options)))
