"""Rules of Map and Call."""

from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf

from tfgraph.errors import SchemaError, quote, suggest
from tfgraph.graph.traced import plain
from tfgraph.plan import nodes, steps
from tfgraph.plan.nodes import Port, Value
from tfgraph.plan.scope import MASK, Scope, shows_presence
from tfgraph.plan.user_code import UserCode, spec_of
from tfgraph.schema import Feature

_PRESENCE = tf.TensorSpec([None], tf.bool)


def port_spec(port: Port) -> Any:
    return _PRESENCE if port.presence else spec_of(port.value.feature, port.value.padded)


def map_batches(step: steps.Map, scope: Scope) -> None:
    _apply(step.fn, scope.ports(), step.seeded, scope)


def call(step: steps.Call, scope: Scope) -> None:
    ports = scope.ports()
    for name in step.inputs:
        if name not in ports:
            raise SchemaError(f"There is no feature {quote(name)} here. {suggest(name, ports)}")
        if isinstance(port_spec(ports[name]), tf.RaggedTensorSpec):
            raise SchemaError(
                f"{quote(name)} is ragged, but a graph function takes dense tensors. Pad it first."
            )

    @plain
    def run(batch: Mapping[str, Any]) -> dict[str, Any]:
        results = step.function(*(batch[name] for name in step.inputs))
        return dict(zip(step.outputs, results if isinstance(results, tuple) else [results], strict=True))

    _apply(run, ports, False, scope)


def _apply(fn: Callable[..., Any], ports: Mapping[str, Port], seeded: bool, scope: Scope) -> None:
    code = UserCode(fn, {name: port_spec(port) for name, port in ports.items()}, seeded)
    inputs = list(dict.fromkeys(port.value for port in ports.values()))
    positions = {value: position for position, value in enumerate(inputs)}
    arguments = {name: (positions[port.value], port.presence) for name, port in ports.items()}

    def read_by(source: str | int | None) -> frozenset[int]:
        if isinstance(source, str):
            return frozenset(arguments[name][0] for name in code.reads[source])
        return frozenset() if source is None else frozenset({source})

    # A new mask for an optional feature changes that feature.
    keys = (
        name.removesuffix(MASK) if name in ports and ports[name].presence else name for name in code.results
    )
    made, results = {}, []
    for key in dict.fromkeys(keys):
        before = ports[key].value if key in ports else None
        if key in code.results:
            read = [ports[name].value for name in sorted(code.reads[key])]
            made[key] = _result_value(key, code.results[key], before, read, scope)
        else:
            made[key] = scope.derive(ports[key].value, late=scope.first_padding is not None)
        presence: str | int | None = None
        if shows_presence(made[key]):
            presence = key + MASK if key + MASK in code.results else arguments[key][0]
            if key + MASK in code.results and not _PRESENCE.is_compatible_with(code.results[key + MASK]):
                raise SchemaError(
                    f"{quote(key + MASK)} must stay one bool for each record. Use another name."
                )
        results.append((key if key in code.results else arguments[key][0], presence))
    scope.emit(
        nodes.Apply(code, arguments, tuple(results)),
        inputs,
        made.values(),
        late=scope.first_padding is not None,
        reads=tuple(read_by(values) | read_by(presence) for values, presence in results),
        always_reads=frozenset(arguments[name][0] for name in code.always_reads),
        has_effect=code.has_effect and not made,
    )
    for key, value in made.items():
        scope[key] = value


def _result_value(key: str, spec: Any, before: Value | None, read: list[Value], scope: Scope) -> Value:
    if not spec.shape.rank:
        found = "an unknown rank. Set it with tf.ensure_shape" if spec.shape.rank is None else "no axes"
        raise SchemaError(f"The result {quote(key)} needs one row for each record, but has {found}.")
    shape = tuple(spec.shape.as_list()[1:])
    late, dense = scope.first_padding is not None, isinstance(spec, tf.TensorSpec)
    optional = before is not None and shows_presence(before) and None not in shape
    feature = Feature(spec.dtype, shape, optional)
    if late and dense:
        # What is computed from a padded feature, and keeps its leading axes, has the same padding.
        for source in filter(None, [before, *read]):
            if source.mask and shape[: len(source.mask.feature.shape)] == source.mask.feature.shape:
                details = {"mask": source.mask, "unpadded": source.unpadded, "changed": True}
                return scope.new(key, feature, late=True, padded=True, **details)
    padded = late and dense and (None in shape or (before is not None and before.padded))
    return scope.new(key, feature, late=late, padded=padded, truncated=before.truncated if before else None)
