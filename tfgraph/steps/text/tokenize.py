"""Tokenize."""

import os
from dataclasses import KW_ONLY, dataclass

import tensorflow as tf

from tfgraph import storage
from tfgraph.columns.column import Column, positions_of, size_of, splits_of
from tfgraph.columns.deferred import byte_lengths
from tfgraph.compiler.analyzers import Facts
from tfgraph.compiler.op import ROW_WISE, Columns, Context, Op, Results
from tfgraph.compiler.scope import Scope
from tfgraph.compiler.step import Forecast, register, storable
from tfgraph.errors import SchemaError, quote
from tfgraph.schema import Feature
from tfgraph.steps._keys import KeyedStep, known_names, unpadded_names
from tfgraph.text import files
from tfgraph.text.base import Tokenizer, checked_utf8
from tfgraph.text.separated import Separated
from tfgraph.text.words import Words

# Leaving out the surrogates also makes the pattern refuse overlong forms.
_UTF8 = r"[\x{0}-\x{D7FF}\x{E000}-\x{10FFFF}]*"
# A tokeniser takes many times the memory of its text, so it gets about this much at a time.
_BYTES_AT_ONCE = 2**18


@storable
@dataclass(frozen=True, repr=False)
class TokenizerFile:
    """It is read once, so that nothing later needs the path."""

    name: str
    data: bytes

    def __repr__(self) -> str:
        return repr(self.name)


@register
@dataclass(frozen=True, repr=False)
class Tokenize(KeyedStep):
    """Turns each string into a list of tokens, and adds no special one. Bytes that are not UTF-8 are an error.

    Args:
        keys: A name, a list of names or a key selection.
        tokenizer: The path of a model's `vocab.txt`, SentencePiece model or `tokenizer.json`, for its int64 ids.
            Those need the extra `text`. A `tokenizer.json` of byte-level BPE or of WordPiece can be exported.
            `None` gives words and punctuation marks as strings, for `Vocabulary`.
        lowercase: By default, words are lower-cased, and a `vocab.txt` decides by its tokens.
        strip_accents: For a `vocab.txt`. By default, lower-cased text loses its accents unless the vocabulary holds
            accented words.
        separator: In the place of a tokenizer: the text at which to split a cell, such as the `"|"` of
            `"Drama|Comedy"`. The pieces lose the spaces around them and keep their case, and empty ones are dropped.

    >>> x = tg.Pipeline(tg.Tokenize("x")).compile({"x": tg.Feature("string")})({"x": ["Hello, world", ""]})["x"]
    >>> x.shape, x.to_list()
    (TensorShape([2, None]), [[b'hello', b',', b'world'], []])
    """

    tokenizer: storage.PathLike | TokenizerFile | None = None
    _: KW_ONLY
    lowercase: bool | None = None
    strip_accents: bool | None = None
    separator: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for option, value in ("lowercase", self.lowercase), ("strip_accents", self.strip_accents):
            if not isinstance(value, bool | None):
                raise SchemaError(f"Tokenize: {option} takes True, False or None, not {value!r}.")
        if self.separator is not None:
            if not (isinstance(self.separator, str) and self.separator):
                raise SchemaError(
                    f'Tokenize: separator takes some text, such as "|", not {self.separator!r}.'
                )
            if self.tokenizer is not None:
                raise SchemaError("Tokenize takes a tokenizer or a separator, but not both. Leave one out.")
        if self.strip_accents and self.tokenizer is None:
            raise SchemaError(
                "Tokenize strips accents only for a vocab.txt. Give it one, or leave strip_accents= out."
            )
        if isinstance(self.tokenizer, str | os.PathLike):
            name = storage.split(os.fspath(self.tokenizer))[1]
            self._set("tokenizer", TokenizerFile(name, files.read(self.tokenizer)))
            # A bad file fails on the user's line. A saved step waits for `plan`, which knows its revision.
            self._opened()
        elif not isinstance(self.tokenizer, TokenizerFile | None):
            raise SchemaError(
                f"Tokenize takes the path of a tokenizer's file, not a {type(self.tokenizer).__name__}. For one of "
                "Hugging Face's, call its save_pretrained(folder), and give the tokenizer.json there."
            )

    def _opened(self) -> Tokenizer:
        if isinstance(self.tokenizer, TokenizerFile):
            return files.opened(
                self.tokenizer.name, self.tokenizer.data, self.lowercase, self.strip_accents, self.revision
            )
        if self.separator:
            return Separated(self.separator, bool(self.lowercase))
        return Words(self.lowercase is not False, self.revision)

    def forecast(self, forecast: Forecast) -> None:
        for name in known_names(forecast.scope, self.keys):
            forecast.reshaped(name)

    def plan(self, scope: Scope) -> None:
        tokenizer = self._opened()
        for name in unpadded_names(scope, self.keys, "Tokenize"):
            before = scope[name].feature
            if before.dtype != tf.string:
                raise SchemaError(
                    f"{quote(name)} is {before}, but Tokenize reads strings. Leave it out, or declare it as a string."
                )
            tokens = Feature(tokenizer.dtype, (*before.shape, None), before.optional)
            scope.update(name, TokenizeOp(tokenizer), feature=tokens, stored_key=None)
            scope.filled.discard(scope[name])
            scope.facts[name] = Facts(tokenizer.num_ids)


@dataclass(frozen=True)
class TokenizeOp(Op):
    tokenizer: Tokenizer

    traits = ROW_WISE

    @property
    def python_fix(self) -> str:
        return self.tokenizer.python_fix

    @property
    def without_python(self) -> Op:
        other = self.tokenizer.without_python
        return self if other is self.tokenizer else TokenizeOp(other)

    @property
    def remark(self) -> str:
        return self.tokenizer.remark

    @property
    def learnt(self) -> str:
        return self.tokenizer.summary

    def lower(self, inputs: Columns, context: Context) -> Results:
        made = context.made

        def tokenized(strings: Column) -> Column:
            strings = strings.deepened(len(made.feature.shape) - 1)
            texts = strings.values
            if not self.tokenizer.checks_utf8:
                texts = checked_utf8(texts, tf.strings.regex_full_match(texts, _UTF8), made.key)
            return self._in_parts(texts, made.key).nested(*strings.splits)

        return [inputs[0].solid().where_present(tokenized, made.feature.shape)]

    def _in_parts(self, texts: tf.Tensor, key: str) -> Column:
        parts = tf.cumsum(byte_lengths(texts), exclusive=True) // _BYTES_AT_ONCE
        starts = positions_of(parts[1:] > parts[:-1]) + 1
        bounds = tf.concat([[0], starts, size_of(texts)[None]], 0)

        def step(
            index: tf.Tensor, tokens: tf.TensorArray, lengths: tf.TensorArray
        ) -> tuple[tf.Tensor, tf.TensorArray, tf.TensorArray]:
            made = self.tokenizer(texts[bounds[index] : bounds[index + 1]], key)
            return index + 1, tokens.write(index, made.values), lengths.write(index, made.lengths())

        count = tf.size(bounds) - 1
        empty = [
            tf.TensorArray(dtype, count, infer_shape=False, element_shape=[None])
            for dtype in (self.tokenizer.dtype, tf.int64)
        ]
        _, tokens, lengths = tf.while_loop(
            lambda index, *_: index < count, step, (0, *empty), parallel_iterations=1
        )
        return Column(tokens.concat(), (splits_of(lengths.concat()),))
