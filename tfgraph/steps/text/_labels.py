"""What the steps that give each token a label share."""

from functools import partial

from tfgraph.compiler.scope import Scope
from tfgraph.compiler.values import Value
from tfgraph.errors import SchemaError, quote


def keep_in_line(scope: Scope, key: str, labels: str) -> None:
    """Refuses later steps that would put a label beside another token, or leave the two with other lengths."""
    scope.review_later(partial(_review, scope[key], scope[labels]))


def _review(tokens: Value, labels: Value, scope: Scope) -> None:
    of_tokens, of_labels = _changes(scope, tokens), _changes(scope, labels)
    if of_tokens and of_labels and of_tokens.isdisjoint(of_labels):
        blank = labels.pad_with
        raise SchemaError(
            f"Later steps cut or extend {quote(tokens.key)} and {quote(labels.key)} in different ways, so the two "
            "would no longer line up. Name both in one Truncate or Chunk. Give each a Concat with the same places "
            f"and max_length, as in Concat({labels.key!r}, [{blank}, {labels.key!r}, {blank}])."
        )


def _changes(scope: Scope, start: Value) -> set[tuple[object, ...]]:
    """For each output that is known to go on with the list: how it has been cut and extended on its way."""
    found: dict[Value | None, tuple[object, ...]] = {start: ()}
    for node in scope.nodes:
        for position, value in enumerate(node.inputs):
            if value in found and (carried := node.op.carries(position)):
                output, change = carried
                found[node.outputs[output]] = found[value] if change is None else (*found[value], change)
    return {found[each] for own in scope.features.values() for each in (own, own.unpadded) if each in found}
