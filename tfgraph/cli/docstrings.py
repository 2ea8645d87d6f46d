"""Real text that every machine has: the docstrings of Python's standard library."""

import re
import sysconfig
from collections import Counter
from pathlib import Path

import tensorflow as tf

from tfgraph.errors import DataError, quote

_DOCSTRING = re.compile(r'^ *(?:async )?(def|class) (\w+)[^\n]*:\n\s*r?"""(.*?)"""', re.MULTILINE | re.DOTALL)
_NOT_LIBRARY = {"site-packages", "dist-packages", "test", "idlelib"}


def write_docstrings(path: str) -> None:
    """Each record has `tokens` (word ids from 1, commonest first), `name`, and `label` (1 for a class)."""
    root = Path(sysconfig.get_path("stdlib"))
    files = sorted(
        file
        for pattern in ("*.py", "*/*.py")
        for file in root.glob(pattern)
        if file.parent.name not in _NOT_LIBRARY
    )
    found = [
        (f"{file.stem}.{name}", kind == "class", re.findall(r"\w+|[^\w\s]", text.lower()))
        for file in files
        for kind, name, text in _DOCSTRING.findall(file.read_text("utf-8", "replace"))
    ]
    if not found:
        raise DataError(
            f"{quote(root)} holds no Python source to take text from. Try `tfgraph inspect` on your own files."
        )
    counts = Counter(word for _, _, words in found for word in words)
    ids = {word: number for number, (word, _) in enumerate(counts.most_common(), 1)}
    with tf.io.TFRecordWriter(path) as writer:
        for name, is_class, words in found:
            example = tf.train.Example()
            example.features.feature["name"].bytes_list.value.append(name.encode())
            example.features.feature["label"].int64_list.value.append(int(is_class))
            example.features.feature["tokens"].int64_list.value.extend(ids[word] for word in words)
            writer.write(example.SerializeToString())
