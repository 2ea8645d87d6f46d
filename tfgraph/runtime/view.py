"""A program together with the form in which its outputs are handed over."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from tfgraph.errors import SchemaError, quote, suggest
from tfgraph.lower import compact
from tfgraph.lower.stages import Sealed, outputs_of, run_device
from tfgraph.plan.nodes import Plan
from tfgraph.plan.program import Program

Names = str | Iterable[str] | None


def _listed(names: Names) -> list[str]:
    return [] if names is None else [names] if isinstance(names, str) else list(names)


@dataclass(frozen=True)
class Split:
    """Which outputs go to Keras as features, label and weight. A name gives a tensor, and a tuple a dict."""

    features: tuple[str, ...]
    label: str | tuple[str, ...] | None = None
    weight: str | tuple[str, ...] | None = None

    @classmethod
    def of(cls, plan: Plan, features: Names, label: Names, weight: Names) -> "Split":
        given = {"features": features, "label": label, "weight": weight}
        listed = {option: _listed(names) for option, names in given.items()}
        for option, names in listed.items():
            for name in names:
                if name not in plan.outputs:
                    raise SchemaError(
                        f"{option}= names {quote(name)}, which is no output. {suggest(str(name), plan.outputs)}"
                    )
        if weight is not None and label is None:
            raise SchemaError("weight= needs label=, since Keras reads (features, label, weight).")
        taken = {*listed["label"], *listed["weight"]}
        kept = (
            [name for name in plan.outputs if name not in taken] if features is None else listed["features"]
        )
        targets = (
            names if names is None or isinstance(names, str) else tuple(listed[option])
            for option, names in list(given.items())[1:]
        )
        return cls(tuple(kept), *targets)

    @property
    def names(self) -> set[str]:
        return {*self.features, *_listed(self.label), *_listed(self.weight)}

    def arrange(self, outputs: Mapping[str, Any]) -> Any:
        parts = [
            outputs[names] if isinstance(names, str) else {name: outputs[name] for name in names}
            for names in (self.features, self.label, self.weight)
            if names is not None
        ]
        return parts[0] if len(parts) == 1 else tuple(parts)


@dataclass(frozen=True)
class View:
    program: Program
    split: Split
    training: bool

    @property
    def name(self) -> str:
        """The key of this view's compact batches, by which `prep.device` knows what to make of them."""
        return "compact_" + hashlib.sha256(repr((self.split, self.training)).encode()).hexdigest()[:8]

    def on_host(self, sealed: Sealed) -> Any:
        batch = run_device(self.program, self.program.device, sealed, for_gpu=False)
        return self.split.arrange(outputs_of(self.program, batch))

    def compact(self, sealed: Sealed) -> dict[str, Any]:
        return {self.name: compact.compact(self.program, sealed)}

    def on_device(self, sent: Mapping[str, Any], rows: int | None = None) -> Any:
        sealed = compact.expand(self.program, sent[self.name])
        batch = run_device(self.program, self.program.device, sealed, for_gpu=True)
        return with_rows(self.split.arrange(outputs_of(self.program, batch)), rows)


def with_rows(outputs: Any, rows: int | None) -> Any:
    """Records a batch size that is known to hold."""
    if rows is not None:
        for tensor in tf.nest.flatten(outputs):
            if isinstance(tensor, tf.RaggedTensor):
                tensor.row_splits.set_shape([rows + 1])
            else:
                tensor.set_shape([rows, *tensor.shape[1:]])
    return outputs
