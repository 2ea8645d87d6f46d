"""Steps and their arguments as JSON, and back. Loading calls only the constructors of registered classes."""

import io
import json
import math
from base64 import b64decode, b64encode
from collections.abc import Mapping, Sequence
from dataclasses import asdict, fields
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from google.protobuf.message import DecodeError

from tfgraph import storage
from tfgraph.compiler.plan import Plan
from tfgraph.compiler.step import ARGUMENTS, STEPS, Step, brief
from tfgraph.compiler.stored_code import StoredFunction, Trace
from tfgraph.errors import SchemaError
from tfgraph.graph.defs import PYTHON_OPS
from tfgraph.graph.function import GraphFunction
from tfgraph.limits import Limits
from tfgraph.pipeline import archive, code_folder
from tfgraph.private_tf import FunctionDefLibrary
from tfgraph.schema import Feature, Schema
from tfgraph.tensors import ConcreteFunction

_MANIFEST = "manifest.json"
_MALFORMED = (
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    RecursionError,
    OSError,
    DecodeError,
    tf.errors.OpError,
)


class Saved(NamedTuple):
    steps: tuple[Step, ...]
    schema: Schema
    limits: Limits
    training: bool


class Encoder:
    """A value is JSON's own, or an object whose one key says what it is."""

    def __init__(self, plans: Sequence[Plan]) -> None:
        self._plans, self._step = plans, 0
        self.parts: dict[str, bytes] = {}
        self.graphs: list[ConcreteFunction] = []

    def step(self, number: int, step: Step) -> dict[str, object]:
        self._step = number
        if STEPS.get(type(step).__name__) is not type(step):
            raise SchemaError(f"{step!r} is no built-in step, so it cannot be saved. Write it as a Map.")
        if step.holds_python:
            raise SchemaError(code_folder.NO_PYTHON)
        return {
            "name": type(step).__name__,
            "revision": step.revision,
            "arguments": self._fields(step),
            "state": self(step.state),
        }

    def _fields(self, value: Any) -> dict[str, object]:
        return {each.name: self(getattr(value, each.name)) for each in fields(value)}

    def _part(self, data: bytes) -> str:
        self.parts[name := f"data/{len(self.parts)}"] = data
        return name

    def __call__(self, value: Any) -> object:
        if isinstance(value, np.generic):
            value = value.item()
        if (
            value is None
            or isinstance(value, bool | int | str)
            or (isinstance(value, float) and math.isfinite(value))
        ):
            return value
        if any(value is each for plan in self._plans for each in plan.tracked):
            return {"tracked": None}
        if stand_ins := [
            each.stand_ins[self._step, id(value)]
            for each in self._plans
            if (self._step, id(value)) in each.stand_ins
        ]:
            value = stand_ins[0]
        if ARGUMENTS.get(type(value).__name__) is type(value):
            return {"object": [type(value).__name__, self._fields(value)]}
        if isinstance(value, list | tuple):
            return list(map(self, value)) if isinstance(value, list) else {"tuple": list(map(self, value))}
        if isinstance(value, Mapping):
            return {"dict": [[self(key), self(each)] for key, each in value.items()]}
        return self._other(value)

    def _other(self, value: Any) -> object:
        if isinstance(value, float):
            return {"float": str(value)}
        if isinstance(value, bytes | bytearray):
            return {"bytes": b64encode(value).decode()}
        if isinstance(value, slice):
            return {"slice": self([value.start, value.stop, value.step])}
        if value is Ellipsis:
            return {"ellipsis": None}
        if isinstance(value, tf.DType):
            return {"dtype": value.name}
        if isinstance(value, np.ndarray) or tf.is_tensor(value):
            return self._array(np.asarray(value))
        if isinstance(value, GraphFunction):
            library = FunctionDefLibrary(function=[value.function_def, *value.library.function])
            if any(node.op in PYTHON_OPS for each in library.function for node in each.node_def):
                raise SchemaError(code_folder.NO_PYTHON)
            return {"function": self._part(library.SerializeToString(deterministic=True))}
        if callable(value):
            return {"code": [brief(value), self._traces(value)]}
        raise SchemaError(
            f"Step {self._step + 1} has an argument of the type {type(value).__name__}, which cannot be saved. "
            "Give numbers, text, lists or arrays, and no ByExampleF or BySampleF, since those are Python."
        )

    def _array(self, array: np.ndarray) -> object:
        if array.dtype.kind not in "biuf":
            return {"objects": [self(array.ravel().tolist()), list(array.shape)]}
        file = io.BytesIO()
        np.save(file, array, allow_pickle=False)
        return {"array": self._part(file.getvalue())}

    def _traces(self, fn: object) -> list[object]:
        found: list[tuple[Trace, int]] = []
        for code in (each for plan in self._plans for each in plan.code.get((self._step, id(fn)), ())):
            trace, graph = code.whole()
            if all(trace.inputs != earlier.inputs for earlier, _ in found):
                found.append((trace, len(self.graphs)))
                self.graphs.append(graph)
        return [[asdict(trace), number] for trace, number in found]


class Decoder:
    def __init__(self, parts: Mapping[str, bytes]) -> None:
        self._parts = parts

    @cached_property
    def _code(self) -> code_folder.LoadedCode:
        return code_folder.LoadedCode(self._parts)

    def step(self, stored: Any) -> Step:
        return (
            STEPS[stored["name"]]
            .from_fields(self._fields(stored["arguments"]))
            .with_state(self(stored["state"]))
            # Version 1 of the file names no revision.
            .with_revision(int(stored.get("revision", 1)))
        )

    def _fields(self, stored: Any) -> dict[str, Any]:
        return {name: self(each) for name, each in stored.items()}

    def __call__(self, stored: Any) -> Any:
        if not isinstance(stored, dict):
            return list(map(self, stored)) if isinstance(stored, list) else stored
        ((kind, body),) = stored.items()
        return {
            "tracked": lambda: self._code.resources,
            "object": lambda: ARGUMENTS[body[0]](**self._fields(body[1])),
            "tuple": lambda: tuple(self(body)),
            "dict": lambda: dict(self(body)),
            "float": lambda: float(body),
            "bytes": lambda: b64decode(body),
            "slice": lambda: slice(*self(body)),
            "ellipsis": lambda: Ellipsis,
            "dtype": lambda: tf.as_dtype(body),
            "objects": lambda: np.array(self(body[0]), object).reshape(body[1]),
            "array": lambda: np.load(io.BytesIO(self._parts[body]), allow_pickle=False),
            "function": lambda: self._function(body),
            "code": lambda: StoredFunction(
                str(body[0]),
                [(Trace(**trace), self._code.graph(number)) for trace, number in body[1]],
                # A function that no plan has called has no graph.
                self._code if body[1] else None,
            ),
        }[kind]()

    def _function(self, part: str) -> GraphFunction:
        functions = FunctionDefLibrary.FromString(self._parts[part]).function
        if any(node.op in PYTHON_OPS for each in functions for node in each.node_def):
            raise ValueError("a graph calls Python")
        return GraphFunction(functions[0], functions[1:])


def save(saved: Saved, plans: Sequence[Plan], path: storage.PathLike) -> None:
    """`plans` are those for training and for evaluation, which have traced the users' functions."""
    encoder = Encoder(plans)
    # A Map that only training needs has no graph in a preprocessor for evaluation.
    steps = [
        (number, each) for number, each in enumerate(saved.steps) if saved.training or each.for_evaluation()
    ]
    manifest = {
        "schema": {
            key: [each.dtype.name, each.shape, each.optional, each.unit] for key, each in saved.schema.items()
        },
        "sequence_keys": saved.schema.sequence_keys,
        "limits": asdict(saved.limits),
        "training": saved.training,
        "steps": [encoder.step(number, each) for number, each in steps],
    }
    code = code_folder.to_parts(encoder.graphs, [each for plan in plans for each in plan.tracked])
    archive.write(path, {_MANIFEST: json.dumps(manifest).encode(), **encoder.parts, **code})


def read(path: storage.PathLike) -> Saved:
    parts = archive.read(path)
    try:
        stored = json.loads(parts[_MANIFEST])
        schema = Schema(
            {key: Feature(*each) for key, each in stored["schema"].items()}, stored["sequence_keys"]
        )
        steps = tuple(map(Decoder(parts).step, stored["steps"]))
        return Saved(steps, schema, Limits(**stored["limits"]), bool(stored["training"]))
    except _MALFORMED as error:
        raise archive.damaged(path, f"{type(error).__name__}, {storage.reason(error)[:300]}") from None
