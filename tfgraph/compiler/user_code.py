"""Traces a user's TensorFlow function, and finds which features each of its results reads."""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property

import tensorflow as tf

from tfgraph import private_tf
from tfgraph.compiler.stored_code import StoredFunction, Trace
from tfgraph.errors import SchemaError, quote, suggest
from tfgraph.graph import defs
from tfgraph.graph.dependence import Dependence
from tfgraph.graph.kernels import disguised, undisguised
from tfgraph.graph.traced import uses_resources
from tfgraph.graph_errors import step_scope
from tfgraph.tensors import AnySpec, AnyTensor, ConcreteFunction, Seed

SEED = tf.TensorSpec([2], tf.int64)
TRACING_FAILED = "Tracing the function failed."

# TensorFlow calls these stateful, but nothing is lost when their result is not computed.
_HARMLESS = ("ReadVariableOp", "ResourceGather", "LookupTableFind", "LookupTableSize", "Random", "Truncated")
_DRAWS = "Random|Truncated|Multinomial|Rng|Sample"


class _Batch(dict[str, AnyTensor]):
    def __missing__(self, key: str) -> AnyTensor:
        raise SchemaError(f"There is no feature {quote(key)} here. {suggest(str(key), self)}")


class UserCode:
    """`fn` takes a dict of the `specs`, and a seed if `seeded`, and returns a dict. Errors name the `step`."""

    def __init__(
        self,
        fn: Callable[..., object],
        specs: Mapping[str, AnySpec],
        seeded: bool = False,
        step: int | None = None,
    ) -> None:
        self._fn = fn if isinstance(fn, StoredFunction) else private_tf.with_autograph(fn)
        self._specs, self.seeded = dict(specs), seeded
        self._scope = "" if step is None else step_scope(step, "")
        self._traces: dict[frozenset[str], tuple[list[str], ConcreteFunction]] = {}
        self._given: dict[str, AnyTensor] = {}
        returned: dict[str, AnyTensor] = {}

        def probe(tensors: list[AnyTensor], seed: Seed) -> None:
            self._given = dict(zip(specs, tensors, strict=True))
            returned.update(self._run(self._given, seed))

        try:
            self.probe = tf.function(probe, autograph=False).get_concrete_function(list(specs.values()), SEED)
        except Exception as error:
            raise SchemaError(_first_cause(error)) from error
        # A feature that comes back untouched, as with {**batch}, is no result.
        made = {name: tensor for name, tensor in returned.items() if tensor is not self._given.get(name)}
        owners = {part.op: name for name, tensor in self._given.items() for part in _parts(tensor)}
        effects = list(filter(_has_effect, self.probe.graph.get_operations()))
        self._made, self._owners = made, owners
        self.results = {name: tf.type_spec_from_value(tensor) for name, tensor in made.items()}
        self.reads = {name: _upstream((part.op for part in _parts(made[name])), owners) for name in made}
        self.always_reads = _upstream(effects, owners)
        self.has_effect = bool(effects)
        # The results whose padded width it changes. Finding them takes the Python, so a saved graph keeps them.
        self.resized: set[str] = set()
        if isinstance(fn, StoredFunction):
            trace = fn.graph_for(specs)[0]
            self.reads = {name: frozenset(trace.reads[name]) for name in made}
            self.always_reads, self.has_effect = frozenset(trace.always_reads), trace.has_effect
            self.resized = set(trace.resized)
        self._touched = {name for op, name in owners.items() if op.outputs[0].consumers()}
        self._trace(frozenset(self.results))

    @cached_property
    def computed_from(self) -> dict[str, frozenset[str]]:
        """For each result, the features whose values go into it. It may read more, such as a shape."""
        dependence = Dependence(self.probe.graph)
        sources = {name: dependence.sources(_parts(tensor)) for name, tensor in self._made.items()}
        return {
            name: frozenset(key for op, key in self._owners.items() if op.name in found)
            for name, found in sources.items()
        }

    @property
    def is_pure(self) -> bool:
        """Whether its graph alone decides its results: it has no table, variable, Python or stateful op."""
        return not uses_resources(self.probe) and not any(map(_is_impure, defs.all_nodes(self.probe)))

    @property
    def has_unseeded_draws(self) -> bool:
        nodes = list(defs.all_nodes(self.probe))
        # Keras's random layers draw with stateless ops, from a variable that they then move on.
        keeps_state = any(node.op.startswith("Assign") for node in nodes)
        return any(re.search(_DRAWS, node.op) and (keeps_state or _is_impure(node)) for node in nodes)

    def __call__(
        self, batch: Mapping[str, AnyTensor], wanted: Iterable[str], rows: tf.Tensor, seed: Seed | None = None
    ) -> dict[str, AnyTensor]:
        """`batch` needs only the features that the `wanted` results read."""
        results = frozenset(wanted)
        names, concrete = self._trace(results)
        private_tf.worth_optimizing()
        made = concrete(
            [disguised(batch[name]) for name in names],
            rows,
            tf.zeros([2], tf.int64) if seed is None else seed,
        )
        return {
            name: undisguised(each, self.results[name].dtype)
            for name, each in zip(sorted(results), made, strict=True)
        }

    def whole(self) -> tuple[Trace, ConcreteFunction]:
        """The graph of all its results, for a StoredFunction."""
        names, graph = self._trace(frozenset(self.results))
        dtypes = {name: spec.dtype.name for name, spec in self.results.items()}
        reads = {name: sorted(each) for name, each in self.reads.items()}
        inputs, always = Trace.inputs_of(self._specs, names), sorted(self.always_reads)
        return Trace(inputs, dtypes, reads, always, self.has_effect, sorted(self.resized)), graph

    def _run(self, batch: Mapping[str, AnyTensor], seed: Seed) -> dict[str, AnyTensor]:
        returned = self._fn(_Batch(batch), *([seed] if self.seeded else []))
        if not isinstance(returned, Mapping) or not all(isinstance(name, str) for name in returned):
            raise SchemaError(
                f"The function returned a {type(returned).__name__}. Return a dict of the features to add "
                "or replace, by name."
            )
        return {
            name: value if isinstance(value, tf.RaggedTensor) else tf.convert_to_tensor(value)
            for name, value in returned.items()
        }

    def _trace(self, wanted: frozenset[str]) -> tuple[list[str], ConcreteFunction]:
        if wanted not in self._traces:
            names = sorted(self.always_reads.union(*(self.reads[name] for name in wanted)))

            def call(tensors: list[AnyTensor], rows: tf.Tensor, seed: Seed) -> list[AnyTensor]:
                # No op reads the probe's tensors. Those that only unwanted results read get stand-ins.
                batch = dict(self._given)
                batch.update(
                    {name: _stand_in(self._specs[name], rows) for name in sorted(self._touched - {*names})}
                )
                batch.update(
                    {
                        name: undisguised(each, self._specs[name].dtype)
                        for name, each in zip(names, tensors, strict=True)
                    }
                )
                with tf.name_scope(self._scope):
                    returned = self._run(batch, seed)
                return [disguised(returned[name]) for name in sorted(wanted)]

            signature = [disguised(self._specs[name]) for name in names], tf.TensorSpec([], tf.int64), SEED
            with tf.init_scope():
                self._traces[wanted] = (
                    names,
                    tf.function(call, autograph=False).get_concrete_function(*signature),
                )
        return self._traces[wanted]


def _parts(tensor: AnyTensor) -> list[tf.Tensor]:
    return tf.nest.flatten(tensor, expand_composites=True)


def _has_effect(op: tf.Operation) -> bool:
    signature = private_tf.op_def(op.type)
    return signature is not None and signature.is_stateful and not op.type.startswith(_HARMLESS)


def _is_impure(node: tf.compat.v1.NodeDef) -> bool:
    signature = private_tf.op_def(node.op)
    stateful = signature is not None and signature.is_stateful and node.op != "Assert"
    return stateful or node.op in defs.PYTHON_OPS | defs.FILE_OPS


def _upstream(ops: Iterable[tf.Operation], owners: Mapping[tf.Operation, str]) -> frozenset[str]:
    seen = set(ops)
    pending = list(seen)
    while pending:
        fresh = {tensor.op for tensor in _used_inputs(pending.pop())} - seen
        seen |= fresh
        pending.extend(fresh)
    return frozenset(owners[op] for op in seen if op in owners)


def _used_inputs(op: tf.Operation) -> list[tf.Tensor]:
    """A tf.function that takes the whole batch dict gets every feature, but reads only some."""
    if op.type not in defs.CALL_OPS:
        return list(op.inputs)
    used = defs.used_arguments(op.get_attr("f").name, private_tf.functions_of(op.graph))
    return [tensor for position, tensor in enumerate(op.inputs) if position in used]


def _stand_in(spec: AnySpec, rows: tf.Tensor) -> AnyTensor:
    """The spec of one record may have no axis, or a fixed first one."""
    sizes = [(1 if axis else rows) if size is None else size for axis, size in enumerate(spec.shape)]
    zeros = tf.zeros(sizes, spec.dtype)
    zeros = tf.compat.v1.placeholder_with_default(zeros, spec.shape)
    if isinstance(spec, tf.RaggedTensorSpec):
        return tf.RaggedTensor.from_tensor(zeros, ragged_rank=spec.ragged_rank)
    return zeros


def _first_cause(error: BaseException) -> str:
    """The user's own error, without AutoGraph's wrapping."""
    metadata = getattr(error, "ag_error_metadata", None)
    text = metadata.cause_message if metadata else f"{type(error).__name__}: {error}"
    own = text.removeprefix("SchemaError: ")
    return own if own != text else f"{TRACING_FAILED} {text}"
