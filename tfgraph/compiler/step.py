"""The base of all steps."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import MISSING, dataclass, field, fields
from typing import Any, TypeVar

import tensorflow as tf

from tfgraph.accumulators.base import Arrays
from tfgraph.compiler.scope import REVISION, Scope
from tfgraph.schema import Feature, keys_under

# The built-in steps, by name.
STEPS: dict[str, type["Step"]] = {}
ARGUMENTS: dict[str, type] = {}

_Class = TypeVar("_Class", bound=type)
_Kind = TypeVar("_Kind", bound=type["Step"])


def register(kind: _Kind) -> _Kind:
    STEPS[kind.__name__] = kind
    return kind


def storable(kind: _Class) -> _Class:
    """For a dataclass that steps take as an argument. Saved files name it, so its name and fields must stay."""
    ARGUMENTS[kind.__name__] = kind
    return kind


def brief(value: object) -> str:
    """A repr without memory addresses."""
    if callable(value) and not hasattr(value, "function_def"):
        return str(getattr(value, "__name__", type(value).__name__))
    return repr(value.name if isinstance(value, tf.DType) else value)


@dataclass
class Forecast:
    """A pass over the steps by names alone, to learn which stored features to parse as lists."""

    scope: Scope
    # User code has run, so a name may no longer mean what `scope` says.
    unsure: bool = False
    surely_lists: set[str] = field(default_factory=set)
    maybe_lists: set[str] = field(default_factory=set)
    # The stored keys that a record may lack, whatever the schema says.
    optional: set[str] = field(default_factory=set)
    # The stored keys that a batch may lack, lists too, since the step that reads them checks that itself.
    labels: set[str] = field(default_factory=set)
    # The stored columns that are read as one text, however they nest.
    wholes: set[str] = field(default_factory=set)

    def whole(self, name: str) -> None:
        column = getattr(self.scope.features.get(name), "stored_key", None) or name
        schema = self.scope.schema
        if keys_under(column, schema) and (column not in schema or schema[column].dtype == tf.string):
            self.wholes.add(column)

    def as_list(self, name: str) -> None:
        if (stored := self.scope[name].stored_key) is not None:
            self.maybe_lists.add(stored)
            if not self.unsure:
                self.surely_lists.add(stored)

    def may_be_absent(self, name: str) -> None:
        self.optional.add(self.scope[name].key)

    def adds(self, name: str) -> None:
        """A feature that no stored one stands behind."""
        self.scope[name] = self.scope.new("", Feature(tf.int64))

    def reshaped(self, name: str) -> None:
        self.scope[name] = self.scope.derive(self.scope[name], stored_key=None)


@dataclass(frozen=True, repr=False)
class Step(ABC):
    """A frozen dataclass of arguments, which checks them when it is made."""

    @abstractmethod
    def plan(self, scope: Scope) -> None:
        """Checks the step against the features so far, and emits its nodes."""

    def forecast(self, forecast: Forecast) -> None:  # noqa: B027
        """For a step that renames or reshapes features, or takes them as lists."""

    def value_keys(self, scope: Scope) -> list[str]:
        """The features in which it takes what a Map has filled in for a value like any other."""
        return []

    def for_evaluation(self) -> "Step | None":
        """The step as evaluation and exports run it, or None if they leave it out."""
        return self

    def for_fitting(self) -> "Step | None":
        """The step as `fit` runs it for the later ones."""
        return self.for_evaluation()

    def on_fitted_source(self) -> "Step":
        """Another step, if a record must not get what was learnt from that very record."""
        return self

    @property
    def holds_python(self) -> bool:
        """Whether it has a user's function that no graph can stand for, so that it cannot be saved."""
        return False

    @property
    def state(self) -> Mapping[str, Arrays]:
        """What it has learnt from the data, by key."""
        return {}

    def with_state(self, state: Mapping[str, Arrays]) -> "Step":
        """The same step with that in the place of what it had learnt."""
        return self

    @property
    def revision(self) -> int:
        """Which rules it runs by. `plan` finds that in its scope."""
        return int(vars(self).get("_revision", REVISION))

    def with_revision(self, revision: int) -> "Step":
        return self.with_attribute("_revision", revision)

    def with_attribute(self, name: str, value: object) -> "Step":
        """A copy that also has something which is no argument."""
        other = copy.copy(self)
        other._set(name, value)
        return other

    @classmethod
    def from_fields(cls, given: Mapping[str, Any]) -> "Step":
        """The step whose fields have these values. An older file lacks the fields that came later."""
        return cls(**given)

    def _set(self, name: str, value: object) -> None:
        """Normalizes an argument, while the step is being made."""
        object.__setattr__(self, name, value)

    def __repr__(self) -> str:
        shown = []
        for each in fields(self):
            text = brief(getattr(self, each.name))
            if each.default is MISSING:
                shown.append(f"{each.name}={text}" if each.kw_only else text)
            elif text != brief(each.default):
                shown.append(f"{each.name}={text}")
        return f"{type(self).__name__}({', '.join(shown)})"


@dataclass(frozen=True, repr=False)
class Fitted(Step):
    """A step that learns from the data. While it plans for `fit`, it adds an Analyzer for what it still lacks."""

    @property
    def state(self) -> Mapping[str, Arrays]:
        return vars(self).get("_state", {})

    def with_state(self, state: Mapping[str, Arrays]) -> Step:
        return self.with_attribute("_state", dict(state))
