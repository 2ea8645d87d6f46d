"""The part of a plan that some outputs need, found by one backward pass and cut into stages."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

import tensorflow as tf

from tfgraph.columns.batch import Batch
from tfgraph.columns.column import Column, even_splits, size_of
from tfgraph.columns.deferred import AnyColumn
from tfgraph.columns.densify import Kernels
from tfgraph.compiler import fusing
from tfgraph.compiler.moving import with_moves
from tfgraph.compiler.opening import FOLDER
from tfgraph.compiler.plan import Node, Observation, Phase, Plan
from tfgraph.compiler.stages import Stage, last_row_change, tally
from tfgraph.compiler.tasks import Task
from tfgraph.compiler.values import REAL_ROWS, Port, Value, column_spec
from tfgraph.errors import SchemaError, quote_all
from tfgraph.monitor.metrics import Metric, Tallies
from tfgraph.schema import Feature, Filled, Whole, keys_under
from tfgraph.seeds import Seeds
from tfgraph.tensors import AnyTensor, ConcreteFunction

_Result = TypeVar("_Result")


def needed_tasks(nodes: Sequence[Node], live: set[Value], serving: bool) -> list[Task]:
    """Walks backward from the `live` values, and adds to them all that they depend on."""
    tasks = []
    for node in reversed(nodes):
        outputs = {position: value for position, value in enumerate(node.outputs) if value in live}
        if not (outputs or node.has_effect or node.guards in live):
            continue
        read: Iterable[int] = range(len(node.inputs))
        # A request has no labels, so in serving they cannot share in choosing a width.
        if node.reads is not None and (serving or not node.joint):
            read = sorted(node.always_reads.union(*(node.reads[position] for position in outputs)))
        inputs = {position: node.inputs[position] for position in read}
        live.update(inputs.values())
        tasks.append(Task(node, inputs, outputs, decoders=node.decoders))
    return tasks[::-1]


def ancestors(nodes: Sequence[Node], values: Iterable[Value]) -> set[Value]:
    """The values, and all that they are computed from."""
    live = set(values)
    needed_tasks([replace(node, has_effect=False, guards=None) for node in nodes], live, serving=True)
    return live


def _at(phase: Phase, tasks: Iterable[Task]) -> tuple[Task, ...]:
    return tuple(task for task in tasks if task.phase is phase)


def _unless_moved(tasks: Sequence[Task], device: Stage, kept: Iterable[Value]) -> list[Task]:
    """A task that has moved to the device runs on the host as well, if a monitor needs its result there."""
    moved, live, found = {task.node for task in device.tasks}, set(kept), []
    for task in reversed(tasks):
        if task.node not in moved or live.intersection(task.outputs.values()):
            live.update(task.inputs.values())
            found.append(task)
    return found[::-1]


def _fills(
    parsed: Mapping[str, Value], tasks: Sequence[Task], results: Sequence[Value]
) -> dict[str, Feature]:
    """The lists that go nowhere but into a Fill. Among floats, NaN does for a null."""
    fills: dict[Value, set[object]] = {value: {None} for value in results}
    for task in tasks:
        for value in task.inputs.values():
            fills.setdefault(value, set()).add(task.op.fills_with)
    return {
        key: Filled.of(value.feature, *own)
        for key, value in parsed.items()
        if value.feature.shape and not value.feature.dtype.is_floating
        if len(own := fills.get(value, {None})) == 1 and None not in own
    }


def _observed(observations: Iterable[Observation]) -> list[Value]:
    return [value for each in observations for value in each.values]


class Program:
    """Three stages, in this order. Whoever runs them forms the batches between the first two.

    `records` works on any number of records, and may drop or add some. `measure` computes and checks the widths of a
    batch, after which nothing can fail. `device` pads it. With `in_order`, buckets pick each batch's width, and
    group no records.
    """

    def __init__(
        self,
        plan: Plan,
        outputs: Iterable[str] | None = None,
        *,
        monitored: bool = False,
        serving: bool = False,
        in_order: bool = False,
    ) -> None:
        self.plan, self._options = plan, {"monitored": monitored, "serving": serving, "in_order": in_order}
        self.outputs: dict[str, Port] = {
            name: plan.outputs[name] for name in (plan.outputs if outputs is None else sorted(outputs))
        }
        results = [port.value for port in self.outputs.values()]
        live = set(results)
        tasks = delivering = needed_tasks(plan.nodes, live, serving)
        self._observations: list[Observation] = []
        if monitored:
            self._observations = self._choose_observations(live, serving)
            live.update(_observed(self._observations))
            tasks = needed_tasks(plan.nodes, live, serving)
        self.parsed = {
            key: value for key, value in {**plan.parsed, FOLDER.key: FOLDER}.items() if value in live
        }
        self._fills = _fills(self.parsed, tasks, results)
        # What only a monitor needs must not change how records are batched.
        buckets = next((task for task in delivering if task.op.bucketing), None)
        self.bucketing = None if in_order else buckets
        self.bucket_edges = buckets.op.bucketing.edges if buckets and buckets.op.bucketing else ()
        self.packing = next((task for task in tasks if task.op.packing), None)
        self._check_packing(results, tasks)
        # One for each padded feature whose widths the host settles. Its shape has those that are known.
        self.delivered_widths = [
            value
            for task in _at(Phase.BATCH, delivering)
            for value in task.outputs.values()
            if value.per_batch
        ]

        early = self._counted_early(tasks)
        # These travel with their rows, and are counted with the batch that they end up in.
        self.batch_observations = [each for each in self._observations if each not in early.values()]
        # A monitor must not change what crosses to the device, so it has no say in the moves.
        placed = delivering if self.packing else with_moves(delivering)
        self.device = self._stage(_at(Phase.DEVICE, placed), results)
        watched = _observed(self.batch_observations)
        late = _at(Phase.DEVICE, needed_tasks(plan.nodes, set(watched), serving)) if watched else ()
        self._watch = self._stage(late if any(value.late for value in watched) else (), watched)
        self.measure = self._stage(_at(Phase.BATCH, tasks), (*self.device.needs, *self._watch.needs))
        of_records = [value for value in self.measure.needs if value is not REAL_ROWS]
        kept = [*of_records, *_observed(early.values())]
        on_host = _unless_moved(_at(Phase.RECORDS, tasks), self.device, kept)
        self.records = self._stage(fusing.marked(on_host, kept), of_records, early)
        self._check_joining()

    def _stage(
        self,
        tasks: tuple[Task, ...],
        results: Iterable[Value],
        counts: Mapping[Node, Observation] | None = None,
    ) -> Stage:
        return Stage(tasks, tuple(dict.fromkeys(results)), self.plan.limits, counts or {})

    def _choose_observations(self, live: set[Value], serving: bool) -> list[Observation]:
        live = live.union(_observed(each for each in self.plan.observations if each.subject is None))
        needed_tasks(self.plan.nodes, live, serving)
        # Of two reports on one key, the later covers the earlier.
        by_tag = {
            each.metric.tag: each
            for each in self.plan.observations
            if each.subject is None or each.subject in live
        }
        return list(by_tag.values())

    def _counted_early(self, tasks: Sequence[Task]) -> dict[Node, Observation]:
        """Those that must see the records that a filter drops, and those that added rows would count again."""
        last = last_row_change(tasks)
        last_added = last_row_change([task for task in tasks if task.traits.rows == "more"])
        makers = {value: task.node for task in tasks for value in task.outputs.values()}
        return {
            makers[each.values[-1]]: each
            for each in self._observations
            if each.step <= (last if each.subject is None else last_added)
        }

    def _check_packing(self, results: Iterable[Value], tasks: Sequence[Task]) -> None:
        if self.packing is None:
            return
        others = [
            task
            for task in tasks
            if task.node.phase is not Phase.RECORDS and task.node.step != self.packing.node.step
        ]
        used = set(results).union(*(task.inputs.values() for task in others))
        if loose := sorted({value.key for value in used if not value.late}):
            raise SchemaError(
                f"Pack puts several records in one row, which leaves no place for {quote_all(loose)}. "
                "Add to Pack's keys, or leave out with a Select before the Pack."
            )

    def _check_joining(self) -> None:
        for index, task in enumerate(self.records.tasks):
            later = self.records.from_task(index + 1).needs if task.op.joining else ()
            if loose := sorted({value.key for value in later if value not in task.outputs.values()}):
                raise SchemaError(
                    f"Step {task.node.step + 1} joins records end to end, which leaves no place for "
                    f"{quote_all(loose)}. Add to its keys, or leave out with a Select before it."
                )

    def without_python(self, where: str) -> "Program":
        """With each built-in op in its form for the graph. `where` starts a refusal, as in "An export cannot hold"."""
        others = {}
        for task in self.records.tasks + self.device.tasks:
            if fix := task.op.python_fix:
                step = task.node.step
                raise SchemaError(
                    f"{where} Python, which step {step + 1}, {self.plan.steps[step]}, needs. {fix}"
                )
            if (op := task.op.without_python) is not task.op:
                others[task.node] = replace(task.node, op=op)
        if not others:
            return self
        nodes = tuple(others.get(node, node) for node in self.plan.nodes)
        return Program(replace(self.plan, nodes=nodes), self.outputs, **self._options)

    @property
    def features(self) -> dict[str, Feature]:
        """What a source must give."""
        return {key: value.feature for key, value in self.parsed.items()} | self._fills

    @property
    def skipped(self) -> list[str]:
        """The keys of the schema that it does not read."""
        wholes = [key for key, value in self.parsed.items() if isinstance(value.feature, Whole)]
        read = set(self.parsed).union(*(keys_under(each, self.plan.schema) for each in wholes))
        return [key for key in self.plan.schema if key not in read]

    @property
    def metrics(self) -> list[Metric]:
        return [each.metric for each in self._observations]

    @property
    def is_random(self) -> bool:
        return any(stage.is_random for stage in (self.records, self.measure, self.device, self._watch))

    @property
    def unseeded_steps(self) -> list[int]:
        """Those that draw random numbers which no seed of a dataset decides."""
        tasks = self.records.tasks + self.device.tasks
        return sorted({task.node.step for task in tasks if task.op.has_unseeded_draws})

    @property
    def reads_ids(self) -> bool:
        """Whether a step draws from the records' ids."""
        return self.plan.record_id in self.records.needs and any(
            task.traits.random and task.traits.per_row for task in self.records.tasks
        )

    def start(self, columns: Mapping[str, Column], record_ids: tf.Tensor) -> Batch:
        """The batch that `records` takes, from the columns of `features`."""
        by_id = {self.parsed[key].id: column for key, column in columns.items()}
        return Batch(size_of(record_ids), by_id | {self.plan.record_id.id: Column(record_ids)})

    def trace(self, run: Callable[[Batch], _Result]) -> tuple[ConcreteFunction, _Result]:
        """Traces `run` on the batch that `start` would give, without a source. Gives its result too."""
        given = (
            {key: column_spec(each) for key, each in self.features.items()},
            tf.TensorSpec([None], tf.int64),
        )
        results = []

        def flat(*tensors: tf.Tensor) -> list[tf.Tensor]:
            results.append(run(self.start(*tf.nest.pack_sequence_as(given, tensors))))
            return tf.nest.flatten(results[0])

        return tf.function(flat, autograph=False).get_concrete_function(*tf.nest.flatten(given)), results[0]

    def split_at_cache(self, stage: Stage) -> tuple[Stage, Stage]:
        """Cuts a first part of `records` where a cache stops. A monitor does not move that cut."""
        if (marked := self.plan.cache_step) is not None:
            return stage.split(lambda task: task.node.step > marked)
        watching = Program(self.plan, self.outputs, monitored=True) if self.plan.observations else self
        impure = [task.node for task in watching.records.tasks if not task.traits.pure]
        later = set(self.plan.nodes[self.plan.nodes.index(impure[0]) :] if impure else ())
        return stage.split(lambda task: task.node in later)

    def in_rows(self, batch: Batch, rows: tf.Tensor) -> Batch:
        """From records in row order to a batch of packed rows. Each column gains an axis of records."""
        assert self.packing is not None
        lists = {
            value.id: batch.columns[value.id].as_list(value.feature.shape)
            for value in self.packing.inputs.values()
        }
        records = Batch(batch.rows, {**batch.columns, **lists})
        return records.each(size_of(rows) - 1, lambda column: column.solid().nested(rows))

    def packed(self, batch: Batch, *, apart: bool = False) -> Batch:
        """A whole batch as `measure` takes it, whether or not there is a Pack. `apart` gives each record a row."""
        if self.packing is None or (packing := self.packing.op.packing) is None:
            return batch
        if apart:
            with tf.control_dependencies(list(packing.sizes(self.packing.columns(batch)).values())):
                return self.in_rows(batch, even_splits(batch.rows, 1))
        order, rows = packing.rows(packing.sizes(self.packing.columns(batch)))
        return self.in_rows(batch.take(order), rows)

    def with_empty_rows(self, batch: Batch, count: tf.Tensor) -> Batch:
        """For a batch that is ready for `measure`. It gains the value that tells the real rows."""
        real = tf.range(batch.rows + count) < batch.rows
        columns: dict[int, AnyColumn] = {REAL_ROWS.id: Column(real)}
        for value in self.records.results:
            # An empty packed row has no records, so the axes after that one do not matter.
            shape = (None,) * 2 + value.feature.shape if self.packing else value.feature.shape
            columns[value.id] = batch.columns[value.id].with_empty_rows(count, shape)
            if value.pad_with is not None and None not in shape:
                column = columns[value.id].solid()
                is_real = tf.reshape(real, [-1] + [1] * len(shape))
                fill = tf.cast(value.pad_with, column.values.dtype)
                columns[value.id] = replace(column, values=tf.where(is_real, column.values, fill))
        return Batch(batch.rows + count, columns)

    def finish(
        self, measured: Batch, seeds: Seeds | None, kernels: Kernels = Kernels.CPU
    ) -> dict[str, AnyTensor]:
        """Runs `device`, and gives the outputs by name."""
        columns = self.device(measured, seeds, kernels=kernels).batch.columns
        return {name: port.tensor(columns[port.value.id]) for name, port in self.outputs.items()}

    def tally_measured(
        self, measured: Batch, seeds: Seeds | None, real_rows: tf.Tensor, kernels: Kernels = Kernels.CPU
    ) -> Tallies:
        """What the device half makes is counted from a second run, on the host, of just what is observed."""
        watched = self._watch(measured, seeds, kernels=kernels).batch
        return tally(self.batch_observations, watched, kernels, tf.stack([0, real_rows]))
