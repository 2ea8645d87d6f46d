"""Declare preprocessing once; run it in tf.data, on the GPU, in TensorBoard and in serving."""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# Names load on first use, so that the command can show its help without importing TensorFlow.
_EXPORTS = {
    "errors": "DataError Error SchemaError",
    "graph.function": "FunctionBuilder GraphFunction",
    "limits": "Limits",
    "monitor.histogram": "HistogramBuilder",
    "monitor.monitor": "Monitor",
    "plan.padding": "Buckets DefaultPadding FixedLength MultipleOf PaddingLongest PaddingStrategy",
    "plan.selections": "ByExampleF ByKey ByKeyValue ByPredicate ByPrefix ByRegex BySampleF BySubstring BySuffix",
    "plan.slices": "SliceHint",
    "plan.steps": "Call Cast Decode Filter Histogram Map Pack Pad Rename Reshape Select Slice Truncate",
    "profiling.drift": "compare",
    "profiling.scan": "profile",
    "profiling.stats": "Profile",
    "runtime.preprocessor": "Pipeline Preprocessor",
    "schema": "Feature Schema",
    "sources.convert": "convert",
    "sources.source": "Source read",
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names.split()}

__all__ = sorted(_MODULES)

if TYPE_CHECKING:
    from tfgraph.errors import DataError as DataError
    from tfgraph.errors import Error as Error
    from tfgraph.errors import SchemaError as SchemaError
    from tfgraph.graph.function import FunctionBuilder as FunctionBuilder
    from tfgraph.graph.function import GraphFunction as GraphFunction
    from tfgraph.limits import Limits as Limits
    from tfgraph.monitor.histogram import HistogramBuilder as HistogramBuilder
    from tfgraph.monitor.monitor import Monitor as Monitor
    from tfgraph.plan.padding import Buckets as Buckets
    from tfgraph.plan.padding import DefaultPadding as DefaultPadding
    from tfgraph.plan.padding import FixedLength as FixedLength
    from tfgraph.plan.padding import MultipleOf as MultipleOf
    from tfgraph.plan.padding import PaddingLongest as PaddingLongest
    from tfgraph.plan.padding import PaddingStrategy as PaddingStrategy
    from tfgraph.plan.selections import ByExampleF as ByExampleF
    from tfgraph.plan.selections import ByKey as ByKey
    from tfgraph.plan.selections import ByKeyValue as ByKeyValue
    from tfgraph.plan.selections import ByPredicate as ByPredicate
    from tfgraph.plan.selections import ByPrefix as ByPrefix
    from tfgraph.plan.selections import ByRegex as ByRegex
    from tfgraph.plan.selections import BySampleF as BySampleF
    from tfgraph.plan.selections import BySubstring as BySubstring
    from tfgraph.plan.selections import BySuffix as BySuffix
    from tfgraph.plan.slices import SliceHint as SliceHint
    from tfgraph.plan.steps import Call as Call
    from tfgraph.plan.steps import Cast as Cast
    from tfgraph.plan.steps import Decode as Decode
    from tfgraph.plan.steps import Filter as Filter
    from tfgraph.plan.steps import Histogram as Histogram
    from tfgraph.plan.steps import Map as Map
    from tfgraph.plan.steps import Pack as Pack
    from tfgraph.plan.steps import Pad as Pad
    from tfgraph.plan.steps import Rename as Rename
    from tfgraph.plan.steps import Reshape as Reshape
    from tfgraph.plan.steps import Select as Select
    from tfgraph.plan.steps import Slice as Slice
    from tfgraph.plan.steps import Truncate as Truncate
    from tfgraph.profiling.drift import compare as compare
    from tfgraph.profiling.scan import profile as profile
    from tfgraph.profiling.stats import Profile as Profile
    from tfgraph.runtime.preprocessor import Pipeline as Pipeline
    from tfgraph.runtime.preprocessor import Preprocessor as Preprocessor
    from tfgraph.schema import Feature as Feature
    from tfgraph.schema import Schema as Schema
    from tfgraph.sources.convert import convert as convert
    from tfgraph.sources.source import Source as Source
    from tfgraph.sources.source import read as read
else:

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module 'tfgraph' has no attribute {name!r}")
        globals()[name] = getattr(importlib.import_module(f"tfgraph.{_MODULES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return __all__
