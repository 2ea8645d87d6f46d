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
from pathlib import Path
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from tfgraph import private_tf, storage
from tfgraph.errors import SchemaError, quote
from tfgraph.graph.defs import all_nodes
from tfgraph.serving import keras_pickling, keras_trial
from tfgraph.tensors import Nest

_PICKLE, _SAVED, _REFUSAL = "model.pickle", "saved", "refusal.txt"
# The sizes that are tried for an axis whose size is not known.
_WIDTHS = (8, 64)
_SETTINGS = ("floatx", "epsilon", "image_data_format")
_ENVIRONMENT = {
    "KERAS_BACKEND": "tensorflow",
    "KERAS_NNX_ENABLED": "false",
    # The first process holds the accelerators, and the graph must not need one.
    "CUDA_VISIBLE_DEVICES": "-1",
    "JAX_PLATFORMS": "cpu",
}
_REWRITE = (
    "Write it with Keras's layers and keras.ops alone, and take a batch's sizes from keras.ops.shape. Or leave out "
    "model=, and run the model on the pipeline's outputs yourself."
)


class CannotCall(SchemaError):
    """The model fails on these inputs on its own back end too."""


class _Trial(NamedTuple):
    """What the model gave on its own back end."""

    inputs: Nest
    outputs: list[np.ndarray]
    calls: list[keras_trial.Call]
    tolerance: float


def _refusal(layer: keras.Layer, cause: str) -> str:
    return (
        f"The layer {quote(layer.name)} ({type(layer).__name__}) cannot be carried over to TensorFlow. "
        f"{cause} {_REWRITE}"
    )


def _in_short(error: BaseException) -> str:
    """Keras wraps a layer's error in lines about the call."""
    lines = re.sub(r"\x1b\[\d+m|Exception encountered when calling.*", "", str(error)).strip().splitlines()
    return f"{type(error).__name__}: {''.join(lines[:1])[:300].rstrip('.')}."


def _tried(model: keras.Layer, specs: Nest) -> _Trial | Exception:
    for width in _WIDTHS:
        inputs = tf.nest.map_structure(lambda spec: keras_trial.made_up(spec, width), specs)  # noqa: B023
        try:
            if not model.built:
                keras_trial.run(model, inputs)
            layers = model._flatten_layers()
            with keras_trial.recording(layers) as calls:
                outputs = keras_trial.run(model, inputs)
        except Exception as error:
            failure = error
        else:
            tolerance = keras_trial.tolerance_for(layers, outputs)
            return _Trial(inputs, keras_trial.as_arrays(outputs), calls, tolerance)
    return failure


def carried_over(model: keras.Layer, specs: Nest, sizes: Nest) -> Any:
    """A loaded SavedModel, whose `call` takes the flattened `specs`. `sizes` are those of the made-up inputs."""
    # During `fit`, JAX holds the weights outside the model.
    getattr(model, "jax_state_sync", lambda: None)()
    trial, layers = _tried(model, sizes), model._flatten_layers()
    if isinstance(trial, Exception) and not model.built:
        raise CannotCall(_in_short(trial))
    for layer in [layers[position] for position, _ in getattr(trial, "calls", ())]:
        if isinstance(layer, keras.layers.TorchModuleWrapper | keras.layers.JaxLayer):
            raise SchemaError(_refusal(layer, f"It wraps code for {keras.backend.backend()}."))
    settings = {name: getattr(keras.config, name)() for name in _SETTINGS}
    with tempfile.TemporaryDirectory(prefix="tfgraph-") as name:
        folder = Path(name)
        with open(folder / _PICKLE, "wb") as file:
            try:
                sent = None if isinstance(trial, Exception) else tuple(trial)
                keras_pickling.dump((settings, model, layers, specs, sent), file)
            except (pickle.PicklingError, RecursionError) as error:
                raise SchemaError(_refusal(model, _in_short(error))) from error
        paths = os.pathsep.join(os.path.abspath(each) for each in sys.path)
        done = subprocess.run(
            [sys.executable, "-P", "-m", __name__, name],
            env=os.environ | _ENVIRONMENT | {"PYTHONPATH": paths, "TMPDIR": name},
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
        if (folder / _REFUSAL).exists():
            if isinstance(trial, Exception) and _in_short(trial) in (folder / _REFUSAL).read_text("utf-8"):
                raise CannotCall(_in_short(trial))
            raise SchemaError((folder / _REFUSAL).read_text("utf-8"))
        if done.returncode:
            words = "".join(done.stderr.decode(errors="replace").strip().splitlines()[-1:])[:300]
            raise SchemaError(
                _refusal(model, f"The process for it ended with status {done.returncode}: {words}.")
            )
        return tf.saved_model.load(str(folder / _SAVED))


def _innermost_layer(error: Exception) -> keras.Layer | None:
    owners = [frame.f_locals.get("self") for frame, _ in traceback.walk_tb(error.__traceback__)]
    return next((each for each in reversed(owners) if isinstance(each, keras.Layer)), None)


def _save(
    model: keras.Layer, layers: list[keras.Layer], specs: Nest, trial: _Trial | None, folder: str
) -> None:
    def call(*tensors: tf.Tensor) -> Nest:
        return model(tf.nest.pack_sequence_as(specs, tensors), training=False)

    root = tf.Module()
    root.call = tf.function(call, input_signature=tf.nest.flatten(specs), autograph=False)
    try:
        traced = root.call.get_concrete_function()
        # The back ends draw different numbers from one seed.
        if trial and not any(
            re.search("Random|Truncated|Multinomial", each.op) for each in all_nodes(traced)
        ):
            found = keras_trial.as_arrays(traced(*map(tf.constant, tf.nest.flatten(trial.inputs))))
            if not keras_trial.agree(found, trial.outputs, trial.tolerance):
                with keras_trial.recording(layers) as calls:
                    keras_trial.run(model, trial.inputs)
                position = keras_trial.first_to_differ(calls, trial.calls, trial.tolerance)
                raise SchemaError(_refusal(layers[position or 0], "It computes other values there."))
    except SchemaError:
        raise
    except Exception as error:
        raise SchemaError(_refusal(_innermost_layer(error) or model, _in_short(error))) from error
    root.resources = [
        *traced.variables,
        *(each.lookup_table for each in layers if hasattr(each, "lookup_table")),
    ]
    tf.saved_model.save(root, folder, {}, tf.saved_model.SaveOptions(experimental_custom_gradients=False))
    _forget_gradients(Path(folder, storage.MODEL_FILE))


def _forget_gradients(file: Path) -> None:
    """Each loader would warn of a custom gradient that was not saved, such as that of `silu`."""
    saved = private_tf.SavedModel.FromString(file.read_bytes())
    for function in saved.meta_graphs[0].graph_def.library.function:
        for node in function.node_def:
            node.attr.pop("_gradient_op_type", None)
    file.write_bytes(saved.SerializeToString())


def _main(folder: Path) -> None:
    # The frames that it hides say which layer failed.
    keras.config.disable_traceback_filtering()
    with open(folder / _PICKLE, "rb") as file:
        settings, model, layers, specs, trial = pickle.load(file)
    for name, value in settings.items():
        getattr(keras.config, f"set_{name}")(value)
    try:
        _save(model, layers, specs, trial and _Trial(*trial), str(folder / _SAVED))
    except SchemaError as error:
        (folder / _REFUSAL).write_text(str(error), "utf-8")


if __name__ == "__main__":
    _main(Path(sys.argv[1]))
