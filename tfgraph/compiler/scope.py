"""The names that a step can see, and the nodes made so far."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import count
from typing import Any

import tensorflow as tf

from tfgraph.compiler.analyzers import Analyzer, Facts
from tfgraph.compiler.ends import Ends
from tfgraph.compiler.inverses import Inverse, Undo
from tfgraph.compiler.op import Op
from tfgraph.compiler.plan import Node, Observation, Phase
from tfgraph.compiler.ties import Tie
from tfgraph.compiler.user_code import UserCode
from tfgraph.compiler.values import MASK, SUFFIXES, Port, Value
from tfgraph.errors import SchemaError, quote, suggest
from tfgraph.monitor.metrics import Metric
from tfgraph.schema import Feature, Shape

# The rules by which steps run today. A saved step keeps those that it was saved under, since a model was
# trained on what it gave. Release 0.2 saved revision 1.
REVISION = 2
AS_SAVED = "(It runs as it did when it was saved.)"


class Refusal(SchemaError):
    """A step would give wrong data. Unlike other mistakes, parsing a feature as a list must not get round it."""


class Scope:
    def __init__(self, stored: Mapping[str, Feature], schema: Mapping[str, Feature] | None = None) -> None:
        self._ids = count()
        # As the user gave it. In `stored`, a fixed feature that a step takes as a list already is one.
        self.schema = stored if schema is None else schema
        self.features = {key: self.new(key, feature, stored_key=key) for key, feature in stored.items()}
        # What a random op draws from. A step that adds rows gives those ids of their own.
        self.record_id = self.new("record id", Feature(tf.int64), hidden=True)
        # By key and suffix: the masks, lengths and ids that follow a padded feature.
        self.companions: dict[str, dict[str, Value]] = {}
        # By key: the features that serve it, and others, as companions do.
        self.shared_companions: dict[str, list[str]] = {}
        self.nodes: list[Node] = []
        self.observations: list[Observation] = []
        self.tracked: list[object] = []
        # For `fit`, a step that has yet to learn adds an analyzer. Otherwise it is an error.
        self.is_fitting = False
        self.analyzers: list[Analyzer] = []
        # By the name that a feature had last.
        self.facts: dict[str, Facts] = {}
        # How to undo what the steps have done to a value; and the same by the name that a feature had last.
        self.inverses: dict[Value, tuple[Inverse, ...]] = {}
        self.named_inverses: dict[str, tuple[Inverse, ...]] = {}
        # By the name that it had then: how a step has scaled a feature, for a later one that is to do the same.
        self.scalings: dict[str, Any] = {}
        # For saving, by step and the id of an argument: a function's traces, and what to save in another's place.
        self.code: dict[tuple[int, int], list[UserCode]] = {}
        self.stand_ins: dict[tuple[int, int], object] = {}
        # The position and the revision of the step that is being planned.
        self.step, self.revision = 0, REVISION
        # The names of the steps that started the device half, and that group records.
        self.first_padding: str | None = None
        self.grouping: str | None = None
        # The features by whose lengths it groups them.
        self.grouped: Sequence[str] = ()
        # The step before which `cache=` stores, if one says so.
        self.cache_step: int | None = None
        # The stored keys that a step takes as lists, whatever their declared shape.
        self.lists: set[str] = set()
        # The stored keys whose first axis needs no further warning.
        self.vetted: set[str] = set()
        # The optional values whose absent rows hold what a Map put there, and not zeros.
        self.filled: set[Value] = set()
        # The results of a Map that one feature's gap makes absent although others go into them, until a Fill.
        self.combined: list[Value] = []
        # The lists that start or end in constants, such as an end token.
        self.ends: dict[Value, Ends] = {}
        # The images whose height and width are known to be at least so much.
        self.least_side: dict[Value, int] = {}
        # The boxes that move with an image.
        self.ties: list[Tie] = []
        # What earlier steps do after each later one, with the features that this found.
        self.watchers: list[Callable[[Scope, Mapping[str, Value]], None]] = []
        # By step: what it does once all the steps are planned, such as a check that rests on later ones.
        self.reviews: list[tuple[int, Callable[[Scope], None]]] = []
        # By name: the outputs that a step leaves wrong, with that step and the reason. Asking for one is an error.
        self.spoilt: dict[str, tuple[int, str]] = {}
        # By step. The planner may plan several times, and issues only those of the plan that it keeps.
        self.warnings: list[tuple[int, str]] = []

    def new(self, key: str, feature: Feature, **details: Any) -> Value:
        return Value(next(self._ids), key, feature, **details)

    def derive(self, value: Value, **changes: Any) -> Value:
        """With `same_units=True`, its items count what they did before, even if they have `changed`."""
        same_units = changes.pop("same_units", False)
        changes.setdefault("absent_with", value.gaps)
        if changes.get("changed") and not same_units:
            changes.setdefault("pad_with", None)
        derived = replace(value, id=next(self._ids), **changes)
        if value in self.filled:
            self.filled.add(derived)
        # Items that are changed one by one stay in their places.
        if value in self.ends and changes.get("changed"):
            self.ends[derived] = self.ends[value]
        if value in self.inverses and (same_units or not changes.get("changed")):
            self.inverses[derived] = self.inverses[value]
        return derived

    def can_undo(
        self, before: Value, made: Value, undo: Undo, series: Value | None = None, kind: object = "fitted"
    ) -> None:
        """Says how this step gets from `made` back to `before`."""
        self.inverses[made] = (
            *self.inverses.get(before, ()),
            Inverse(self.step, undo, before.feature.dtype, series, kind),
        )

    def follow_inverses(self, before: Mapping[str, Value]) -> None:
        """After a step, which found the features `before`. It has lost whatever inverses it did not hand on."""
        for name, value in self.features.items():
            if value not in self.inverses and before.get(name) in self.inverses:
                is_only_padded = value.is_only_padded(before[name])
                self.inverses[value] = (
                    self.inverses[before[name]] if is_only_padded else (Inverse(self.step),)
                )
            if value in self.inverses:
                self.named_inverses[name] = self.inverses[value]
            else:
                self.named_inverses.pop(name, None)

    def warn(self, message: str) -> None:
        """For a step that works, but probably not as its author meant."""
        self.warnings.append((self.step, message))

    def refuse(self, message: str) -> None:
        """For a step that would give wrong data. One that was saved as revision 1 still runs, with a warning."""
        if self.revision > 1:
            raise Refusal(message)
        self.warn(f"{message} {AS_SAVED}")

    def review_later(self, review: Callable[["Scope"], None]) -> None:
        """The planner calls it after the last step, with this step's position and revision."""
        self.reviews.append((self.step, review))

    def emit(self, op: Op, inputs: Iterable[Value], outputs: Iterable[Value], **details: Any) -> None:
        """`details` are the optional fields of Node."""
        inputs, outputs = tuple(inputs), tuple(outputs)
        if op.traits.on_device or any(value.late for value in inputs):
            phase = Phase.DEVICE
        else:
            phase = Phase.BATCH if any(value.per_batch for value in inputs + outputs) else Phase.RECORDS
        self.nodes.append(Node(op, inputs, outputs, self.step, phase, **details))

    def update(self, name: str, op: Op, *others: Value, **changes: Any) -> None:
        """Replaces a feature by what `op` makes of it and of `others`. `changes` are fields of Value."""
        before = self[name]
        late = any(value.late for value in (before, *others))
        self[name] = self.derive(before, **{"key": name, "late": late} | changes)
        self.emit(op, [before, *others], [self[name]])

    def keep_code(self, fn: object, code: UserCode) -> None:
        self.code.setdefault((self.step, id(fn)), []).append(code)

    def observe(self, metric: Metric, *values: Value, subject: Value | None = None) -> None:
        self.observations.append(Observation(metric, values, self.step, subject))

    def take_as_list(self, name: str) -> Value:
        """A small sample can make a list look fixed, so a stored feature is then parsed as a list."""
        value = self[name]
        if value.stored_key is not None:
            self.lists.add(value.stored_key)
        return value

    def declared_shape(self, name: str) -> Shape:
        """Also where a step has the feature parsed as a list."""
        value = self[name]
        return value.feature.shape if value.stored_key is None else self.schema[value.stored_key].shape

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

    def ports(self) -> dict[str, Port]:
        """The batch dict at this point."""
        ports = {key: Port(value) for key, value in self.features.items()}
        for key, value in self.features.items():
            extra = {suffix: Port(each) for suffix, each in self.companions.get(key, {}).items()}
            if value.shows_presence:
                extra[MASK] = Port(value, presence=True)
            for suffix, port in extra.items():
                if key + suffix in ports:
                    raise SchemaError(
                        f"{quote(key)} adds the output {quote(key + suffix)}, which clashes with a feature of "
                        "that name. Rename one of the two, or leave one out with Select."
                    )
                ports[key + suffix] = port
        return dict(sorted(ports.items()))
