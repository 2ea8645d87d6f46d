"""Tells a tokeniser's file by its bytes, and opens it."""

import json
import re
from functools import lru_cache

from tfgraph import storage
from tfgraph.errors import DataError, SchemaError, quote
from tfgraph.graph_errors import graph_message
from tfgraph.notices import warn
from tfgraph.text.base import Tokenizer
from tfgraph.text.casing import has_accented_words, is_uncased
from tfgraph.text.sentence_piece import SentencePiece
from tfgraph.text.tokenizer_json import TokenizerJson
from tfgraph.text.wordpiece import UNKNOWN_TOKEN, WordPiece

_KINDS = "Give a model's vocab.txt, SentencePiece model or tokenizer.json."


def read(path: storage.PathLike) -> bytes:
    where = storage.resolve(path)
    if not storage.exists(where) or storage.is_folder(where):
        raise DataError(
            f"There is no tokenizer file {quote(path)}. {_KINDS} A model's name or folder will not do."
        )
    return storage.read_bytes(path)


@lru_cache(maxsize=8)
def opened(
    name: str, data: bytes, lowercase: bool | None, strip_accents: bool | None, revision: int
) -> Tokenizer:
    """Opening takes about a second, and a pipeline is planned several times."""
    # A SentencePiece model starts with its first piece: a message that starts with a string.
    is_model = re.match(rb"(?s)\n.\n", data) and b"\0" in data
    if not is_model and not re.match(rb'(\xef\xbb\xbf)?\s*\{\s*"', data):
        tokens = _tokens(name, data)
        if lowercase is None:
            lowercase = is_uncased(name, tokens, revision)
        if strip_accents is None:
            strip_accents = lowercase and (revision == 1 or not has_accented_words(tokens))
        return WordPiece(tokens, lowercase, strip_accents)
    if lowercase is not None:
        raise SchemaError(f"{quote(name)} says itself whether to lower the case. Leave lowercase= out.")
    if strip_accents is not None:
        raise SchemaError(f"{quote(name)} says itself whether to strip accents. Leave strip_accents= out.")
    try:
        if not is_model and not isinstance(json.loads(data).get("model"), dict):
            raise ValueError("it holds no model, as a vocab.json or a tokenizer_config.json does not")
        return SentencePiece(data, revision) if is_model else TokenizerJson(data)
    except SchemaError:
        raise
    # Before its version 1, `tokenizers` raises plain Exceptions.
    except Exception as error:
        kind = "SentencePiece model" if is_model else "tokenizer.json"
        raise DataError(f"{quote(name)} is no whole {kind}: {graph_message(error)[:200]}. {_KINDS}") from None


def _tokens(name: str, data: bytes) -> list[str]:
    try:
        tokens = [
            line.rstrip(" \t\r") for line in re.split("\r*\n|\r", data.decode("utf-8-sig").rstrip(" \t\r\n"))
        ]
    except UnicodeDecodeError:
        raise DataError(
            f"{quote(name)} is not UTF-8 text. If it is a vocab.txt, save it as UTF-8. {_KINDS}"
        ) from None
    if UNKNOWN_TOKEN not in tokens:
        raise DataError(
            f"{quote(name)} has no line {UNKNOWN_TOKEN}, so it is no WordPiece vocabulary. {_KINDS} For a list of "
            "words, use Tokenize(keys) and then Vocabulary(keys, values=)."
        )
    if "" in tokens:
        warn(
            f"{quote(name)}, line {tokens.index('') + 1}: it is blank, and takes an id as it does for Hugging Face. "
            "Remove it, unless the model was trained with it."
        )
    return tokens
