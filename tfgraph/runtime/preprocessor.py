"""Pipeline, and the Preprocessor that it compiles to."""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any

import tensorflow as tf

from tfgraph import storage
from tfgraph.errors import SchemaError
from tfgraph.graph.defs import python_ops
from tfgraph.graph.function import GraphFunction
from tfgraph.graph.traced import plain, to_graph_function, uses_resources
from tfgraph.limits import Limits
from tfgraph.monitor.monitor import Monitor
from tfgraph.plan import steps as declared
from tfgraph.plan.explain import explain
from tfgraph.plan.nodes import Plan
from tfgraph.plan.planner import make_plan
from tfgraph.plan.program import Program
from tfgraph.plan.rules.code import port_spec
from tfgraph.runtime import device as devices
from tfgraph.runtime import direct, observe
from tfgraph.runtime.dataset import Assembly
from tfgraph.runtime.export import export
from tfgraph.runtime.options import Options
from tfgraph.runtime.view import Names, Split, View
from tfgraph.schema import Feature, Schema, as_schema
from tfgraph.sources.source import Source


class Pipeline:
    """Steps, to be applied in the order written."""

    def __init__(self, *steps: declared.Step) -> None:
        for index, step in enumerate(steps, 1):
            if not isinstance(step, declared.Step):
                hint = (
                    "Unpack a list with *steps"
                    if isinstance(step, list | tuple)
                    else "Put a selection in Select, and a function in Map"
                )
                raise SchemaError(f"Argument {index} of Pipeline is {step!r}, which is not a step. {hint}.")
        self.steps = steps

    def compile(self, schema: Mapping[str, Feature], *, limits: Limits | None = None) -> "Preprocessor":
        """Checks the steps against `schema`."""
        return Preprocessor(self.steps, as_schema(schema), limits or Limits())

    def __repr__(self) -> str:
        return f"Pipeline({', '.join(map(repr, self.steps))})"


class Preprocessor:
    """A compiled pipeline. `Pipeline.compile` makes one."""

    def __init__(self, steps: tuple[declared.Step, ...], schema: Schema, limits: Limits) -> None:
        self._plans = {True: make_plan(steps, schema, limits, training=True)}
        self._views: dict[str, View] = {}
        self._whole = self._view()

    def _plan(self, training: bool) -> Plan:
        plan = self._plans[True]
        if training not in self._plans:
            differs = any(isinstance(step, declared.Map) and step.training_only for step in plan.steps)
            self._plans[training] = (
                make_plan(plan.steps, plan.schema, plan.limits, training) if differs else plan
            )
        return self._plans[training]

    def _view(
        self,
        training: bool = True,
        names: tuple[Names, Names, Names] = (None, None, None),
        monitored: bool = False,
    ) -> View:
        plan = self._plan(training)
        split = Split.of(plan, *names)
        view = View(Program(plan, split.names, monitored=monitored), split, training)
        self._views.setdefault(view.name, view)
        return view

    @plain
    def __call__(self, x: Any) -> dict[str, Any]:
        """`x` is a vector of serialized records, one such record, or a batch dict."""
        return direct.run(self._whole, x)

    @plain
    def host(self, x: Any) -> Any:
        """Parses, checks, filters and cuts. The result is only for `device`."""
        return self._whole.compact(direct.run_host(self._whole.program, direct.as_input(x))[0])

    @plain
    def device(self, compact: Any) -> Any:
        """Pads and masks what `host` or `dataset(device="defer")` gave, with ops that have GPU kernels."""
        name = next(iter(compact), None) if isinstance(compact, Mapping) else None
        if name not in self._views:
            raise SchemaError(
                'prep.device takes what prep.host or prep.dataset(device="defer") of the same prep gave.'
            )
        return self._views[name].on_device(compact)

    def on(self, device: Any) -> Callable[[tf.data.Dataset], tf.data.Dataset]:
        """For `Dataset.apply` on batches: the host half, a copy, the device half on `device`, a prefetch."""

        def transform(batches: tf.data.Dataset) -> tf.data.Dataset:
            compact = batches.map(self.host, num_parallel_calls=tf.data.AUTOTUNE)
            if gpu := devices.choose_gpu(device, self._whole, lambda: compact.element_spec):
                return devices.finish_on_gpu(compact, self._whole, gpu)
            return batches.map(self, num_parallel_calls=tf.data.AUTOTUNE).prefetch(devices.PREFETCH)

        return transform

    def monitored(self, monitor: Monitor) -> Callable[[Any], dict[str, Any]]:
        """Like the preprocessor itself, and feeds `monitor`."""
        view = self._view(monitored=True)
        observe.register(monitor, view.program)
        return plain(lambda x: direct.run(view, x, monitor))

    def dataset(
        self,
        source: Source | tf.data.Dataset,
        *,
        batch_size: int | None = None,
        tokens_per_batch: int | None = None,
        shuffle: int = 0,
        seed: int | None = None,
        epochs: int | None = 1,
        drop_remainder: bool = False,
        training: bool = True,
        features: Names = None,
        label: Names = None,
        weight: Names = None,
        device: Any = None,
        monitor: Monitor | None = None,
        cache: storage.PathLike | None = None,
        start_batch: int = 0,
        num_shards: int = 1,
        shard_index: int = 0,
        service: str | None = None,
    ) -> tf.data.Dataset:
        """The tuned pipeline. Every record that passes the filters arrives once an epoch."""
        options = Options(
            batch_size=batch_size,
            tokens_per_batch=tokens_per_batch,
            shuffle=shuffle,
            seed=seed,
            epochs=epochs,
            drop_remainder=drop_remainder,
            device=device,
            monitor=monitor,
            cache=cache,
            start_batch=start_batch,
            num_shards=num_shards,
            shard_index=shard_index,
            service=service,
        )
        return self._dataset(source, options, bool(training), (features, label, weight))

    @plain
    def _dataset(
        self,
        source: Source | tf.data.Dataset,
        options: Options,
        training: bool = True,
        names: tuple[Names, Names, Names] = (None, None, None),
        progress: Callable[[int], None] | None = None,
    ) -> tf.data.Dataset:
        view = self._view(training, names, monitored=options.monitor is not None)
        return Assembly(view, source, options).build(progress)

    @property
    def output_spec(self) -> dict[str, Any]:
        return {name: port_spec(port) for name, port in self._whole.program.outputs.items()}

    def explain(self) -> str:
        """What is parsed and skipped, and each step with its place and shapes."""
        return explain(self._whole.program)

    @cached_property
    def graph_function(self) -> GraphFunction:
        """Serialized records in, the outputs in key order out."""
        names: list[str] = []

        def preprocess(examples: Any) -> list[Any]:
            tensors = []
            for key, output in sorted(
                direct.run(self._whole, examples, seed=tf.zeros([2], tf.int64)).items()
            ):
                if isinstance(output, tf.RaggedTensor):
                    tensors += [output.flat_values, *output.nested_row_splits]
                    names.extend(
                        [f"{key}_values", *(f"{key}_row_splits_{i}" for i in range(output.ragged_rank))]
                    )
                else:
                    tensors.append(output)
                    names.append(key)
            return tensors

        traced = tf.function(preprocess, autograph=False).get_concrete_function(
            tf.TensorSpec([None], tf.string)
        )
        if uses_resources(traced):
            raise SchemaError(
                "A graph function cannot hold the tables or variables that a Map here uses. Use prep.export."
            )
        if python_ops(traced):
            raise SchemaError(
                "A graph function cannot hold Python, which a ByExampleF, BySampleF or Map here needs. "
                "Use ByKeyValue, ByPredicate and TensorFlow ops."
            )
        return to_graph_function(traced, "preprocess", names)

    def export(
        self, path: storage.PathLike, *, model: Any = None, inputs: str | Iterable[str] | None = None
    ) -> None:
        """Writes a SavedModel that loads without tfgraph. A failure leaves an earlier one at `path` whole."""
        export(self._plan(training=False), path, model, inputs)
