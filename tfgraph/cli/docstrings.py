"""Real text that every machine has: the docstrings of Python's standard library."""

import csv
import re
import sysconfig
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import tensorflow as tf

from tfgraph.errors import DataError, quote

_DOCSTRING = re.compile(r'^ *(?:async )?(def|class) (\w+)[^\n]*:\n\s*r?"""(.*?)"""', re.MULTILINE | re.DOTALL)
_NOT_LIBRARY = {"site-packages", "dist-packages", "test", "idlelib"}


class Docstring(NamedTuple):
    name: str
    kind: str  # "class" or "function"
    text: str


def find_docstrings() -> list[Docstring]:
    root = Path(sysconfig.get_path("stdlib"))
    files = sorted(
        file
        for pattern in ("*.py", "*/*.py")
        for file in root.glob(pattern)
        if file.parent.name not in _NOT_LIBRARY
    )
    found = [
        Docstring(f"{file.stem}.{name}", "class" if keyword == "class" else "function", text)
        for file in files
        for keyword, name, text in _DOCSTRING.findall(file.read_text("utf-8", "replace"))
    ]
    if not found:
        raise DataError(
            f"{quote(root)} holds no Python source to take text from. Try `tfgraph inspect` on your own files."
        )
    return found


def write_table(path: str, docstrings: Sequence[Docstring]) -> None:
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([Docstring._fields, *(each for each in docstrings if each.text)])


def write_records(path: str, docstrings: Sequence[Docstring]) -> None:
    """Each record has `tokens` (word ids from 1, commonest first), `name`, and `label` (1 for a class)."""
    texts = [re.findall(r"\w+|[^\w\s]", each.text.lower()) for each in docstrings]
    counts = Counter(word for words in texts for word in words)
    ids = {word: number for number, (word, _) in enumerate(counts.most_common(), 1)}
    with tf.io.TFRecordWriter(path) as writer:
        for (name, kind, _), words in zip(docstrings, texts, strict=True):
            example = tf.train.Example()
            example.features.feature["name"].bytes_list.value.append(name.encode())
            example.features.feature["label"].int64_list.value.append(int(kind == "class"))
            example.features.feature["tokens"].int64_list.value.extend(ids[word] for word in words)
            writer.write(example.SerializeToString())
