"""The `keys` argument of a step: what it may be, and which names it picks in a scope."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from tfgraph.compiler.scope import Scope
from tfgraph.compiler.step import Step
from tfgraph.errors import SchemaError, quote, suggest
from tfgraph.steps.selection.selections import (
    AnyOf,
    ByKey,
    Keys,
    KeySelection,
    Selection,
    ValueSelection,
    as_selection,
)

# For each name, what a record must still satisfy for it to be picked; None if nothing.
Conditions = dict[str, Selection | None]


def frozen(keys: Any) -> Keys:
    """Checks a user's keys, and copies a list of them."""
    keys = list(keys) if isinstance(keys, Iterator) else keys
    as_selection(keys)
    if isinstance(keys, str | Selection):
        return keys
    return tuple(sorted(keys) if isinstance(keys, set | frozenset) else keys)


def name_mapping(step: str, mapping: object) -> dict[str, str]:
    if not isinstance(mapping, Mapping) or not all(
        isinstance(name, str) for pair in mapping.items() for name in pair
    ):
        raise SchemaError(f"{step} takes a dict of old names to new ones, not {mapping!r}.")
    return dict(mapping)


@dataclass(frozen=True, repr=False)
class KeyedStep(Step):
    """A step whose first argument names the features that it works on."""

    keys: Keys

    def __post_init__(self) -> None:
        if self.keys is None:
            raise SchemaError(f"{type(self).__name__} needs keys: a name, a list of names or a selection.")
        self._set("keys", frozen(self.keys))

    def value_keys(self, scope: Scope) -> list[str]:
        return known_names(scope, self.keys)


def conditions(scope: Scope, keys: Keys) -> Conditions:
    """The names that `keys` may pick."""
    if isinstance(keys, str):
        scope[keys]
        return {keys: None}
    if not isinstance(keys, Selection):
        return _union(scope, keys)
    leaves = list(keys._leaves())
    for leaf in leaves:
        if isinstance(leaf, ByKey | ValueSelection):
            scope[leaf.key]
    if isinstance(keys, ByKey | AnyOf) and leaves == list(getattr(keys, "parts", [keys])):
        named = [leaf.key for leaf in leaves if isinstance(leaf, ByKey)]
        if named and len(named) == len(leaves):
            return dict.fromkeys(sorted(named))
    decided = {key: keys._condition(key) for key in sorted(scope.features)}
    found = {key: None if each is True else each for key, each in decided.items() if each is not False}
    if not found:
        raise SchemaError(f"{keys!r} matches no key. {_advice(scope, leaves)}")
    return found


def _union(scope: Scope, parts: Iterable[Keys]) -> Conditions:
    found: Conditions = {}
    for part in parts:
        for key, condition in conditions(scope, part).items():
            earlier = found.setdefault(key, condition)
            if earlier is not condition:
                found[key] = None if earlier is None or condition is None else earlier | condition
    if not found:
        raise SchemaError(f"No keys are given. {suggest('', scope.features)}")
    return found


def _advice(scope: Scope, leaves: list[Selection]) -> str:
    if len({leaf.key for leaf in leaves if isinstance(leaf, ValueSelection)}) > 1:
        return "& intersects sets of keys. To require two conditions, use one Filter for each."
    pattern = next((leaf._pattern for leaf in leaves if isinstance(leaf, KeySelection)), "")
    return suggest(pattern, scope.features)


def names(scope: Scope, keys: Keys) -> list[str]:
    """Resolves the `keys` of a step that treats all records alike."""
    if not all(isinstance(leaf, KeySelection) for leaf in as_selection(keys)._leaves()):
        raise SchemaError(
            "Its keys depend on a record's values, which only Select and Filter can do. "
            "Put a Select before it, and name the keys here."
        )
    return list(conditions(scope, keys))


def unpadded_names(scope: Scope, keys: Keys, action: str) -> list[str]:
    """Like `names`, for a step that cannot take a padded feature."""
    found = names(scope, keys)
    for name in found:
        if scope[name].padded:
            fix = "Pad it once." if action in ("Pad", "Pack") else f"Swap the steps: put {action} before it."
            if scope[name].unpadded is None and action.startswith("Cast"):
                fix = "It did not exist before that, so use tf.cast in a Map."
            by = f", by a {scope.first_padding}" if scope.first_padding in ("Pad", "Pack") else ""
            raise SchemaError(f"{quote(name)} is already padded{by}. {fix}")
    return found


def known_names(scope: Scope, keys: Keys) -> list[str]:
    """Like `names`, for a forecast: it passes over what it cannot find."""
    found = []
    for part in keys if isinstance(keys, tuple) else [keys]:
        with suppress(SchemaError):
            found += names(scope, part)
    return found
