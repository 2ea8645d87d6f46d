"""Declare preprocessing once; run it in tf.data, on the GPU, in TensorBoard and in serving."""

import importlib
import pkgutil
from typing import TYPE_CHECKING

__version__ = "0.3.0"

if TYPE_CHECKING:
    from tfgraph.api import *  # noqa: F403
else:
    _SUBMODULES = {module.name for module in pkgutil.iter_modules(__path__)}  # noqa: F405

    def __getattr__(name: str) -> object:
        """Names load on first use, so that the command can show its help without importing TensorFlow."""
        if name not in _SUBMODULES and (name == "__all__" or not name.startswith("_")):
            if problem := importlib.import_module("tfgraph.releases").tensorflow_problem():
                raise ImportError(problem, name="tensorflow") from None
            api = vars(importlib.import_module("tfgraph.api"))
            public = {key: value for key, value in api.items() if not key.startswith("_")}
            globals().update(public, __all__=sorted(public))
        if name not in globals():
            raise AttributeError(f"module 'tfgraph' has no attribute {name!r}")
        return globals()[name]

    def __dir__() -> list[str]:
        return __getattr__("__all__")
