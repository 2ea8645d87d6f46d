"""Asks the native parser for features."""

from collections.abc import Mapping
from enum import IntEnum
from typing import NamedTuple

import tensorflow as tf

from tfgraph import private_tf
from tfgraph.native.library import Advisor, number_for
from tfgraph.native.ops import Records, shaped
from tfgraph.schema import Feature, fixed_elements


class _Rule(IntEnum):
    """How many values a record may hold. `src/example.h` has the same numbers."""

    EXACTLY = 0
    EXACTLY_OR_NONE = 1
    MULTIPLE = 2

    @classmethod
    def of(cls, feature: Feature) -> "_Rule":
        return (
            cls.MULTIPLE
            if None in feature.shape
            else cls.EXACTLY_OR_NONE
            if feature.optional
            else cls.EXACTLY
        )


class Parsed(NamedTuple):
    values: tf.Tensor  # Flat. An absent value of a fixed shape takes its room too.
    splits: tf.Tensor | None  # Given for a variable shape.
    present: tf.Tensor | None  # Given for a fixed shape that is optional.


def can_parse(feature: Feature) -> bool:
    return 0 < fixed_elements(feature.shape) < 2**31


def parse(records: Records, features: Mapping[str, Feature], advisor: Advisor) -> dict[str, Parsed]:
    """`advisor` gets the records that do not fit, or are in an unusual encoding."""
    rules = list(map(_Rule.of, features.values()))
    lists = rules.count(_Rule.MULTIPLE)
    made = private_tf.add_op(
        "TfgraphParse",
        **records._asdict(),
        keys=[key.encode() for key in features],
        types=[each.dtype for each in features.values()],
        rules=list(map(int, rules)),
        counts=[fixed_elements(each.shape) for each in features.values()],
        lists=lists,
        optionals=rules.count(_Rule.EXACTLY_OR_NONE),
        advisor=number_for(advisor),
    )
    shaped(made, [None])
    splits, present = iter(made[len(rules) :]), iter(made[len(rules) + lists :])
    return {
        key: Parsed(
            values,
            next(splits) if rule is _Rule.MULTIPLE else None,
            next(present) if rule is _Rule.EXACTLY_OR_NONE else None,
        )
        for key, rule, values in zip(features, rules, made, strict=False)
    }
