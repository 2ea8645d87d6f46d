"""Finds the words that matter in the errors of a running graph."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import tensorflow as tf

from tfgraph import storage
from tfgraph.errors import DataError, quote

# An assert ends with this if the records are at fault together, so that none of them is named or skipped.
NO_RECORD_IS_BAD = "No single record is at fault."
OR_SKIP_RECORD = '; if only this record is bad, pass on_error="skip" (--skip-errors)'
# What TensorFlow's decoders say of a file that begins as it should.
_BROKEN_IMAGE = re.compile(r"Invalid (JPEG|PNG)(?: data| header|\. Failed)")


def step_scope(step: int, key: str) -> str:
    """TensorFlow's own errors give an op's name scope, so that holds the step and the feature."""
    return f"step{step + 1}_{re.sub(r'[^A-Za-z0-9_.-]', '_', key)}"


def graph_message(error: BaseException) -> str:
    """The words of a graph error, without TensorFlow's stack, node names and escapes."""
    text = re.sub(r" \[Op:\w+\]( name: \S*)?\s*$", "", str(getattr(error, "message", error)))
    if found := re.search(
        r"assertion failed: \[(.*)\]", text.split("\n\t [[")[0].rpartition("Detected at")[2], re.DOTALL
    ):
        return re.sub(r"\\([\"'\\])", r"\1", found[1])
    step = re.search(r"step(\d+)_([^/\s]*)/", text)
    if "\nTraceback (most recent call last):" in text:
        # Python's own error follows the last frame.
        raised = text.rpartition('\n  File "')[2].partition("\n\n")[2].partition("\n\t [[")[0]
        text = " ".join(raised.split())
    text = re.sub(
        r"Error in user-defined function .*? iterator: \S+ |\{\{function_node [^}]*\}\}|\[Op:[^\]]*\]|\s*\[\[.*",
        "",
        text.rpartition("\n\n")[2],
        flags=re.DOTALL,
    )
    lines = [line for line in text.splitlines() if line.strip() and not line.startswith("Traceback")]
    where = f"Step {step[1]}{step[2] and f', on {quote(step[2])}'}: " if step else ""
    if broken := _BROKEN_IMAGE.search(" ".join(lines)):
        return f"{where}The {broken[1]} is cut short or damaged. Replace the file{OR_SKIP_RECORD}."
    return where + storage.reason(ValueError(" ".join(lines)))[:1000]


@contextmanager
def python_errors() -> Iterator[None]:
    """Where tfgraph itself drains a dataset, a graph's error becomes a DataError."""
    try:
        yield
    except tf.errors.OpError as error:
        raise DataError(graph_message(error)) from None
