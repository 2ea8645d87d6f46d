"""A program together with the form in which its outputs are handed over."""

import hashlib
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import tensorflow as tf

from tfgraph.columns.batch import Batch
from tfgraph.columns.densify import Kernels
from tfgraph.compiler.compact import Compact, compact, expand
from tfgraph.compiler.plan import Plan
from tfgraph.compiler.presence import requiring_inputs, requiring_labels
from tfgraph.compiler.program import Program
from tfgraph.compiler.values import ROW_MASK
from tfgraph.errors import SchemaError, quote, quote_all
from tfgraph.seeds import Seeds, fixed
from tfgraph.tensors import AnyTensor, Nest

Names = str | Iterable[str] | None


def _listed(names: Names) -> list[str]:
    return [] if names is None else [names] if isinstance(names, str) else list(names)


@dataclass(frozen=True)
class Roles:
    """Which outputs go to Keras as features, label and weight. A name gives a tensor, and a tuple a dict."""

    features: tuple[str, ...]
    label: str | tuple[str, ...] | None = None
    weight: str | tuple[str, ...] | None = None
    # The features come without their names: one as a bare tensor, and several as a tuple.
    bare: bool = False
    # Nobody chose the features, so a mask among them need not be heeded.
    by_default: bool = False
    # The keys of the weights' dict, if those are not their names. Keras finds each weight under its label's key.
    weighted: tuple[str, ...] | None = None

    @classmethod
    def of(
        cls,
        plan: Plan,
        features: Names = None,
        label: Names = None,
        weight: Names = None,
        inputs: Names = None,
    ) -> "Roles":
        if features is not None and inputs is not None:
            raise SchemaError("features= gives a dict, and inputs= bare tensors. Give only one.")
        first, features = ("features", features) if inputs is None else ("inputs", inputs)
        weighted = tuple(weight) if isinstance(weight, Mapping) else None
        weight = list(weight.values()) if isinstance(weight, Mapping) else weight
        given = {first: features, "label": label, "weight": weight}
        listed = {option: _listed(names) for option, names in given.items()}
        for option, names in listed.items():
            for name in names:
                if name not in plan.outputs:
                    fix = 'Add remainder="pad".' if name == ROW_MASK else plan.advice_for(str(name))
                    raise SchemaError(f"{option}= names {quote(name)}, which is no output. {fix}")
                if name in plan.spoilt:
                    raise SchemaError(f"{option}= names {quote(name)}. {plan.spoilt[name]}")
        if weight is not None and label is None:
            raise SchemaError("weight= needs label=, since Keras reads (features, label, weight).")
        if weighted is not None and (isinstance(label, str) or set(weighted) != set(listed["label"])):
            raise SchemaError(
                f"weight= has the keys {quote_all(weighted)}. A dict names a weight for each label of a list."
            )
        taken = {*listed["label"], *listed["weight"]}
        kept = [name for name in plan.outputs if name not in taken] if features is None else listed[first]
        targets = (
            names if names is None or isinstance(names, str) else tuple(listed[option])
            for option, names in list(given.items())[1:]
        )
        return cls(tuple(kept), next(targets), next(targets), inputs is not None, features is None, weighted)

    @property
    def names(self) -> set[str]:
        return {*self.features, *_listed(self.label), *_listed(self.weight)}

    def checking_presence(self, plan: Plan) -> Plan:
        """The plan in which a record is an error if it lacks a value whose mask is not handed over."""
        labels, weights = _listed(self.label), _listed(self.weight)
        if self.by_default and not labels:
            # These are simply all the outputs.
            return plan
        plan = requiring_labels(plan, labels, weights if self.by_default else [*weights, *self.features])
        plan = requiring_inputs(plan, self.features, [*labels, *weights])
        return requiring_inputs(plan, weights, labels)

    def arrange(self, outputs: Mapping[str, AnyTensor]) -> Nest:
        parts = [
            outputs[names] if isinstance(names, str) else {name: outputs[name] for name in names}
            for names in (self.features, self.label, self.weight)
            if names is not None
        ]
        if self.weighted is not None:
            parts[2] = {
                key: outputs[name] for key, name in zip(self.weighted, _listed(self.weight), strict=True)
            }
        if self.bare:
            tensors = tuple(outputs[name] for name in self.features)
            # Keras would take a tuple on its own for (features, label).
            parts[0] = tensors[0] if len(tensors) == 1 else tensors
            return parts[0] if len(parts) == len(tensors) == 1 else tuple(parts)
        return parts[0] if len(parts) == 1 else tuple(parts)


@dataclass(frozen=True)
class Delivery:
    """Finishes measured batches: on the host, or as a compact batch that a device finishes."""

    program: Program
    roles: Roles
    training: bool

    @cached_property
    def name(self) -> str:
        """The key of its compact batches, by which `prep.device` knows what to make of them."""
        plan = self.program.plan
        text = re.sub(r" at 0x\w+", "", repr((plan.steps, plan.schema, self.roles, self.training)))
        return "compact_" + hashlib.sha256(text.encode()).hexdigest()[:8]

    def on_host(
        self, measured: Batch, seeds: Seeds | None, rows: int | None = None, kernels: Kernels = Kernels.CPU
    ) -> Nest:
        """`rows` is the batch size, if it is known to hold."""
        return _with_rows(
            self.roles.arrange(self.program.finish(measured, seeds, kernels)),
            rows,
        )

    def compact(
        self, measured: Batch, seeds: Seeds | None, slack: bool = False, kernels: Kernels = Kernels.CPU
    ) -> dict[str, Compact]:
        return {self.name: compact(self.program.device, measured, seeds, slack, kernels)}

    def compact_spec(self) -> Nest:
        def host_half(batch: Batch) -> dict[str, Compact]:
            program, seeds = self.program, fixed()
            batch = program.packed(program.records(batch, seeds).batch, apart=True)
            batch = program.with_empty_rows(batch, tf.zeros([], tf.int64))
            return self.compact(program.measure(batch, seeds).batch, seeds)

        return tf.nest.map_structure(
            lambda each: tf.TensorSpec(each.shape, each.dtype), self.program.trace(host_half)[1]
        )

    def on_device(self, sent: Mapping[str, Compact], rows: int | None = None) -> Nest:
        outputs = self.program.finish(*expand(self.program.device, sent[self.name]), Kernels.GPU)
        return _with_rows(self.roles.arrange(outputs), rows)


def is_compact(element: Nest) -> bool:
    """Whether it is what `Delivery.compact` gives, or the spec of that."""
    return isinstance(element, Mapping) and any(
        re.fullmatch("compact_[0-9a-f]{8}", str(key)) and isinstance(each, Mapping)
        for key, each in element.items()
    )


def _with_rows(outputs: Nest, rows: int | None) -> Nest:
    if rows is not None:
        for tensor in tf.nest.flatten(outputs):
            if isinstance(tensor, tf.RaggedTensor):
                tensor.row_splits.set_shape([rows + 1])
            else:
                tensor.set_shape([rows, *tensor.shape[1:]])
    return outputs
