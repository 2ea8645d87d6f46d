"""What every tokeniser offers."""

import importlib
import sys
from abc import ABC, abstractmethod
from types import ModuleType

import tensorflow as tf

from tfgraph import releases
from tfgraph.columns.checks import checked
from tfgraph.columns.column import Column
from tfgraph.errors import SchemaError, quote

# The label that PyTorch's losses pass over by default, and Keras's with `ignore_class`.
IGNORED = -100


class Tokenizer(ABC):
    dtype = tf.int64
    # The size of the embedding that its ids need.
    num_ids: int | None = None
    # What `explain` says of it.
    summary: str
    # What `explain` says of where it runs.
    remark = ""
    # If it runs only in Python: why, and what to use instead where there is none.
    python_fix = ""
    # Whether it finds bytes that are not UTF-8 by itself. The others never get any.
    checks_utf8 = False

    @property
    def without_python(self) -> "Tokenizer":
        """One that gives the same in the graph. Only for a tokeniser that has no `python_fix`."""
        return self

    @abstractmethod
    def __call__(self, texts: tf.Tensor, key: str) -> Column:
        """`key` names the texts in an error."""


def checked_utf8(subject: tf.Tensor, ok: tf.Tensor, key: str) -> tf.Tensor:
    return checked(
        subject,
        ok,
        f"{quote(key)} holds bytes that are not UTF-8, so it is no text. Correct the record, or convert it in a Map "
        "with tf.strings.unicode_transcode.",
    )


def from_extra(module: str) -> ModuleType:
    fix = f"Install it with: pip install {module}"
    if module == "tensorflow_text":
        fix, found = releases.text_fix(tf.__version__), releases.version_of(module, sys.path)
        # Loading ops that were built for another release can end the process.
        if found and releases.release_of(found) != releases.release_of(tf.__version__):
            raise SchemaError(
                f"This tokenizer needs the {module} of TensorFlow {tf.__version__}, but {found} is installed. {fix}"
            )
    try:
        return importlib.import_module(module)
    except (ImportError, tf.errors.NotFoundError) as error:
        raise SchemaError(
            f"This tokenizer needs {module}, of the extra `text`, which cannot be imported: {error}. {fix}"
        ) from None
