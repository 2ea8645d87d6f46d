"""What every tokeniser offers."""

import importlib
from abc import ABC, abstractmethod
from types import ModuleType

import tensorflow as tf

from tfgraph.columns.column import Column
from tfgraph.errors import SchemaError


class Tokenizer(ABC):
    dtype = tf.int64
    # The size of the embedding that its ids need.
    num_ids: int | None = None
    # What `explain` says of it.
    summary: str
    # If it runs in Python: what to use instead where there is none.
    python_fix = ""

    @abstractmethod
    def __call__(self, texts: tf.Tensor) -> Column: ...


def from_extra(module: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except (ImportError, tf.errors.NotFoundError) as error:
        raise SchemaError(
            f"This tokenizer needs {module}, which cannot be imported: {error}. Install tfgraph with the extra `text`, "
            "as in pip install '.[text]' in its clone."
        ) from None
