"""Align."""

from dataclasses import KW_ONLY, dataclass, replace

import tensorflow as tf

from tfgraph.columns.checks import checked, first_bad
from tfgraph.columns.column import Column, size_of, with_zeros
from tfgraph.compiler.op import ROW_WISE, Columns, Context, Op, Results
from tfgraph.compiler.scope import Scope
from tfgraph.compiler.step import Forecast, Step, register
from tfgraph.compiler.values import Value
from tfgraph.errors import SchemaError, quote, whole_number
from tfgraph.schema import Feature
from tfgraph.steps._keys import known_names, unpadded_names
from tfgraph.steps.sequence._lists import check_new_name, plain_list
from tfgraph.steps.text._labels import keep_in_line
from tfgraph.text.base import IGNORED

_NO_WORD = -1


@register
@dataclass(frozen=True, repr=False)
class Align(Step):
    """After `Tokenize` of a list of words: flattens the pieces, and gives each word's label to its first.

    Args:
        key: The pieces of each word.
        labels: A number for each word. It is replaced by one for each piece.
        others: The label of a word's other pieces.
        word_ids: The name of a list to add, which holds the position of each piece's word.

    >>> schema = {"x": tg.Feature("int64", (None, None)), "y": tg.Feature("int64", (None,))}
    >>> prep = tg.Pipeline(tg.Align("x", "y", word_ids="word")).compile(schema)
    >>> for key, each in prep({"x": [[[7, 8], [], [9]]], "y": [[1, 2, 3]]}).items():
    ...     print(key, each.shape, each.to_list())
    word (1, None) [[0, 0, 2]]
    x (1, None) [[7, 8, 9]]
    y (1, None) [[1, -100, 3]]
    """

    key: str
    labels: str
    _: KW_ONLY
    others: int = IGNORED
    word_ids: str | None = None

    def __post_init__(self) -> None:
        if not (isinstance(self.key, str) and isinstance(self.labels, str)) or self.key == self.labels:
            raise SchemaError(
                f"Align takes two names, of the words and of their labels, not {self.key!r} and {self.labels!r}."
            )
        self._set("others", whole_number("Align: others", self.others, None))
        if not isinstance(self.word_ids, str | None):
            raise SchemaError(f'Align: word_ids takes a name such as "word_ids", not {self.word_ids!r}.')

    def forecast(self, forecast: Forecast) -> None:
        for name in known_names(forecast.scope, self.labels):
            forecast.as_list(name)
            # To a Map, an optional scalar would be another feature, with a mask.
            if forecast.scope[name].feature.shape or not forecast.unsure:
                forecast.labels.add(forecast.scope[name].key)
        for name in known_names(forecast.scope, self.key):
            # A small sample can make the words look fixed too, and Tokenize has since reshaped them.
            if len(forecast.scope[name].feature.shape) == 1 and not forecast.unsure:
                forecast.surely_lists.add(forecast.scope[name].key)
                forecast.maybe_lists.add(forecast.scope[name].key)
        if self.word_ids is not None:
            forecast.adds(self.word_ids)

    def plan(self, scope: Scope) -> None:
        unpadded_names(scope, [self.key, self.labels], "Align")
        pieces, labels = self._pieces(scope), self._labels(scope)
        late = pieces.late or labels.late
        flat = replace(pieces.feature, shape=(None,))
        scope[self.key] = scope.derive(pieces, key=self.key, feature=flat, stored_key=None)
        scope.emit(FlattenOp(), [pieces], [scope[self.key]])

        dtype = labels.feature.dtype if labels.feature.dtype.is_floating else tf.int64
        scope[self.labels] = scope.derive(
            labels,
            key=self.labels,
            feature=Feature(dtype, (None, *labels.feature.shape[1:])),
            late=late,
            stored_key=None,
            absent_with=(),
            # A class of their own for the other pieces is none for the padding.
            pad_with=self.others if self.others < 0 else IGNORED,
        )
        scope.emit(FirstPieceOp(self.others), [pieces, labels], [scope[self.labels]])
        keep_in_line(scope, self.key, self.labels)
        if (facts := scope.facts.get(self.labels)) and facts.num_ids:
            scope.facts[self.labels] = replace(facts, num_ids=max(facts.num_ids, self.others + 1))

        if self.word_ids is not None:
            check_new_name(scope, self.word_ids)
            positions = Feature(tf.int64, (None,))
            scope[self.word_ids] = scope.new(self.word_ids, positions, late=pieces.late, pad_with=_NO_WORD)
            scope.emit(WordIdsOp(), [pieces], [scope[self.word_ids]])
            keep_in_line(scope, self.key, self.word_ids)

    def _pieces(self, scope: Scope) -> Value:
        value = scope[self.key]
        if value.feature.shape[1:] != (None,):
            raise SchemaError(
                f"{quote(self.key)} is {value.feature}, but Align takes a list of pieces for each word. Tokenize a "
                f'list of words first. To make one of a text, begin with Tokenize({self.key!r}, separator=" ").'
            )
        return value

    def _labels(self, scope: Scope) -> Value:
        if scope[self.labels].feature.dtype == tf.string:
            raise SchemaError(
                f"{quote(self.labels)} holds strings, among which {self.others} has no place. Put "
                f"Vocabulary({self.labels!r}, reserved=0, oov_buckets=0) first."
            )
        return plain_list(scope, self.labels)


class FlattenOp(Op):
    traits = ROW_WISE
    can_fail = False

    def lower(self, inputs: Columns, context: Context) -> Results:
        return [inputs[0].solid().flat()]


class WordIdsOp(Op):
    traits = ROW_WISE
    can_fail = False

    def lower(self, inputs: Columns, context: Context) -> Results:
        pieces = inputs[0].solid()
        positions = tf.ragged.range(pieces.lengths()).flat_values
        return [Column(tf.repeat(positions, pieces.lengths(1)), (pieces.bounds(),))]


@dataclass(frozen=True)
class FirstPieceOp(Op):
    """From the pieces of each word and its label to a label for each piece."""

    others: int

    traits = ROW_WISE

    def lower(self, inputs: Columns, context: Context) -> Results:
        pieces, labels = inputs[0].solid(), inputs[1].as_list(context.inputs[1].feature.shape).solid()
        words, counts = pieces.lengths(), labels.lengths()
        has_labels = ok = tf.equal(words, counts)
        if context.memory is None:
            # It is a request, and no record of a source.
            ok |= tf.equal(counts, 0)
        message = (
            f"{quote(context.inputs[0].key)} has ",
            first_bad(words, ok),
            f" words, but {quote(context.inputs[1].key)} has ",
            first_bad(counts, ok),
            " labels. Give each word one label.",
        )
        has_labels = checked(has_labels, ok, *message)

        # Each piece takes a row of this table: its word's label, or one of the two after them all.
        made, last = context.made, size_of(labels.values)
        table = tf.cast(labels.values, made.feature.dtype)
        table = with_zeros(with_zeros(table, 1, self.others), 1, made.pad_with or IGNORED)
        starts = labels.splits[0][:-1]
        is_labelled = tf.repeat(has_labels, words)
        own = tf.ragged.range(starts, starts + words).flat_values
        places = tf.ragged.range(pieces.lengths(1))
        word = places.value_rowids()
        rows = tf.where(tf.equal(places.flat_values, 0), tf.gather(own, word), last)
        rows = tf.where(tf.gather(is_labelled, word), rows, last + 1)
        return [Column(tf.gather(table, rows), (pieces.bounds(),))]
