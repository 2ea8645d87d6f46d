"""MaskTokens."""

import zlib
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, replace

import tensorflow as tf

from tfgraph import seeds
from tfgraph.columns.column import Column
from tfgraph.compiler.analyzers import Facts
from tfgraph.compiler.op import RANDOM, ROW_WISE, Columns, Context, Op, Results, Traits
from tfgraph.compiler.scope import Scope
from tfgraph.compiler.step import Forecast, Step, register
from tfgraph.compiler.values import Value
from tfgraph.errors import SchemaError, quote, whole_number
from tfgraph.steps._constants import constant, number
from tfgraph.steps._keys import known_names, unpadded_names
from tfgraph.steps.sequence._lists import check_new_name
from tfgraph.steps.text._labels import keep_in_line
from tfgraph.tensors import Seed
from tfgraph.text.base import IGNORED

# One hash decides all for a token: its lowest digit in this base whether it is chosen, the next decimal one what
# becomes of it, and the rest its random id. Stored runs resume by this, so it must stay.
_RATE_STEPS = 2**24
_MASKED_TENTHS, _CHANGED_TENTHS = 8, 9


@register
@dataclass(frozen=True, repr=False)
class MaskTokens(Step):
    """BERT's masking: of the chosen ids, 80% become `mask_id`, 10% a random id, and 10% stay.

    The draws are new in each epoch, and fixed in evaluation. An export masks nothing.

    Args:
        key: The ids, before any `Pad` or `Pack` of them.
        mask_id: The id of the mask token.
        rate: The chance that an id is chosen.
        keep: Ids that are never chosen, and never drawn. Those that a `Concat` added are kept anyway.
        labels: The name of the output that holds the chosen ids as they were, and -100 elsewhere.
        num_ids: Random ids are below this. By default, it is what `Tokenize` or `Vocabulary` gives.

    >>> step = tg.MaskTokens("x", mask_id=1, rate=1, keep=[2], num_ids=10)
    >>> labels = tg.Pipeline(step).compile({"x": tg.Feature("int64", (None,))})({"x": [[2, 7, 8], [9]]})["labels"]
    >>> labels.shape, labels.to_list()
    (TensorShape([2, None]), [[-100, 7, 8], [9]])
    """

    key: str
    _: KW_ONLY
    mask_id: int
    rate: float = 0.15
    keep: Iterable[int] = ()
    labels: str = "labels"
    num_ids: int | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.key, str) or not isinstance(self.labels, str):
            raise SchemaError(
                f"MaskTokens takes one name each for key and labels, not {self.key!r} and {self.labels!r}."
            )
        self._set("mask_id", whole_number("MaskTokens: mask_id", self.mask_id))
        self._set("rate", number("MaskTokens: rate", self.rate))
        if not 0 <= self.rate <= 1:
            raise SchemaError(f"MaskTokens: rate is a share from 0 to 1, such as 0.15, not {self.rate}.")
        if not isinstance(self.keep, Iterable) or isinstance(self.keep, str | bytes):
            raise SchemaError(f"MaskTokens: keep takes a list of ids, such as [101, 102], not {self.keep!r}.")
        kept = {whole_number("MaskTokens: each id in keep", each, None) for each in self.keep}
        self._set("keep", tuple(sorted(kept)))
        if self.num_ids is not None:
            self._set("num_ids", whole_number("MaskTokens: num_ids", self.num_ids, 1))

    def for_evaluation(self) -> Step:
        return self.with_attribute("_is_fixed", True)

    def forecast(self, forecast: Forecast) -> None:
        forecast.adds(self.labels)

    def value_keys(self, scope: Scope) -> list[str]:
        return known_names(scope, self.key)

    def plan(self, scope: Scope) -> None:
        before = self._ids(scope)
        check_new_name(scope, self.labels)
        facts = scope.facts.get(self.key, Facts())
        op = self._op(facts, {*self.keep, self.mask_id, *_constants_in(scope, before)})
        if not (op.choices or scope.is_fitting):
            raise SchemaError(
                f"Each of the {op.num_ids} ids is kept or reserved, so there is no random one to draw. Keep fewer, "
                "or raise num_ids."
            )
        if self.mask_id > op.num_ids and not scope.is_fitting:
            scope.warn(
                f"mask_id={self.mask_id} lies beyond the {op.num_ids} ids. Check that it is this tokeniser's."
            )
        facts = replace(facts, num_ids=max(op.num_ids, facts.num_ids or 0, self.mask_id + 1))
        constant(max(op.num_ids - 1, self.mask_id), before.feature.dtype, "id", self.key)
        wide = replace(before.feature, dtype=tf.int64)
        scope[self.key] = scope.derive(before, key=self.key)
        scope[self.labels] = scope.derive(
            before, key=self.labels, feature=wide, stored_key=None, pad_with=IGNORED
        )
        for name in self.key, self.labels:
            scope.facts[name] = facts
            if before in scope.ends:
                scope.ends[scope[name]] = scope.ends[before]
        # A joint node reads all its inputs except in serving, so an export gets no record ids to draw from.
        reads, made = (frozenset({0}),) * 2, [scope[self.key], scope[self.labels]]
        scope.emit(op, [before, scope.record_id], made, reads=reads, joint=True)
        keep_in_line(scope, self.key, self.labels)

    def _ids(self, scope: Scope) -> Value:
        unpadded_names(scope, self.key, "MaskTokens")
        value = scope[self.key]
        if value.late:
            raise SchemaError(
                f"{quote(self.key)} is made in the device half. Swap the steps: make and mask it before the first "
                f"{scope.first_padding}."
            )
        if not (value.feature.dtype.is_integer and value.feature.shape):
            raise SchemaError(
                f"{quote(self.key)} is {value.feature}, but MaskTokens takes lists of integer ids. Make those with a "
                "model's Tokenize or a Vocabulary, or declare the shape (None,)."
            )
        return value

    def _op(self, facts: Facts, kept: set[int]) -> "MaskOp":
        num_ids = self.num_ids or facts.num_ids
        if num_ids is None:
            raise SchemaError(
                f"No Tokenize or Vocabulary says how many ids {quote(self.key)} has, which the random ones need. "
                "Give num_ids=, the size of the model's vocabulary."
            )
        # Only fitted values have counts. Given ones may hold the mask token.
        if facts.counts is not None and facts.reserved <= self.mask_id < facts.reserved + len(facts.counts):
            raise SchemaError(
                f"The Vocabulary of {quote(self.key)} gives the id {self.mask_id} to a word, so it cannot be the "
                f"mask's. Give that step reserved={self.mask_id + 1}, or choose a reserved id."
            )
        # The step's position would not do, since a preprocessor for evaluation is saved without some steps.
        fixed = zlib.crc32(self.labels.encode()) if vars(self).get("_is_fixed") else None
        return MaskOp(self.mask_id, self.rate, tuple(sorted(kept)), facts.reserved, num_ids, fixed)


def _constants_in(scope: Scope, value: Value) -> set[int]:
    """The ids that Concat steps put in the list, as far back as its items are the same."""
    lists, found = {value}, set[int]()
    for node in reversed(scope.nodes):
        for position, made in enumerate(node.outputs):
            if made not in lists or not (made.feature.dtype.is_integer and node.op.traits.pure):
                continue
            if (added := node.op.added_ids) is not None:
                found.update(added)
                lists.update(node.inputs)
            elif not made.changed:
                lists.update(node.inputs[position : position + 1])
    return found


@dataclass(frozen=True)
class MaskOp(Op):
    """From ids and record ids to the masked ids and the labels. Without record ids, it chooses none."""

    mask_id: int
    rate: float
    kept: tuple[int, ...]  # In ascending order, with `mask_id`.
    reserved: int
    num_ids: int
    fixed: int | None  # In evaluation, it stands for the seed, the epoch and the step.

    can_fail = False

    @property
    def traits(self) -> Traits:
        return RANDOM if self.fixed is None else ROW_WISE

    def carries(self, position: int) -> tuple[int, object] | None:
        return None if position else (0, None)

    @property
    def _never_drawn(self) -> list[int]:
        return [each for each in self.kept if self.reserved <= each < self.num_ids]

    @property
    def choices(self) -> int:
        """How many random ids there are."""
        return max(self.num_ids - self.reserved - len(self._never_drawn), 0)

    def lower(self, inputs: Columns, context: Context) -> Results:
        column = inputs[0].solid()
        lists, ignored = column.flat(), tf.constant(IGNORED, tf.int64)
        ids, shape = tf.cast(lists.values, tf.int64), tf.shape(column.values)

        def shaped(values: tf.Tensor) -> Column:
            return replace(column, values=tf.ensure_shape(tf.reshape(values, shape), column.values.shape))

        if 1 not in inputs:
            return [column, shaped(tf.fill(tf.shape(ids), ignored))]
        places = tf.ragged.range(lists.lengths())
        rows = places.value_rowids()
        own = tf.gather(seeds.sub_ids(inputs[1].solid().values, tf.zeros([], tf.int64)), rows)
        drawn = seeds.hashes(self._seed(context), tf.bitwise.bitwise_xor(own, places.flat_values))

        # All further work is on the few that are drawn.
        chosen = tf.where(drawn % _RATE_STEPS < round(self.rate * _RATE_STEPS))
        was = tf.gather_nd(ids, chosen)
        is_free = tf.equal(_rank(self.kept, was, "left"), _rank(self.kept, was, "right"))
        if column.present is not None:
            is_free &= tf.gather(column.present, tf.gather_nd(rows, chosen))
        chosen, was = tf.boolean_mask(chosen, is_free), tf.boolean_mask(was, is_free)
        rest = tf.gather_nd(drawn, chosen) // _RATE_STEPS
        tenth, mask = rest % 10, tf.constant(self.mask_id, tf.int64)
        now = tf.where(
            tenth < _MASKED_TENTHS, mask, tf.where(tenth < _CHANGED_TENTHS, self._random_ids(rest // 10), was)
        )
        return [
            shaped(tf.cast(tf.tensor_scatter_nd_update(ids, chosen, now), column.values.dtype)),
            shaped(tf.tensor_scatter_nd_update(tf.fill(tf.shape(ids), ignored), chosen, was)),
        ]

    def _seed(self, context: Context) -> Seed:
        if self.fixed is not None:
            return seeds.derive(seeds.fixed().epoch, seeds.Use.STEP, self.fixed)
        assert context.seeds is not None
        return seeds.derive(context.seeds.epoch, seeds.Use.STEP, context.step)

    def _random_ids(self, drawn: tf.Tensor) -> tf.Tensor:
        """Counts through the ids that may be drawn, and steps over the others."""
        counted = drawn % max(self.choices, 1) + self.reserved
        gaps = [each - earlier for earlier, each in enumerate(self._never_drawn)]
        return counted + _rank(gaps, counted, "right") if gaps else counted


def _rank(ascending: Sequence[int], values: tf.Tensor, side: str) -> tf.Tensor:
    return tf.searchsorted(tf.constant(ascending, tf.int64), values, side, tf.int64)
