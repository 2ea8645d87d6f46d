"""MixUp."""

import math
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial

import tensorflow as tf

from tfgraph.columns.checks import checked, first_bad
from tfgraph.columns.column import Column
from tfgraph.compiler.analyzers import Facts
from tfgraph.compiler.op import RANDOM, ROW_WISE, Columns, Context, Op, Results
from tfgraph.compiler.scope import Scope
from tfgraph.compiler.step import Step, register
from tfgraph.errors import SchemaError, quote, whole_number
from tfgraph.schema import Feature, fixed_elements
from tfgraph.steps._constants import number
from tfgraph.steps._keys import known_names, unpadded_names
from tfgraph.steps.image._adjuster import refuse_mask
from tfgraph.steps.image._annotations import has_annotations
from tfgraph.steps.image._crops import offsets
from tfgraph.steps.image._pictures import image_names

# A record's draws: 1, which an empty row lacks; the other record's share of the pixels outside the box, and of
# the label; and the box's top, left, bottom and right.
_DRAWS = Feature(tf.float32, (7,))
# One-hot labels are made for no more records at once than hold about so many numbers.
_BLOCK_ELEMENTS = 2**22


@register
@dataclass(frozen=True, repr=False)
class MixUp(Step):
    """Mixes each image of a batch with the one before it, and their labels alike. It starts the device half.

    The label becomes one-hot, as float32. Evaluation does that too, and mixes nothing.

    Args:
        key: Images of one size.
        label: Their class ids, or a float vector with a weight for each class.
        alpha: A batch's shares come from Beta(alpha, alpha). 0 leaves only CutMix.
        cutmix_alpha: The same for CutMix, which pastes a box. With both, each batch gets one of the two.
        num_ids: How many classes there are. By default, it is what `Vocabulary` gives.

    >>> schema = {"image": tg.Feature("float32", (1, 1)), "label": tg.Feature("int64")}
    >>> prep = tg.Pipeline(tg.MixUp("image", "label", num_ids=3)).compile(schema)
    >>> label = prep.for_evaluation()({"image": [[[0.0]], [[1.0]]], "label": [2, 0]})["label"]
    >>> label.shape, label.numpy().tolist()
    (TensorShape([2, 3]), [[0.0, 0.0, 1.0], [1.0, 0.0, 0.0]])
    """

    key: str
    label: str
    _: KW_ONLY
    alpha: float = 0.2
    cutmix_alpha: float = 0
    num_ids: int | None = None

    def __post_init__(self) -> None:
        if not (isinstance(self.key, str) and isinstance(self.label, str)) or self.key == self.label:
            raise SchemaError(
                f"MixUp takes the name of an image and that of its label, not {self.key!r} and {self.label!r}."
            )
        for name in "alpha", "cutmix_alpha":
            self._set(name, number(f"MixUp: {name}", getattr(self, name)))
        if min(self.alpha, self.cutmix_alpha) < 0 or not (self.alpha or self.cutmix_alpha):
            raise SchemaError(
                f"MixUp: alpha and cutmix_alpha are 0 or more, and one is above 0, not {self.alpha} and "
                f"{self.cutmix_alpha}. The usual ones are 0.2 and 1."
            )
        if self.num_ids is not None:
            self._set("num_ids", whole_number("MixUp: num_ids", self.num_ids, 1))

    def for_evaluation(self) -> Step:
        return self.with_attribute("_is_unmixed", True)

    def value_keys(self, scope: Scope) -> list[str]:
        return known_names(scope, (self.key, self.label))

    def plan(self, scope: Scope) -> None:
        if vars(self).get("_is_unmixed"):
            self._make_one_hot(scope)
        else:
            op = DrawOp(self.alpha, self.cutmix_alpha, self._size(scope))
            # The host draws, so that the mixing can go to a device. A cache ends here, before the label grows.
            draws = scope.new(self.key, _DRAWS, hidden=True)
            scope.emit(op, [scope.record_id], [draws])
            self._make_one_hot(scope)
            given = [scope[self.key], scope[self.label]]
            for name, value in zip((self.key, self.label), given, strict=True):
                scope[name] = scope.derive(value, key=name, late=True, stored_key=None)
            scope.emit(MixOp(bool(self.cutmix_alpha)), [*given, draws], [scope[self.key], scope[self.label]])
        scope.review_later(partial(_refuse_annotations, name=self.key))
        scope.first_padding = scope.first_padding or "MixUp"

    def _size(self, scope: Scope) -> tuple[int, ...]:
        image_names(scope, self.key, "MixUp", "Name the image.")
        refuse_mask(scope, self.key)
        feature = scope[self.key].feature
        if not all(feature.shape):
            raise SchemaError(
                f"{quote(self.key)} is {feature}, but only images of one size can be mixed. Put a RandomResizedCrop, "
                "or a Resize to (height, width), first."
            )
        if not (feature.dtype.is_integer or feature.dtype.is_floating):
            raise SchemaError(f"{quote(self.key)} is {feature}, whose values cannot be mixed. Cast it first.")
        return tuple(size or 0 for size in feature.shape[:2])

    def _make_one_hot(self, scope: Scope) -> None:
        (name,) = unpadded_names(scope, self.label, "MixUp")
        value, facts = scope[name], scope.facts.get(name, Facts())
        dtype, shape = value.feature.dtype, value.feature.shape
        if dtype.is_floating and len(shape) == 1 and shape[0] and self.num_ids in (None, shape[0]):
            return
        num_ids = self.num_ids or facts.num_ids
        if not dtype.is_integer or shape not in ((), (1,)):
            raise SchemaError(
                f"{quote(name)} is {value.feature}, but a label is one class id, or a float vector with a weight for "
                f"each class. Number the classes with Vocabulary({name!r}, reserved=0, oov_buckets=0), or Cast it."
            )
        if num_ids is None:
            raise SchemaError(
                f"Nothing says how many classes {quote(name)} has, which its one-hot form needs. Give num_ids=, or put "
                f"Vocabulary({name!r}, reserved=0, oov_buckets=0) first."
            )
        if value.late:
            raise SchemaError(
                f"{quote(name)} is made in the device half, where its ids cannot be checked. Make it before that."
            )
        # A Vocabulary that has yet to learn may have no id.
        width = max(num_ids, 1)
        feature = replace(value.feature, dtype=tf.float32, shape=(width,), unit=None)
        scope.update(
            name, OneHotOp(width), feature=feature, stored_key=None, reserves_zero=False, pad_with=None
        )
        scope.facts[name] = replace(facts, num_ids=num_ids)


def _refuse_annotations(scope: Scope, name: str) -> None:
    if has_annotations(scope, name):
        raise SchemaError(
            f"A mask, boxes or key points are beside {quote(name)}, and would describe only one of the two images in "
            "a mix. Leave them out with Select, or do without this step."
        )


@dataclass(frozen=True)
class OneHotOp(Op):
    width: int

    traits = ROW_WISE

    @property
    def most_rows(self) -> int:
        return max(_BLOCK_ELEMENTS // self.width, 1)

    def lower(self, inputs: Columns, context: Context) -> Results:
        column, key, limits = inputs[0].solid(), quote(context.made.key), context.limits
        ids = tf.reshape(tf.cast(column.values, tf.int64), [-1])
        fits = (ids >= 0) & (ids < self.width)
        message = (
            f"{key} holds the id ",
            first_bad(ids, fits),
            f", but its classes run from 0 to {self.width - 1}.",
        )
        ids = checked(ids, fits, *message, " Raise num_ids, or drop such records with a Filter.")
        ids = checked(
            ids,
            context.rows <= limits.batch_elements // self.width,
            f"The values of the one-hot {key} would be {limits.exceeded('batch_elements')} Otherwise, use fewer "
            "classes or a smaller batch.",
        )
        if column.present is not None:
            ids = tf.where(column.present, ids, tf.constant(-1, tf.int64))
        return [Column(tf.one_hot(ids, self.width), (), column.present)]


def _beta(alpha: float, draws: tf.Tensor) -> tf.Tensor:
    """Beta(alpha, alpha) from two uniform draws, by way of Student's t with 2 alpha degrees of freedom (Bailey, 1994).

    TensorFlow's gamma draws may differ between its releases.
    """
    radius = tf.sqrt(tf.math.expm1(-tf.math.log1p(-draws[:, 0]) / alpha))
    return (1 + tf.sin(tf.atan(radius * tf.cos(2 * math.pi * draws[:, 1])))) / 2


@dataclass(frozen=True)
class DrawOp(Op):
    """Makes `_DRAWS` for each record. A batch takes those of its first one."""

    alpha: float
    cutmix_alpha: float
    size: tuple[int, ...]

    traits = RANDOM
    can_fail = False

    def lower(self, inputs: Columns, context: Context) -> Results:
        for_kind, for_share, for_place = tf.split(context.uniforms(inputs[0].solid(), 5), [1, 2, 2], axis=1)
        kinds, ones = [], tf.ones_like(for_kind)
        if self.alpha:
            share = _beta(self.alpha, for_share)[:, None]
            kinds.append(tf.concat([ones, share, share, *[0 * ones] * 4], 1))
        if self.cutmix_alpha:
            sides = tf.constant(self.size, tf.float64)
            centre = tf.cast(offsets(tf.constant(self.size) - 1, for_place), tf.float64)
            half = tf.floor(tf.sqrt(_beta(self.cutmix_alpha, for_share))[:, None] * sides / 2)
            start, stop = tf.maximum(centre - half, 0), tf.minimum(centre + half, sides)
            share = tf.reduce_prod((stop - start) / sides, axis=1, keepdims=True)
            kinds.append(tf.concat([ones, 0 * ones, share, start, stop], 1))
        draws = tf.cast(tf.where(for_kind < 0.5, kinds[0], kinds[-1]), tf.float32)
        return [Column(tf.ensure_shape(draws, [None, *_DRAWS.shape]))]


@dataclass(frozen=True)
class MixOp(Op):
    """From the images, the labels and the draws to new images and labels."""

    has_boxes: bool

    traits = replace(ROW_WISE, per_row=False, on_device=True)
    can_fail = False

    def lower(self, inputs: Columns, context: Context) -> Results:
        images, labels, draws = (inputs[position].solid() for position in range(3))
        takes_part = draws.values[:, 0] > 0
        for each in images, labels:
            takes_part = takes_part if each.present is None else takes_part & each.present
        others = _others(takes_part)
        # A sum, since a replica's batch may have no row.
        _, of_pixels, of_label, top, left, bottom, right = tf.unstack(tf.reduce_sum(draws.values[:1], 0))
        if self.has_boxes:
            height, width, *channels = images.item_shape
            rows = tf.range(height, dtype=tf.float32)[:, None]
            columns = tf.floor(
                (tf.range(width * math.prod(channels), dtype=tf.float32) + 0.5) / math.prod(channels)
            )
            is_inside = ((top <= rows) & (rows < bottom)) & ((left <= columns) & (columns < right))
            of_pixels = tf.reshape(tf.where(is_inside, 1.0, of_pixels), [-1])
        return [_mixed(images, others, of_pixels), _mixed(labels, others, of_label)]


def _others(takes_part: tf.Tensor) -> tf.Tensor:
    """For each row that takes part, the one before it that does, or else the last. For another row, itself."""
    flags = tf.cast(takes_part, tf.int64)
    counts = tf.cumsum(flags)
    wanted = tf.where(counts > 1, counts - 1, tf.reduce_sum(flags))
    found = tf.searchsorted(counts[None], wanted[None], out_type=tf.int64)[0]
    return tf.where(takes_part, found, tf.cumsum(tf.ones_like(flags), exclusive=True))


def _mixed(column: Column, others: tf.Tensor, shares: tf.Tensor) -> Column:
    """`shares` is a scalar, or has one for each value of a row. Integers are rounded."""
    dtype, shape = column.values.dtype, column.item_shape
    wide = tf.float32 if dtype.size <= 2 or dtype == tf.float32 else tf.float64
    own = tf.cast(tf.reshape(column.values, [-1, fixed_elements(tuple(shape))]), wide)
    shares = tf.cast(shares, wide)
    mixed = own * (1 - shares) + tf.gather(own, others) * shares
    values = tf.cast(tf.round(mixed) if dtype.is_integer else mixed, dtype)
    return replace(column, values=tf.reshape(values, [-1, *shape]))
