"""Writes a SavedModel, with a signature for serialized records and two for tensors."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, cast

import tensorflow as tf

from tfgraph import private_tf, seeds, storage
from tfgraph.columns.batch import Batch
from tfgraph.columns.column import Column, size_of
from tfgraph.compiler.plan import Plan
from tfgraph.compiler.planner import describe_step
from tfgraph.compiler.presence import requiring_inputs
from tfgraph.compiler.program import Program
from tfgraph.compiler.values import REAL_ROWS
from tfgraph.errors import DataError, SchemaError, quote, quote_all
from tfgraph.graph.defs import python_ops
from tfgraph.replacing import replacing
from tfgraph.serving.foreign_ops import warn_of_foreign_ops
from tfgraph.serving.inputs import Specs, length_specs, tensor_specs
from tfgraph.serving.inverting import Answer, Inverting
from tfgraph.serving.models import Model
from tfgraph.serving.opened_files import taking_bytes
from tfgraph.serving.requests import from_request, received
from tfgraph.sources.dicts import common_rows
from tfgraph.sources.tfrecord.parse import check_parsable, parse
from tfgraph.tensors import ConcreteFunction

KEEP = "keep"
# An op that takes so few records at once works on photos, clips or the like.
_FEW_ROWS = 64


def _answer(
    program: Program, columns: Mapping[str, Column], rows: tf.Tensor, model: Answer | None
) -> dict[str, tf.Tensor]:
    """A request keeps its rows: one that a filter rejects comes back as padding."""
    fixed, extra = seeds.fixed(), {}
    batch, _, kept = program.records(program.start(columns, tf.range(rows)), fixed)
    if kept is not None:
        extra[KEEP] = keep = tf.scatter_nd(kept[:, None], tf.ones_like(kept), [rows]) > 0
        spread = {
            value.id: batch.columns[value.id].solid().spread(keep, value.feature.shape)
            for value in program.records.results
        }
        batch = Batch(rows, spread | {REAL_ROWS.id: Column(keep)})
    outputs = program.finish(program.measure(program.packed(batch, apart=True), fixed).batch, fixed)
    outputs = model(outputs, rows) if model else outputs
    if extra.keys() & outputs.keys():
        raise SchemaError(
            f"With a Filter, an export adds the output {quote(KEEP)}, which is taken. Rename the other."
        )
    return outputs | extra


def _tensor_signatures(program: Program, model: Answer | None) -> dict[str, ConcreteFunction]:
    """The steps and the model are traced and stored once for both signatures, which keeps an export quick."""
    # A request of tensors sends a required feature with no mask, also where a Fill would let it be absent.
    features = {
        key: replace(each, optional=each.optional and program.plan.schema[key].optional)
        for key, each in program.features.items()
    }
    tensors, lengths = tensor_specs(features), length_specs(features)
    is_heavy = any(0 < (node.op.most_rows or 0) <= _FEW_ROWS for node in program.plan.nodes)

    def answer(columns: Mapping[str, Column]) -> dict[str, tf.Tensor]:
        rows = common_rows(columns)
        relaxed = [key for key, each in features.items() if each != program.features[key]]
        present = {key: replace(columns[key], present=tf.ones([rows], tf.bool)) for key in relaxed}
        return _answer(program, {**columns, **present}, rows, model)

    def signature(specs: Specs, steps: Callable[..., dict[str, tf.Tensor]]) -> ConcreteFunction:
        def serve(*given: tf.Tensor) -> dict[str, tf.Tensor]:
            request = {
                slot: received(specs[slot], each, is_heavy) for slot, each in zip(specs, given, strict=True)
            }
            return steps(from_request(features, request))

        return tf.function(serve, autograph=False).get_concrete_function(*specs.values())

    if tensors == lengths:
        # Plain lists and required fixed features are sent in the same way to both.
        return dict.fromkeys(["serve_tensors", "serve_lengths"], signature(tensors, answer))
    shared = tf.function(answer, autograph=False)
    return {"serve_tensors": signature(tensors, shared), "serve_lengths": signature(lengths, shared)}


def _signatures(program: Program, model: Answer | None) -> dict[str, ConcreteFunction]:
    features, schema = program.features, program.plan.schema

    def serving_default(examples: tf.Tensor) -> dict[str, tf.Tensor]:
        columns = parse(examples, features, schema, serving=True)
        return _answer(program, columns, size_of(examples), model)

    signatures = _tensor_signatures(program, model) if features else {}
    try:
        check_parsable(features, schema)
    except SchemaError:
        # The schema describes parsed tensors that no Example can hold.
        return signatures
    examples = tf.TensorSpec([None], tf.string, "examples")
    return {
        "serving_default": tf.function(serving_default, autograph=False).get_concrete_function(examples)
    } | signatures


def resources_of(roots: list[Any], signatures: Mapping[str, ConcreteFunction]) -> list[object]:
    """The tables and variables that the signatures read. The rest of a model, such as its optimizer, stays out."""
    handles = {
        id(each) for fn in signatures.values() for each in fn.captured_inputs if each.dtype == tf.resource
    }
    found = {id(each.handle): each for fn in signatures.values() for each in fn.variables}
    pending, seen = list(roots), set()
    while pending and handles - found.keys():
        each = pending.pop()
        if id(each) in seen:
            continue
        seen.add(id(each))
        if isinstance(each, tf.saved_model.experimental.TrackableResource) or hasattr(
            type(each), "resource_handle"
        ):
            found[id(each.resource_handle)] = each
        elif isinstance(each, Mapping | list | tuple):
            pending += each.values() if isinstance(each, Mapping) else each
        elif isinstance(each, private_tf.Trackable):
            pending += vars(each).values()
    if handles - found.keys():
        raise SchemaError(
            "A Map or the model uses a lookup table that the export cannot find. "
            "List the table or its Keras layer in Map(..., track=[...]), or make it an attribute of the model."
        )
    return [each for handle, each in found.items() if handle in handles]


def export(
    plan: Plan,
    path: storage.PathLike,
    model: object,
    inputs: str | Iterable[str] | None,
    invert: Mapping[str, str] | None,
) -> None:
    folder = storage.resolve(path)
    joined = None if model is None else Model(model, inputs, plan)
    names = joined.inputs if joined else [inputs] if isinstance(inputs, str) else inputs
    names = None if names is None else list(names)
    for name in [name for name in names or () if name not in plan.outputs]:
        raise SchemaError(f"inputs= names {quote(name)}, which is no output. {plan.advice_for(name)}")
    plan, answer = requiring_inputs(plan, names or ()), cast(Answer | None, joined)
    if invert:
        answer = inverting = Inverting(answer, invert, plan)
        plan, names = inverting.plan, [*(names or ()), *inverting.names]
    plan = taking_bytes(plan, names)
    program = Program(plan, names, serving=True).without_python("An export cannot hold")
    for step in (task.node.step for task in program.records.tasks if task.traits.rows == "more"):
        raise SchemaError(
            f"{describe_step(plan.steps, step)}: it makes several rows of a record, but an export answers each with "
            "one. Export a pipeline that has a Truncate in its place."
        )
    ragged = [name for name, port in program.outputs.items() if port.is_ragged]
    if ragged and joined is None:
        raise SchemaError(
            f"{quote_all(ragged)} is ragged, and a server cannot fetch that. Add a Pad, or leave it out with Select."
        )
    with replacing(folder, partial(_check_target, folder)) as draft:
        signatures = _signatures(program, answer)
        if any(map(python_ops, signatures.values())):
            raise SchemaError(
                "An export cannot hold Python, which a ByExampleF, BySampleF, Map or model here needs. "
                "Use ByKeyValue, ByPredicate and TensorFlow ops, or mark the Map training_only."
            )
        warn_of_foreign_ops(signatures.values())
        root = tf.Module()
        root.resources = resources_of([joined and joined.owner, *plan.tracked], signatures)
        tf.saved_model.save(root, draft, signatures)


def _check_target(folder: str, present: list[str]) -> None:
    if present and storage.MODEL_FILE not in present:
        raise DataError(
            f"{quote(folder)} holds files and is no SavedModel, so it is not replaced. Choose a new folder."
        )
