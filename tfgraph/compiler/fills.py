"""Lets a step see what a Map has filled in as values, while the feature's mask still tells where they were absent."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from tfgraph.compiler.op import ROW_WISE, Columns, Context, Op, Results
from tfgraph.compiler.scope import Scope


class _PresenceOp(Op):
    """Gives the first input the presence of the second, or none."""

    traits = ROW_WISE
    can_fail = False

    def lower(self, inputs: Columns, context: Context) -> Results:
        return [replace(inputs[0].solid(), present=inputs[1].solid().present if 1 in inputs else None)]


@contextmanager
def fills_as_values(scope: Scope, names: Iterable[str]) -> Iterator[None]:
    """Within it, the filled features among `names` are required ones. Revision 1 took their fills for absent."""
    filled = {name: scope[name] for name in names if scope[name] in scope.filled and scope.revision > 1}
    for name, before in filled.items():
        scope.update(name, _PresenceOp(), feature=replace(before.feature, optional=False))
        scope.filled.discard(scope[name])
    yield
    for name, before in filled.items():
        # A feature that has become a list has no mask.
        if name in scope.features and None not in scope[name].feature.shape:
            feature = replace(scope[name].feature, optional=True)
            scope.update(name, _PresenceOp(), before, feature=feature, absent_with=before.gaps)
            scope.filled.add(scope[name])
