"""What the steps that rearrange the items of lists share."""

from collections.abc import Iterable, Mapping

import tensorflow as tf

from tfgraph.columns.checks import checked, first_bad
from tfgraph.compiler.analyzers import Facts
from tfgraph.compiler.scope import Scope
from tfgraph.compiler.values import Value
from tfgraph.errors import SchemaError, quote, quote_all
from tfgraph.schema import ragged_depth
from tfgraph.steps import _first_axis


def plain_list(scope: Scope, name: str) -> Value:
    """A feature in which only the first axis may vary."""
    value = scope.take_as_list(name)
    if ragged_depth(value.feature.shape) > 1:
        raise SchemaError(
            f"{quote(name)} is {value.feature}, but only its first axis may vary here. Fix the others with Slice, "
            f"or put Reshape({name!r}, (None,)) first."
        )
    _first_axis.warn_if_single(scope, name)
    return value


def check_new_name(scope: Scope, name: str, replaced: Iterable[str] = ()) -> None:
    if name in scope.ports() and name not in replaced:
        raise SchemaError(f"There is a feature {quote(name)} already. Choose another name for the result.")


def inherit_ids(scope: Scope, name: str, sources: Iterable[str], added: Iterable[object]) -> None:
    """`name` holds the ids of `sources` and the `added` ones, so `num_ids` must cover them all."""
    counts = [scope.facts.get(each, Facts()).num_ids or 0 for each in sources]
    first = scope.facts.get(next(iter(sources), ""), Facts())
    scope.facts.pop(name, None)
    if counts and all(counts):
        count = max(*counts, 0, *(each + 1 for each in added if isinstance(each, int)))
        shared = all(scope.facts.get(each, first).vocabulary is first.vocabulary for each in sources)
        scope.facts[name] = Facts(count, first.vocabulary if shared else None, reserved=first.reserved)


def common_lengths(lengths: Mapping[str, tf.Tensor], fix: str) -> tf.Tensor:
    """It is an error unless the features have equal lengths in each record."""
    first, *others = lengths.values()
    if not others:
        return first
    table = tf.stack([first, *others], axis=1)
    ok = tf.reduce_all(tf.equal(table, first[:, None]), axis=1)
    message = (
        f"{quote_all(lengths)} have the lengths ",
        first_bad(table, ok),
        " in a record, which must be equal.",
    )
    return checked(first, ok, *message, f" {fix}")
