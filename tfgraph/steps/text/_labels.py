"""What the steps that give each token a label share."""

from functools import partial

from tfgraph.compiler.op import Op
from tfgraph.compiler.plan import Phase
from tfgraph.compiler.scope import Scope
from tfgraph.compiler.values import Value
from tfgraph.errors import SchemaError, quote


def keep_in_line(scope: Scope, key: str, labels: str) -> None:
    """Refuses a later Concat of the tokens alone, which would put each label beside another token."""
    scope.review_later(partial(_review, scope[key], scope[labels]))


def _review(tokens: Value, labels: Value, scope: Scope) -> None:
    (_, of_tokens), (cut, of_labels) = _past_cuts(scope, tokens), _past_cuts(scope, labels)
    is_output = any(cut in (each, each.unpadded) for each in scope.features.values())
    joined = of_tokens.concatenation if of_tokens else None
    if joined and len(joined.parts) > 1 and of_labels is None and is_output:
        parts = [labels.key if isinstance(each, int) else labels.pad_with for each in joined.parts]
        length = "" if joined.max_length is None else f", max_length={joined.max_length}"
        example = f", as in Concat({labels.key!r}, {parts}{length})" if parts.count(labels.key) == 1 else ""
        raise SchemaError(
            f"A later Concat adds to {quote(tokens.key)} and not to {quote(labels.key)}, so the two would no longer "
            f"line up. Add as many items to both{example}."
        )


def _past_cuts(scope: Scope, value: Value) -> tuple[Value, Op | None]:
    """The value once it is truncated, and the next op that works on it before any padding."""
    for node in scope.nodes:
        only_counts = bool(node.outputs) and all(each.hidden for each in node.outputs)
        if (
            value in node.inputs[: 1 if node.op.only_cuts else None]
            and node.phase is Phase.RECORDS
            and not only_counts
        ):
            if not node.op.only_cuts:
                return value, node.op
            value = node.outputs[0]
    return value, None
