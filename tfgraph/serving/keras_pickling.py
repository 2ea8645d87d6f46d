"""Pickles a Keras model so that a process on another back end gets the same layers, with the same state.

A `.keras` file would need a `get_config` from each layer, and an import of each class and function of the user's.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, BinaryIO, NoReturn

import cloudpickle
import keras
import tensorflow as tf

# What a layer holds for training, for its back end, and for building further models on it.
_NOT_FOR_INFERENCE = frozenset(
    {"build", "_tracker", "_losses", "_loss_ids", "_losses_override", "_inbound_nodes", "_outbound_nodes"}
    | {
        "loss",
        "_compile_loss",
        "_compile_metrics",
        "_compile_config",
        "_compiled_trainable_state",
        "_metrics",
    }
    | {"train_function", "test_function", "predict_function", "_jax_state", "_eval_epoch_iterator"}
)
# PyTorch keeps some attributes of a layer in these.
_TORCH_STORES = ("_modules", "_parameters", "_buffers")
# They are imported wherever they lie, as after an editable install.
_LIBRARIES = frozenset({"tfgraph", "keras", "tensorflow", "jax", "torch", "numpy", "cloudpickle"})


class _LeftBehind:
    """Stands for what cannot be copied. Most of that is only for training, so it fails only when it is used."""

    def __init__(self, kind: str) -> None:
        self._kind = kind

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise AttributeError(f"It uses a {self._kind}, which cannot be copied to another process.")

    __getattr__ = __call__ = __getitem__ = __iter__ = __bool__ = _refuse


def _variable(value: object, options: dict[str, Any]) -> keras.Variable:
    return keras.Variable(value, **options)


def _blank(kind: type, functional: type | None) -> object:
    """With the attributes that this back end gives a layer, and without running the class's own `__init__`."""
    if functional and not issubclass(kind, functional):
        # Keras adds this base to a subclass when that is first made from inputs and outputs.
        kind = type(kind.__name__, (kind, functional), {})
    made: object = object.__new__(kind)
    if issubclass(kind, keras.Layer):
        vars(made).update(vars(keras.Model() if issubclass(kind, keras.Model) else keras.Layer()))
        del vars(made)["build"]
    return made


def _fill(made: object, state: dict[str, object]) -> None:
    vars(made).update(state)


def _state_of(part: object) -> dict[str, object]:
    state = {name: each for name, each in vars(part).items() if name not in _NOT_FOR_INFERENCE}
    if keras.backend.backend() == "torch":
        for store in _TORCH_STORES:
            state |= state.pop(store, {})
    return state


def _lineage(value: object) -> dict[str, type]:
    """Its classes from libraries, by names such as `keras.Functional`, since not all of them are public."""
    return {f"{str(each.__module__).partition('.')[0]}.{each.__name__}": each for each in type(value).__mro__}


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type | FunctionType | ModuleType) or type(value) in self.dispatch_table:
            return super().reducer_override(value)
        try:
            return self._reduced(value)
        except Exception:
            return _LeftBehind, (type(value).__name__,)

    def _reduced(self, value: Any) -> Any:
        lineage = _lineage(value)
        if isinstance(value, keras.Variable):
            options = {"dtype": value.dtype, "trainable": value.trainable, "name": value.name}
            return _variable, (keras.ops.convert_to_numpy(value), options | {"autocast": value._autocast})
        if keras.ops.is_tensor(value):
            return keras.ops.convert_to_tensor, (keras.ops.convert_to_numpy(value),)
        if isinstance(value, keras.random.SeedGenerator):
            return type(value).from_config, (value.get_config(),)
        if "keras.DynamicBackend" in lineage:
            return type(value), ()
        if "jax.custom_vjp" in lineage:
            # What `keras.ops.custom_gradient` makes. Inference needs only the function in it.
            return partial, (value.fun,)
        if "keras.TrackedList" in lineage:
            return list, (), None, iter(value)
        if lineage.keys() & {"keras.TrackedDict", "keras.TrackedOrderedDict"}:
            return dict, (), None, None, iter(value.items())
        if "keras.TrackedSet" in lineage:
            return set, (list(value),)
        if isinstance(value, keras.Layer) and hasattr(value, "save_assets"):
            # It holds a lookup table, which Keras's own pickle makes anew.
            return NotImplemented
        if isinstance(value, keras.Operation | keras.Metric | keras.Loss):
            return _blank, (type(value), lineage.get("keras.Functional")), _state_of(value), None, None, _fill
        if isinstance(value, keras.Optimizer | keras.callbacks.Callback | tf.data.Dataset) or any(
            name == "torch.Module" or name.startswith("tfgraph.") for name in lineage
        ):
            return _LeftBehind, (type(value).__name__,)
        return value.__reduce_ex__(self.proto)


def _is_the_user_s(name: str, module: object) -> bool:
    if type(module) is not ModuleType or module.__name__ != name:
        return False
    file, package = Path(vars(module).get("__file__") or ""), name.partition(".")[0]
    is_installed = package in _LIBRARIES or package in sys.stdlib_module_names
    return (
        file.suffix == ".py" and not is_installed and not {"site-packages", "dist-packages"} & {*file.parts}
    )


@contextmanager
def _user_s_code_by_value() -> Iterator[None]:
    """Importing a module of the user's might train the model again."""
    known = cloudpickle.list_registry_pickle_by_value()
    modules = [
        module
        for name, module in list(sys.modules.items())
        if name not in known and _is_the_user_s(name, module)
    ]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


def dump(value: object, file: BinaryIO) -> None:
    with _user_s_code_by_value():
        _Pickler(file).dump(value)
