"""Preprocessor: a compiled pipeline, and every way to run it."""

import copy
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Executor
from dataclasses import replace
from functools import cached_property
from typing import Any

import tensorflow as tf

from tfgraph import storage
from tfgraph.compiler.analyzers import Facts
from tfgraph.compiler.compact import Compact
from tfgraph.compiler.explain import explain
from tfgraph.compiler.plan import Plan
from tfgraph.compiler.planner import beside_training, describe_step, make_plan
from tfgraph.compiler.program import Program
from tfgraph.compiler.step import Step
from tfgraph.dataset import device as devices
from tfgraph.dataset.assembly import Assembly
from tfgraph.dataset.batch_dataset import Transformed
from tfgraph.dataset.delivery import Delivery, Names, Roles
from tfgraph.dataset.options import Options, shard_index_of
from tfgraph.dataset.timing import seconds_by_stage
from tfgraph.errors import SchemaError, quote, suggest
from tfgraph.graph.function import GraphFunction
from tfgraph.graph.traced import no_autograph
from tfgraph.limits import Limits
from tfgraph.monitor.counting import Counter
from tfgraph.monitor.metrics import HistogramMetric
from tfgraph.monitor.monitor import Monitor
from tfgraph.notices import warn
from tfgraph.pipeline import call, fitted_source, inverting, saving
from tfgraph.pipeline.graph_function import graph_function
from tfgraph.pipeline.portable import PortableJob
from tfgraph.pipeline.preview.making import preview
from tfgraph.pipeline.preview.result import Preview
from tfgraph.pipeline.showing import preprocessor_html
from tfgraph.schema import Schema
from tfgraph.serving.export import export
from tfgraph.sources.dataset_source import DatasetSource
from tfgraph.sources.source import Source
from tfgraph.tensors import AnySpec, AnyTensor, Nest
from tfgraph.writing.job import Job
from tfgraph.writing.output import Written
from tfgraph.writing.write import write

_PREFETCH = 4


class Preprocessor:
    """A compiled pipeline. `Pipeline.compile` or `Pipeline.fit` makes one.

    Args:
        steps: The pipeline's.
        schema: What each record holds.
        limits: Bounds on the sizes of images and padded batches.
        training: `False` leaves out what only training needs.
    """

    def __init__(
        self, steps: tuple[Step, ...], schema: Schema, limits: Limits, training: bool = True
    ) -> None:
        self._steps, self._schema, self._limits, self._training = steps, schema, limits, training
        self._plans: dict[bool, Plan] = {}
        # By the name of their compact batches.
        self._deliveries: dict[str, Delivery] = {}
        self._whole = self._delivery(Roles.of(self._plan(training)), training)

    def __reduce__(self) -> tuple[object, ...]:
        """Traced functions cannot be copied, so a copy compiles the steps again."""
        uses = [(each.roles, each.training) for each in self._deliveries.values()]
        return type(self), (self._steps, self._schema, self._limits, self._training), uses

    def __setstate__(self, uses: list[tuple[Roles, bool]]) -> None:
        for roles, training in uses:
            self._delivery(roles, training)

    def __deepcopy__(self, _: object) -> "Preprocessor":
        """A Map's function keeps the layers and tables that it closes over, so its `track` must keep them too."""
        return copy.copy(self)

    def _plan(self, training: bool) -> Plan:
        training = (training and self._training) or all(step.for_evaluation() is step for step in self._steps)
        if training not in self._plans:
            plan = make_plan(self._steps, self._schema, self._limits, training)
            self._plans[training] = beside_training(plan, self._plans[True]) if self._plans else plan
        return self._plans[training]

    def _delivery(
        self, roles: Roles, training: bool, monitored: bool = False, in_order: bool = False
    ) -> Delivery:
        plan = self._plan(training)
        plan = plan if roles.names <= plan.outputs.keys() else plan.with_row_mask()
        program = Program(roles.checking_presence(plan), roles.names, monitored=monitored, in_order=in_order)
        delivery = Delivery(program, roles, training and self._training)
        self._deliveries.setdefault(delivery.name, delivery)
        return delivery

    def _for_source(self, source: Source, training: bool) -> "Preprocessor":
        """Itself, or one whose steps give no record of the fitted source what they learnt from that record."""
        if not (needing := fitted_source.needing_it(self._steps)):
            return self
        if fitted_source.is_fitted_source(self._steps, self._limits, source):
            steps = tuple(each.on_fitted_source() for each in self._steps)
            other = Preprocessor(steps, self._schema, self._limits, self._training)
            other._deliveries = self._deliveries
            if source.repeats and training and other._whole.program.reads_ids:
                raise SchemaError(
                    f"{describe_step(self._plan(True).steps, needing[0])}: beside a random step, it cannot tell the "
                    "records that a weighted mixture repeats from new ones. Mix without weights."
                )
            return other
        if training:
            raise SchemaError(
                f"{describe_step(self._plan(True).steps, needing[0])}: it was fitted on other records, so it cannot "
                "keep a record's own label out of its value. To evaluate, pass training=False. To train, give "
                "the source that it was fitted on, or fit again."
            )
        return self

    @no_autograph
    def __call__(self, x: object) -> dict[str, AnyTensor]:
        """Runs the steps, eagerly or in `Dataset.map`.

        Args:
            x: A vector of serialized records, one such record, or a batch dict.
        """
        return call.run(self._whole.program, x)

    @no_autograph
    def host(self, x: object) -> dict[str, Compact]:
        """Parses, checks, filters and cuts. The result is only for `device`.

        Args:
            x: A vector of serialized records, or a batch dict.
        """
        measured = call.host_half(self._whole.program, x)
        return self._whole.compact(measured.batch, measured.seeds, slack=True)

    @no_autograph
    def device(self, compact: Mapping[str, Compact]) -> Nest:
        """Pads and masks, with ops that have GPU kernels.

        Args:
            compact: What `host` or `dataset(device="defer")` of this preprocessor gave.
        """
        name = next(iter(compact), None) if isinstance(compact, Mapping) else None
        if name is None or name not in self._deliveries:
            raise SchemaError(
                'prep.device takes what prep.host or prep.dataset(device="defer") of the same prep gave.'
            )
        return self._deliveries[name].on_device(compact)

    def on(self, device: str | None) -> Callable[[tf.data.Dataset], tf.data.Dataset]:
        """For `Dataset.apply` on batches: the host half, a copy, the device half, a prefetch.

        Args:
            device: `"auto"`, or a name such as `"GPU:0"`.
        """

        def exact(x: object) -> dict[str, Compact]:
            return self._whole.compact(*call.host_half(self._whole.program, x)[:2])

        def transform(batches: tf.data.Dataset) -> tf.data.Dataset:
            on_host = batches.map(self, num_parallel_calls=tf.data.AUTOTUNE).prefetch(_PREFETCH)
            if gpu := devices.choose_gpu(device, self._whole):
                compact = batches.map(no_autograph(exact), num_parallel_calls=tf.data.AUTOTUNE)
                return devices.GpuDataset(
                    Transformed(on_host),
                    Transformed(compact.prefetch(_PREFETCH)),
                    devices.Copier(gpu, self._whole.on_device),
                )
            return on_host

        return transform

    def for_evaluation(self) -> "Preprocessor":
        """The steps as evaluation and exports run them: central crops, no flips or `training_only` steps."""
        if not self._training:
            return self
        # The same steps need no second compile, and each of the two then finishes the other's compact batches.
        other, is_same = object.__new__(type(self)), self._plan(training=False) is self._plan(training=True)
        vars(other).update(vars(self), _training=False, _deliveries=self._deliveries if is_same else {})
        vars(other).pop("graph_function", None)
        other._whole = other._delivery(Roles.of(self._plan(training=False)), training=False)
        return other

    def monitored(self, monitor: Monitor) -> Callable[[object], dict[str, AnyTensor]]:
        """A function like the preprocessor itself, which also counts.

        Args:
            monitor: Gets the histograms, and the shares of padding and truncation.
        """
        program = Program(self._plan(training=True), monitored=True)
        counter = Counter(monitor, program.metrics)
        return no_autograph(lambda x: call.run(program, x, counter))

    def dataset(
        self,
        source: Source | tf.data.Dataset,
        *,
        batch_size: int | None = None,
        tokens_per_batch: int | None = None,
        shuffle: int | bool = 0,
        seed: int | None = None,
        epochs: int | None = 1,
        repeatable: bool = False,
        drop_remainder: bool = False,
        remainder: str | None = None,
        rows_multiple_of: int = 1,
        training: bool = True,
        features: Names = None,
        inputs: Names = None,
        label: Names = None,
        weight: Names = None,
        device: str | None = None,
        monitor: Monitor | None = None,
        cache: storage.PathLike | bool | None = None,
        start_batch: int = 0,
        num_shards: int = 1,
        shard_index: int | None = None,
        shard_by: str = "record",
        service: str | None = None,
        storage_options: storage.StorageOptions = None,
    ) -> tf.data.Dataset:
        """The tuned pipeline. Every record that passes the filters arrives once an epoch.

        Args:
            source: What `read` gave, or a dataset of serialized records.
            batch_size: The rows in a batch.
            tokens_per_batch: Instead: the rows are this budget divided by the padded width.
            shuffle: `True` for a new permutation of all the records in each epoch, which takes local, plain files
                or a cache. Or the number of records in a shuffle buffer.
            seed: With one, the batches depend only on the data, the steps and these arguments.
            epochs: How many one iteration gives; `None` for ever.
            repeatable: Every iteration gives the same stream, instead of the next epochs.
            drop_remainder: The same as `remainder="drop"`.
            remainder: Makes the batch size static. `"drop"` leaves out the records that fill no batch, and
                `"carry"` moves them into the next epoch. `"pad"` fills their batch with empty rows, and adds the
                bool output `row_mask`.
            rows_multiple_of: Rounds down the rows that `tokens_per_batch` gives.
            training: `False` leaves out `training_only` steps and flips, and crops in the middle. Without a
                shuffle, `Buckets` then keeps the records in their order.
            features: The outputs to keep, as a dict. By default, all but the label and the weight.
            inputs: Instead: one output as a bare tensor, as a `Sequential` takes it, or a list as a tuple.
            label: Gives `(features, label)`. A name gives a tensor, and a list of names a dict.
            weight: Gives `(features, label, weight)`, likewise. For several labels, a dict names each one's weight.
            device: Where to pad: `"auto"`, a name such as `"GPU:0"`, or `"defer"` to leave it to `device`.
            monitor: Gets the histograms, and the shares of padding and truncation.
            cache: A folder in which to store the records as the first steps leave them, or `True` for a
                temporary one.
            start_batch: Leaves out this many batches, to resume a run.
            num_shards: Into how many disjoint parts the records are divided.
            shard_index: Which of those to give, from 0. It is required with `num_shards`.
            shard_by: With `"batch"`, the shards cut up the same global batches. So all give as many, and a run resumes
                on any number of shards with the same `batch_size * num_shards`.
            service: The address of a tf.data service that does the reading and parsing.
            storage_options: What fsspec needs for a `cache` such as `s3://...`.
        """
        options = Options(
            batch_size=batch_size,
            tokens_per_batch=tokens_per_batch,
            shuffle=shuffle,
            seed=seed,
            epochs=epochs,
            repeatable=repeatable,
            drop_remainder=drop_remainder,
            remainder=remainder,
            rows_multiple_of=rows_multiple_of,
            device=device,
            monitor=monitor,
            cache=cache,
            start_batch=start_batch,
            num_shards=num_shards,
            shard_index=shard_index_of(num_shards, shard_index),
            shard_by=shard_by,
            service=service,
            storage_options=storage_options,
        )
        return self._dataset(source, options, bool(training), (features, label, weight, inputs))

    @no_autograph
    def _dataset(
        self,
        source: Source | tf.data.Dataset,
        options: Options,
        training: bool = True,
        names: tuple[Names, ...] = (),
        progress: Callable[[int], None] | None = None,
    ) -> tf.data.Dataset:
        if isinstance(source, tf.data.Dataset):
            source = DatasetSource(source, self._schema)
        elif not isinstance(source, Source):
            raise SchemaError(
                f"dataset takes tg.read(files) or a dataset of serialized records, not {source!r}."
            )
        own = self._for_source(source, training=True) if training and self._training else self
        delivery = own._delivery_for(source, options, training, names)
        for step in delivery.program.unseeded_steps if options.seed is not None else ():
            warn(
                f"{describe_step(delivery.program.plan.steps, step)}: it draws random numbers that seed= does not "
                "cover, so no run repeats or resumes them. Draw them in a Map with seeded=True, from stateless ops."
            )
        return Assembly(delivery, source, options, progress).build()

    @no_autograph
    def _seconds_by_stage(self, source: Source, options: Options) -> dict[str, float]:
        return seconds_by_stage(self._delivery_for(source, replace(options, monitor=None)), source, options)

    def _delivery_for(
        self, source: Source, options: Options, training: bool = True, names: tuple[Names, ...] = ()
    ) -> Delivery:
        # A record whose histogram cannot be made is skipped. That must not depend on whether anyone looks.
        has_histograms = any(
            isinstance(each.metric, HistogramMetric) for each in self._plan(training).observations
        )
        monitored = options.monitor is not None or (source.faults.skipping and has_histograms)
        plan = self._plan(training)
        roles = Roles.of(plan.with_row_mask() if options.remainder == "pad" else plan, *names)
        # Predictions must line up with their records.
        in_order = not (options.shuffle or (training and self._training))
        return self._delivery(roles, training, monitored, in_order)

    @property
    def schema(self) -> Schema:
        """The one that it was compiled with. Pass it to `read`, so that other files are read in the same way."""
        return self._schema

    @property
    def output_spec(self) -> dict[str, AnySpec]:
        """The type of each output, by name."""
        return {name: port.spec for name, port in self._whole.program.outputs.items()}

    def _facts(self, key: str, what: str, has: Callable[[Facts], bool]) -> Facts:
        known = {name: each for name, each in self._plan(self._training).facts.items() if has(each)}
        if key not in known:
            raise SchemaError(f"{quote(key)} has no {what}. {suggest(key, known)}")
        return known[key]

    def vocabulary(self, key: str) -> list[str] | list[bytes] | list[int]:
        """A `Vocabulary`'s values, in the order of their ids. Strings are `str`, unless one is not UTF-8.

        Args:
            key: The feature.
        """
        values = self._facts(key, "vocabulary", lambda each: each.vocabulary is not None).vocabulary
        assert values is not None
        return list(inverting.with_text(values).tolist())

    def counts(self, key: str) -> list[int]:
        """How often `fit` met each value of a `Vocabulary`, in the order of `vocabulary(key)`.

        Args:
            key: The feature.
        """
        counts = self._facts(key, "vocabulary", lambda each: each.vocabulary is not None).counts
        if counts is None:
            raise SchemaError(
                f"The vocabulary of {quote(key)} was given or saved without counts. Fit it on the data."
            )
        return list(counts.tolist())

    def invert(self, key: str, values: object, *, by: object = None) -> Any:
        """Undoes `Standardize`, `Rescale`, `Log` and `Vocabulary`. It gives a NumPy array, in which text is `str`.

        Args:
            key: The feature in whose units the result is.
            values: Such as a model's predictions. For a vocabulary, ids, or a score for each id on the last axis.
            by: After `Standardize(by=)`: each row's series, as it is stored.
        """
        return inverting.invert(self._plan(training=False), key, values, by)

    def num_ids(self, key: str) -> int:
        """The size of the embedding that the ids of a `Vocabulary`, `Hash` or `Bucketize` need.

        Args:
            key: The feature.
        """
        return self._facts(key, "ids", lambda each: each.num_ids is not None).num_ids or 0

    def columns(self, key: str) -> list[str]:
        """The name of each position of a `Vector`, such as `age`, `point[0]` or `state=CA`.

        Args:
            key: The vector.
        """
        found = self._facts(key, "columns", lambda each: each.columns is not None).columns
        assert found is not None
        port = self._plan(self._training).outputs.get(key)
        if port and port.value.feature.shape != (found.width,):
            raise SchemaError(
                f"A later step has made {quote(key)} {port.value.feature}, so its positions have no names. Let that "
                "step work on a Copy."
            )
        return list(found.listed())

    def statistics(self, key: str) -> dict[str, Any]:
        """`mean` and `stddev` from `Standardize`, `min` and `max` from `Rescale`, or `edges` from `Bucketize`.

        `Standardize(by=)` adds the lists `series`, `series_mean` and `series_stddev`. A fitted `Clip` adds `low` and
        `high`, and a fitted `Fill` adds `fill`.

        Args:
            key: The feature.
        """
        found = self._facts(key, "statistics", lambda each: bool(each.statistics)).statistics
        return {name: inverting.with_text(each).tolist() for name, each in found.items()}

    def explain(self, *, device: str | None = None) -> str:
        """What is parsed and skipped, and each step with its shapes and the place where it runs.

        Args:
            device: As for `dataset`. It decides where the device half runs on this machine.
        """
        if device == "defer":
            return explain(self._whole.program, "the caller of prep.device")
        placement = devices.placement(device, self._whole)
        text = explain(self._whole.program, placement.gpu or "the CPU")
        return f"{text}\n{placement.warning}" if placement.remark else text

    def preview(self, source: Source, n: int = 3, *, seed: int = 0) -> Preview:
        """What each step does to the first records. It prints as text, and a notebook shows it as HTML.

        Args:
            source: What `read`, `split` or `mix` gave.
            n: How many records.
            seed: For the random steps.
        """
        own = (
            self._for_source(source, training=False)
            if self._training and isinstance(source, Source)
            else self
        )
        return preview(own._steps, own._whole.program, self._training, source, n, seed)

    def _repr_html_(self) -> str:
        return preprocessor_html(self._whole.program)

    @cached_property
    def graph_function(self) -> GraphFunction:
        """Serialized records in, the outputs in key order out."""
        return graph_function(self._whole.program)

    def export(
        self,
        path: storage.PathLike,
        *,
        model: object = None,
        inputs: str | Iterable[str] | None = None,
        invert: Mapping[str, str] | None = None,
        storage_options: storage.StorageOptions = None,
    ) -> None:
        """Writes a SavedModel that loads without tfgraph.

        Args:
            path: The folder. A failure leaves an earlier export there whole.
            model: A Keras model on any back end, a `tf.Module` or a `tf.function` to run on the outputs.
            inputs: The outputs that the model takes, if its own inputs have other names.
            invert: For outputs of the model, the features in whose units they are to come, as `invert` gives them.
            storage_options: What fsspec needs for a path such as `s3://...`.
        """
        export(self._plan(training=False), storage.located(path, storage_options), model, inputs, invert)

    def save(self, path: storage.PathLike, *, storage_options: storage.StorageOptions = None) -> None:
        """Writes the schema, the steps and what they have learnt to one file, which `tg.load` reads.

        Args:
            path: The file. A failure leaves an earlier one there whole, and a file of another kind is refused.
            storage_options: What fsspec needs for a path such as `s3://...`.
        """
        path = storage.located(path, storage_options)
        saved = saving.Saved(self._steps, self._schema, self._limits, self._training)
        saving.save(saved, [self._plan(training=True), self._plan(training=False)], path)

    def write(
        self,
        source: Source,
        out: storage.PathLike,
        *,
        model: object = None,
        inputs: Names = None,
        invert: Mapping[str, str] | None = None,
        keep: str | Iterable[str] = (),
        format: str = "tfrecord",
        batch_size: int = 256,
        overwrite: bool = False,
        executor: Executor | None = None,
        progress: Callable[[int], None] | None = None,
        storage_options: storage.StorageOptions = None,
    ) -> Written:
        """Stores the evaluation outputs of each record that passes the filters, in order.

        Args:
            source: What `read`, `split` or `mix` gave.
            out: The folder to write. Its shards appear only when all are whole.
            model: As for `export`. Its outputs are then stored instead.
            inputs: The outputs that the model takes, if its own inputs have other names.
            invert: As for `export`.
            keep: Stored features to write as well, as they are before any step.
            format: `"tfrecord"` or `"parquet"`.
            batch_size: How many records the steps and the model get at a time.
            overwrite: Replaces the shards of an earlier run.
            executor: A process pool, or Dask's `client.get_executor()`, whose workers then share the work.
            progress: Called with the number of records written since its last call.
            storage_options: What fsspec needs for a folder such as `s3://...`.
        """
        if not isinstance(source, Source):
            raise SchemaError(f"write takes a Source, not a {type(source).__name__}. Pass tg.read(files).")
        own = self._for_source(source, training=False)
        job = Job(own._steps, own._plan(training=False), model, inputs, keep, invert)
        folder = storage.located(out, storage_options)
        return write(job, source, folder, format, batch_size, overwrite, progress, executor, PortableJob(job))
