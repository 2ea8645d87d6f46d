"""The names that a step can see, and the nodes made so far."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import count
from typing import Any

from tfgraph.errors import SchemaError, quote, suggest
from tfgraph.plan.nodes import Node, Op, Port, Value
from tfgraph.plan.selections import AnyOf, ByKey, Keys, KeySelection, Selection, ValueSelection, as_selection
from tfgraph.schema import Feature

MASK, LENGTH, SEGMENT_IDS, POSITIONS = SUFFIXES = ("_mask", "_length", "_segment_ids", "_positions")


def shows_presence(value: Value) -> bool:
    """An absent variable feature is just empty, so only a fixed one needs a mask."""
    return value.feature.optional and None not in value.feature.shape


class Scope:
    def __init__(self) -> None:
        self.features: dict[str, Value] = {}
        # By key and suffix: the masks, lengths and ids that follow a padded feature.
        self.companions: dict[str, dict[str, Value]] = {}
        self.nodes: list[Node] = []
        self.step = 0
        self.first_padding: str | None = None
        self.grouping: str | None = None
        self.tags: set[str] = set()
        # The stored keys that a Truncate, Pad or Pack covers.
        self.covered: set[str] = set()
        self._ids = count()

    def new(self, key: str, feature: Feature, **details: Any) -> Value:
        return Value(next(self._ids), key, feature, **details)

    def derive(self, value: Value, **changes: Any) -> Value:
        return replace(value, id=next(self._ids), **changes)

    def emit(self, op: Op, inputs: Iterable[Value], outputs: Iterable[Value], **details: Any) -> None:
        inputs = tuple(inputs)
        details.setdefault("late", any(value.late for value in inputs))
        self.nodes.append(Node(op, inputs, tuple(outputs), self.step, **details))

    def update(self, name: str, op: Op, **changes: Any) -> None:
        """Replaces a feature by the result of a node that reads nothing else."""
        before = self[name]
        self[name] = self.derive(before, key=name, **changes)
        self.emit(op, [before], [self[name]])

    def owner(self, name: str) -> tuple[str, str] | None:
        """The key and suffix, if `name` is a companion."""
        if name not in self.features:
            for suffix in SUFFIXES:
                if name.endswith(suffix) and suffix in self.companions.get(name[: -len(suffix)], ()):
                    return name[: -len(suffix)], suffix
        return None

    def __getitem__(self, name: str) -> Value:
        if owner := self.owner(name):
            return self.companions[owner[0]][owner[1]]
        if name not in self.features:
            raise SchemaError(f"There is no feature {quote(name)} here. {suggest(name, self.features)}")
        return self.features[name]

    def __setitem__(self, name: str, value: Value) -> None:
        if owner := self.owner(name):
            self.companions[owner[0]][owner[1]] = value
        else:
            self.features[name] = value

    def conditions(self, keys: Keys) -> dict[str, Selection | None]:
        """The names that `keys` may pick, each with what a record must still satisfy."""
        if isinstance(keys, str):
            self[keys]
            return {keys: None}
        if not isinstance(keys, Selection):
            return self._union(keys)
        leaves = list(keys._leaves())
        for leaf in leaves:
            if isinstance(leaf, ByKey | ValueSelection):
                self[leaf.key]
        if isinstance(keys, ByKey | AnyOf) and leaves == list(getattr(keys, "parts", [keys])):
            named = [leaf.key for leaf in leaves if isinstance(leaf, ByKey)]
            if named and len(named) == len(leaves):
                return dict.fromkeys(sorted(named))
        decided = {key: keys._condition(key) for key in sorted(self.features)}
        found = {key: None if each is True else each for key, each in decided.items() if each is not False}
        if not found:
            raise SchemaError(f"{keys!r} matches no key. {self._advice(leaves)}")
        return found

    def _union(self, parts: Iterable[Keys]) -> dict[str, Selection | None]:
        found: dict[str, Selection | None] = {}
        for part in parts:
            for key, condition in self.conditions(part).items():
                earlier = found.setdefault(key, condition)
                if earlier is not condition:
                    found[key] = None if earlier is None or condition is None else earlier | condition
        if not found:
            raise SchemaError(f"No keys are given. {suggest('', self.features)}")
        return found

    def _advice(self, leaves: list[Selection]) -> str:
        if len({leaf.key for leaf in leaves if isinstance(leaf, ValueSelection)}) > 1:
            return "& intersects sets of keys. To require two conditions, use one Filter for each."
        pattern = next((leaf._pattern for leaf in leaves if isinstance(leaf, KeySelection)), "")
        return suggest(pattern, self.features)

    def names(self, keys: Keys) -> list[str]:
        """Resolves the `keys` of a step that treats all records alike."""
        if not all(isinstance(leaf, KeySelection) for leaf in as_selection(keys)._leaves()):
            raise SchemaError(
                "Its keys depend on a record's values, which only Select and Filter can do. "
                "Put a Select before it, and name the keys here."
            )
        return list(self.conditions(keys))

    def unpadded(self, keys: Keys, action: str) -> list[str]:
        """Like `names`, for a step that cannot take a padded feature."""
        names = self.names(keys)
        for name in names:
            if self[name].padded:
                fix = (
                    "Pad it once."
                    if action in ("Pad", "Pack")
                    else f"Swap the steps: put {action} before it."
                )
                raise SchemaError(f"{quote(name)} is already padded, by a {self.first_padding}. {fix}")
        return names

    def ports(self) -> dict[str, Port]:
        """The batch dict at this point."""
        ports = {key: Port(value) for key, value in self.features.items()}
        for key, value in self.features.items():
            extra = {suffix: Port(each) for suffix, each in self.companions.get(key, {}).items()}
            if shows_presence(value):
                extra[MASK] = Port(value, presence=True)
            for suffix, port in extra.items():
                if key + suffix in ports:
                    raise SchemaError(
                        f"{quote(key)} adds the output {quote(key + suffix)}, which clashes with a feature of "
                        "that name. Rename one of the two, or leave one out with Select."
                    )
                ports[key + suffix] = port
        return dict(sorted(ports.items()))
