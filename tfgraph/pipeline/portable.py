"""Stand-ins whose pickles give steps, a model or a writer's job in another process.

A user's TensorFlow code goes as the graph that was traced here, with its tables and variables. So a worker needs
neither its source nor its Keras back end. Only code that calls Python is pickled as it is.
"""

import importlib
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import tensorflow as tf

from tfgraph.columns.column import Column
from tfgraph.compiler.plan import Plan
from tfgraph.compiler.planner import make_plan
from tfgraph.compiler.step import STEPS, Step
from tfgraph.errors import SchemaError
from tfgraph.graph.defs import python_ops
from tfgraph.limits import Limits
from tfgraph.pipeline import code_folder, saving
from tfgraph.schema import Schema
from tfgraph.serving.models import Model
from tfgraph.tensors import AnyTensor, ConcreteFunction
from tfgraph.writing.job import Job


class _Code:
    """Its pickle gives the files of a SavedModel, once the libraries that may hold its ops are imported."""

    def __init__(self, graphs: Sequence[ConcreteFunction], tracked: Sequence[object]) -> None:
        self._parts = code_folder.to_parts(graphs, tracked)
        self._libraries = [
            each for each in ("tensorflow_text", "tensorflow_io") if graphs and each in sys.modules
        ]

    def __reduce__(self) -> tuple[object, ...]:
        return _with_libraries, (self._parts, self._libraries)


def _with_libraries(parts: dict[str, bytes], libraries: Sequence[str]) -> dict[str, bytes]:
    for name in libraries:
        with suppress(ImportError):
            importlib.import_module(name)
    return parts


class PortableSteps:
    """`plan` is the one that the worker will make of them."""

    def __init__(self, steps: Sequence[Step], plan: Plan) -> None:
        self._steps, self._plan = steps, plan

    def _encoded(self, number: int, encoder: saving.Encoder) -> object:
        step = self._steps[number]
        graphs = [
            each.whole()[1] for (own, _), codes in self._plan.code.items() if own == number for each in codes
        ]
        if not graphs and number in self._plan.left_out:
            # It never runs, so neither its function nor its layers need to go.
            step = step.with_attribute("track", ())
        elif not graphs or any(map(python_ops, graphs)) or type(step) not in STEPS.values():
            return step
        # It may have an argument in Python beside its graph.
        with suppress(SchemaError):
            return encoder.step(number, step)
        return step

    def __reduce__(self) -> tuple[object, ...]:
        encoder = saving.Encoder([self._plan])
        steps = [self._encoded(number, encoder) for number in range(len(self._steps))]
        return _steps, (steps, encoder.parts, _Code(encoder.graphs, self._plan.tracked))


def _steps(steps: Sequence[object], data: dict[str, bytes], code: dict[str, bytes]) -> tuple[Step, ...]:
    # A step is found by its name, which a new process knows only once it has imported them all.
    importlib.import_module("tfgraph.api")
    decoder = saving.Decoder(data | code)
    return tuple(each if isinstance(each, Step) else decoder.step(each) for each in steps)


class _LoadedModel:
    def __init__(self, code: dict[str, bytes], outputs: Sequence[str]) -> None:
        self._code, self._outputs = code_folder.LoadedCode(code), outputs

    def __call__(self, batch: Mapping[str, AnyTensor]) -> dict[str, tf.Tensor]:
        tensors = list(batch.values())
        return dict(zip(self._outputs, self._code.graph(0)(tensors, Column.of(tensors[0]).rows), strict=True))


class _PortableModel:
    def __init__(self, model: Model, plan: Plan) -> None:
        def call(tensors: list[AnyTensor], rows: tf.Tensor) -> list[tf.Tensor]:
            found = model(dict(zip(model.inputs, tensors, strict=True)), rows)
            self._outputs = list(found)
            return list(found.values())

        specs, self._owner = [plan.outputs[name].spec for name in model.inputs], model.owner
        self.graph = tf.function(call, autograph=False).get_concrete_function(
            specs, tf.TensorSpec([], tf.int64)
        )

    def __reduce__(self) -> tuple[object, ...]:
        return _LoadedModel, (_Code([self.graph], [self._owner]), self._outputs)


class PortableJob:
    def __init__(self, job: Job) -> None:
        self._job = job

    def __reduce__(self) -> tuple[object, ...]:
        job, plan = self._job, self._job.plan
        model: tuple[object, object] = None, None
        if own := job.model:
            traced = _PortableModel(own, plan)
            model = (own.owner, own.given_inputs) if python_ops(traced.graph) else (traced, own.inputs)
        return _job, (PortableSteps(job.steps, plan), plan.schema, plan.limits, *model, job.keep, job.invert)


def _job(steps: Sequence[Step], schema: Schema, limits: Limits, *others: Any) -> Job:
    return Job(steps, make_plan(steps, schema, limits, training=False), *others)
