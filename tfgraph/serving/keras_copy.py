"""Gives a TensorFlow function for a Keras model on JAX or PyTorch.

A process has one back end. So the model is pickled, and another process runs this module to trace and check it.
"""

import os
import pickle
import re
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from tfgraph import private_tf, storage
from tfgraph.errors import SchemaError, quote
from tfgraph.graph.defs import all_nodes
from tfgraph.serving import keras_pickling
from tfgraph.serving.keras_trial import Trial, layers_of, recording, tried
from tfgraph.tensors import Nest

_PICKLE, _SAVED, _REFUSAL = "model.pickle", "saved", "refusal.txt"
_SETTINGS = ("floatx", "epsilon", "image_data_format")
_ENVIRONMENT = {
    "KERAS_BACKEND": "tensorflow",
    "KERAS_NNX_ENABLED": "false",
    # The first process holds the accelerators, and the graph must not need one.
    "CUDA_VISIBLE_DEVICES": "-1",
    "JAX_PLATFORMS": "cpu",
}


class CannotCall(SchemaError):
    """The model fails on these inputs on its own back end too."""


def _refusal(layer: keras.Layer, cause: str, specs: Nest = ()) -> SchemaError:
    if any(None in each.shape[1:].as_list() for each in tf.nest.flatten(specs)):
        cause += " If it needs fixed sizes, Pad to a FixedLength."
    return SchemaError(
        f"The layer {quote(layer.name)} ({type(layer).__name__}) cannot be carried over to TensorFlow. {cause} "
        "Write it with Keras's layers and keras.ops alone, and take a batch's sizes from keras.ops.shape. Or leave "
        "out model=, and run the model on the pipeline's outputs yourself."
    )


def _in_short(error: BaseException) -> str:
    """Keras wraps a layer's error in lines about the call, and a KeyError's text is a `repr` of those."""
    text = str(error.args[0] if isinstance(error, KeyError) and error.args else error)
    lines = re.sub(r"\x1b\[\d+m|Exception encountered when calling.*", "", text).strip().splitlines()
    return f"{type(error).__name__}: {''.join(lines[:1])[:250].rstrip('.')}."


def carried_over(model: keras.Layer, specs: Nest, trial_specs: Nest) -> Any:
    """A loaded SavedModel, whose `call` takes the flattened `specs`."""
    # During `fit`, JAX holds the weights outside the model.
    getattr(model, "jax_state_sync", lambda: None)()
    trial = tried(model, trial_specs)
    if isinstance(trial, Trial):
        for layer, _ in trial.calls:
            if isinstance(layer, keras.layers.TorchModuleWrapper | keras.layers.JaxLayer):
                raise _refusal(layer, f"It wraps code for {keras.backend.backend()}.")
        return _copy(model, specs, trial)
    if not model.built:
        raise CannotCall(_in_short(trial))
    # Perhaps only the made-up inputs do not suit it.
    try:
        return _copy(model, specs, None)
    except SchemaError as error:
        if f" {type(trial).__name__}: " in str(error):
            raise CannotCall(_in_short(trial)) from trial
        raise


def _copy(model: keras.Layer, specs: Nest, trial: Trial | None) -> Any:
    settings = {name: getattr(keras.config, name)() for name in _SETTINGS}
    paths = os.pathsep.join(os.path.abspath(each) for each in sys.path)
    with tempfile.TemporaryDirectory(prefix="tfgraph-") as name:
        folder = Path(name)
        try:
            with open(folder / _PICKLE, "wb") as file:
                keras_pickling.dump((settings, model, specs, trial and vars(trial)), file)
        except pickle.PicklingError as error:
            raise _refusal(model, _in_short(error)) from error
        done = subprocess.run(
            [sys.executable, "-P", "-m", __name__, name],
            env=os.environ | _ENVIRONMENT | {"PYTHONPATH": paths, "TMPDIR": name},
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
        if (folder / _REFUSAL).exists():
            raise SchemaError((folder / _REFUSAL).read_text("utf-8"))
        if done.returncode:
            words = "".join(done.stderr.decode(errors="replace").strip().splitlines()[-1:])[:250]
            raise _refusal(model, f"The process for it ended with the status {done.returncode}: {words}.")
        return tf.saved_model.load(str(folder / _SAVED))


def _innermost_layer(error: Exception) -> keras.Layer | None:
    owners = [frame.f_locals.get("self") for frame, _ in traceback.walk_tb(error.__traceback__)]
    return next((each for each in reversed(owners) if isinstance(each, keras.Layer)), None)


def _layer_that_differs(
    model: keras.Layer, call: Callable[..., Nest], specs: Nest, trial: Trial
) -> keras.Layer:
    """In a graph, since a layer may be right in eager mode and wrong where a size is unknown."""
    called: list[keras.Layer] = []

    def of_each_layer(*tensors: tf.Tensor) -> list[list[tf.Tensor]]:
        with recording(model) as calls:
            call(*tensors)
        called[:], graph = [layer for layer, _ in calls], tf.compat.v1.get_default_graph()
        return [[each for each in outputs if getattr(each, "graph", None) is graph] for _, outputs in calls]

    found = tf.function(of_each_layer, tf.nest.flatten(specs), autograph=False)(*trial.inputs)
    return trial.first_to_differ(list(zip(called, found, strict=True))) or model


def _traced(model: keras.Layer, specs: Nest, trial: Trial | None) -> tf.Module:
    def call(*tensors: tf.Tensor) -> Nest:
        return model(tf.nest.pack_sequence_as(specs, tensors), training=False)

    root = tf.Module()
    root.call = tf.function(call, tf.nest.flatten(specs), autograph=False)
    try:
        graph = root.call.get_concrete_function()
        # The back ends draw different numbers from one seed.
        draws = any(re.search("Random|Truncated|Multinomial", each.op) for each in all_nodes(graph))
        if trial and not draws and not trial.agrees_with(root.call(*trial.inputs)):
            raise _refusal(
                _layer_that_differs(model, call, specs, trial), "It computes other values there.", specs
            )
    except SchemaError:
        raise
    except Exception as error:
        raise _refusal(_innermost_layer(error) or model, _in_short(error), specs) from error
    tables = [each.lookup_table for each in layers_of(model) if hasattr(each, "lookup_table")]
    root.resources = [*graph.variables, *tables]
    return root


def _save(root: tf.Module, folder: Path) -> None:
    tf.saved_model.save(
        root, str(folder), {}, tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    )
    # Each loader would warn of a custom gradient that was not saved, such as that of `silu`.
    saved = private_tf.SavedModel.FromString((folder / storage.MODEL_FILE).read_bytes())
    for function in saved.meta_graphs[0].graph_def.library.function:
        for node in function.node_def:
            node.attr.pop("_gradient_op_type", None)
    (folder / storage.MODEL_FILE).write_bytes(saved.SerializeToString())


def _main(folder: Path) -> None:
    # The frames that it hides say which layer failed.
    keras.config.disable_traceback_filtering()
    with open(folder / _PICKLE, "rb") as file:
        settings, model, specs, trial = pickle.load(file)
    for name, value in settings.items():
        getattr(keras.config, f"set_{name}")(value)
    try:
        _save(_traced(model, specs, trial and Trial(**trial)), folder / _SAVED)
    except SchemaError as error:
        (folder / _REFUSAL).write_text(str(error), "utf-8")


if __name__ == "__main__":
    _main(Path(sys.argv[1]))
