"""Learns what the fitted steps need, in as few passes as their dependencies allow."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import cast

import numpy as np
import tensorflow as tf

from tfgraph import seeds
from tfgraph.accumulators.base import Accumulator, Arrays
from tfgraph.accumulators.counts import Counts
from tfgraph.columns.batch import Batch
from tfgraph.columns.column import Column, positions_of, size_of
from tfgraph.columns.dictionary import Dictionary
from tfgraph.compiler.analyzers import Analyzer
from tfgraph.compiler.memory import Memory
from tfgraph.compiler.plan import Plan
from tfgraph.compiler.planner import describe_step, make_plan
from tfgraph.compiler.program import Program
from tfgraph.compiler.step import Step
from tfgraph.compiler.values import Port, Value
from tfgraph.dataset import service
from tfgraph.dataset.tuning import most_rows_for
from tfgraph.errors import DataError, SchemaError, quote_all
from tfgraph.executors.cutting import Cut
from tfgraph.graph_errors import python_errors
from tfgraph.limits import Limits
from tfgraph.order.order import ONLY_EPOCH
from tfgraph.pipeline.portable import PortableSteps
from tfgraph.pipeline.stored_columns import Stored, stored_inputs, summaries
from tfgraph.schema import Feature, Schema
from tfgraph.seeds import Seeds, Use
from tfgraph.sources.blocks import Block, BlockSize, first_records, recut
from tfgraph.sources.running import Numbered, Runner
from tfgraph.sources.source import Request, Source, Stream
from tfgraph.tensors import Seed

# The records that a seeded Map, a Pad or a step that joins them gets at once.
_GROUP_ROWS = 128


@dataclass(frozen=True)
class Reading:
    """What `fit` was told."""

    source: Source
    records: int | None = None
    service: str | None = None
    progress: Callable[[int], None] | None = None
    # For an executor.
    cut: Cut | None = None


def learnt(steps: Sequence[Step], limits: Limits, reading: Reading) -> tuple[Step, ...]:
    """The same steps, with all that they still lacked."""
    learning = list(steps)
    while (current := _Pass(tuple(learning), limits, reading)).analyzers:
        for analyzer, arrays in zip(current.analyzers, current.run(), strict=True):
            step = learning[analyzer.step]
            learning[analyzer.step] = step.with_state(
                {**step.state, **dict.fromkeys(analyzer.inputs, arrays)}
            )
    return tuple(learning)


def _plan(steps: Sequence[Step], schema: Schema, limits: Limits) -> Plan:
    """A vector is too narrow until its ids are learnt. So a later step that fails waits for the next pass."""
    try:
        return make_plan(steps, schema, limits, training=False, is_fitting=True)
    except SchemaError:
        for count in reversed(range(1, len(steps))):
            with suppress(SchemaError):
                plan = make_plan(steps[:count], schema, limits, training=False, is_fitting=True)
                if plan.analyzers and any(each.columns for each in plan.facts.values()):
                    return plan
                break
        raise


def _program(plan: Plan, analyzers: Sequence[Analyzer]) -> Program:
    """Makes the analyzers' inputs, with no filter that comes after them."""
    values = [
        each for analyzer in analyzers for value in analyzer.values for each in (value, value.mask) if each
    ]
    ports = {str(value.id): Port(value) for value in values}
    nodes = tuple(node for node in plan.nodes if node.step <= max(each.step for each in analyzers))
    return Program(replace(plan, nodes=nodes, outputs=ports, observations=()))


def _waits(plan: Plan, analyzer: Analyzer) -> bool:
    program = _program(plan, [analyzer])
    made = {
        value
        for stage in (program.records, program.device)
        for task in stage.tasks
        for value in task.outputs.values()
    }
    return any(value in made for each in plan.analyzers for value in each.outputs)


def _real_values(value: Value, batch: Batch) -> tf.Tensor:
    column = batch.columns[value.id].solid()
    if value.mask:
        return tf.boolean_mask(column.values, batch.columns[value.mask.id].solid().values)
    if column.present is None or column.splits:
        return column.values
    return tf.gather(column.values, positions_of(column.present))


def _real_lists(value: Value, batch: Batch) -> tf.RaggedTensor:
    """Those of the last axis, which is a variable or a padded one."""
    if value.mask:
        lengths = tf.math.count_nonzero(batch.columns[value.mask.id].solid().values, -1)
    else:
        lengths = batch.columns[value.id].solid().lengths(-1)
    return tf.RaggedTensor.from_row_lengths(
        _real_values(value, batch), tf.reshape(lengths, [-1]), validate=False
    )


def _summary(
    accumulator: Accumulator, value: Value, beside: Sequence[Value], batch: Batch
) -> Sequence[tf.Tensor]:
    if beside:
        return accumulator.summary([batch.columns[each.id] for each in (value, *beside)])
    if isinstance(accumulator, Counts) and isinstance(column := batch.columns[value.id], Dictionary):
        return column.counts()
    return accumulator.summary((_real_lists if accumulator.takes_lists else _real_values)(value, batch))


class _Pass:
    """Its analyzers are those that wait for no other. With an executor, each worker makes one too."""

    def __init__(
        self, steps: Sequence[Step], limits: Limits, reading: Reading, is_divided: bool = False
    ) -> None:
        self._plan = plan = _plan(steps, reading.source.schema, limits)
        self._steps, self._reading = steps[: len(plan.steps)], reading
        self._stored = stored = stored_inputs(plan)
        self.analyzers = [each for each in plan.analyzers if each in stored or not _waits(plan, each)]
        self._memory = Memory(is_divided or reading.service is not None)
        # For each array of a block's summaries: the position of its analyzer, and of its feature there.
        self._layout: list[tuple[int, int]] = []

    @cached_property
    def _programs(self) -> list[tuple[Program, list[Analyzer]]]:
        """Analyzers that see the same records share one."""
        groups: dict[object, list[Analyzer]] = defaultdict(list)
        filters = [node.step for node in self._plan.nodes if node.op.traits.rows != "same"]
        for each in self.analyzers:
            is_late = any(value.late for value in each.values)
            groups[sum(step < each.step for step in filters), is_late].append(each)
        found = [(_program(self._plan, own), own) for own in groups.values()]
        if self._reading.service is None:
            return found
        return [(each.without_python(service.CANNOT_RUN), own) for each, own in found]

    def _accumulators(self) -> list[Accumulator]:
        return [each.accumulator(self._plan.limits) for each in self.analyzers]

    def _stage(
        self, columns: Mapping[str, Column], ids: tf.Tensor, seed: Seed, number: tf.Tensor
    ) -> list[tf.Tensor]:
        """The count of records, and their summaries."""
        drawn = Seeds(seeds.fixed().epoch, seeds.derive(seeds.fixed().group, Use.GROUP, number))
        accumulators = self._accumulators()
        arrays: list[tf.Tensor] = []
        self._layout = []
        for program, analyzers in self._programs:
            batch = program.records(
                program.start({key: columns[key] for key in program.features}, ids),
                drawn,
                memory=self._memory,
                keeps_dictionaries=True,
            ).batch
            batch = program.packed(batch, apart=True)
            for stage in program.measure, program.device:
                batch = stage(batch, drawn, keeps_dictionaries=True).batch
            for analyzer in analyzers:
                position = self.analyzers.index(analyzer)
                for feature, value in enumerate(analyzer.inputs.values()):
                    summary = _summary(accumulators[position], value, analyzer.beside, batch)
                    arrays += summary
                    self._layout += [(position, feature)] * len(summary)
        return [size_of(ids), *arrays]

    @property
    def _are_grouped(self) -> bool:
        return any(each.is_random or each.device.tasks or each.records.joins for each, _ in self._programs)

    def _request_for(self, features: Mapping[str, Feature], most_rows: int | None = None) -> Request:
        size = self._reading.source.block_size(features, most_rows=most_rows)
        return Request(features, self._plan.schema, size, takes_dictionaries=True)

    @cached_property
    def _request(self) -> Request:
        programs = [each for each, _ in self._programs]
        features = {key: feature for each in programs for key, feature in each.features.items()}
        most = _GROUP_ROWS if self._are_grouped else most_rows_for(*(each.records for each in programs))
        return self._request_for(features, most)

    @cached_property
    def _table(self) -> tuple[Stream, BlockSize] | None:
        """If it is one, and the analyzers need no graph for its columns."""
        are_stored = all(each in self._stored for each in self.analyzers)
        if self._reading.service or not (
            are_stored and all(each.needs_no_graph for each in self._accumulators())
        ):
            return None
        request = self._request_for({each.key: each.feature for own in self._inputs for each in own})
        stream = self._reading.source.stream(request)
        return (stream, request.size) if stream.decoder.is_of_table else None

    @property
    def _inputs(self) -> list[list[Stored]]:
        return [self._stored[each] for each in self.analyzers]

    @cached_property
    def stream(self) -> Stream:
        return self._table[0] if self._table else self._reading.source.stream(self._request)

    @property
    def size(self) -> BlockSize:
        return self._table[1] if self._table else self._request.size

    @cached_property
    def _runner(self) -> Runner:
        return Runner(self.stream.decoder, self._stage, self._reading.source)

    def _blocks(self) -> Iterator[Block]:
        if self._table:
            blocks = self.stream.blocks(ONLY_EPOCH)
        elif self._are_grouped:
            blocks = self.stream.groups(ONLY_EPOCH, _GROUP_ROWS)
        else:
            blocks = recut(self.stream.blocks(ONLY_EPOCH), self.size)
        return first_records(blocks, self._reading.records)

    def _arrivals(self) -> Iterator[service.Arrival]:
        if (address := self._reading.service) is None:
            return (service.Arrival(each, 0) for each in self._runner.over(self._blocks()))
        return service.Workers(address, self._reading.source, self._request, self._stage).epoch()

    def _add_stored(self, totals: Sequence[Accumulator], blocks: Iterator[Block]) -> Iterator[int]:
        for rows, found in summaries(blocks, self._inputs, totals, self._plan.limits):
            for position, own in found.items():
                with self._naming(self.analyzers[position]):
                    for arrays in own:
                        totals[position].add(*arrays)
            yield rows

    def _add(self, accumulators: Sequence[Accumulator], summaries: Sequence[tf.Tensor]) -> None:
        by_feature: dict[tuple[int, int], list[np.ndarray]] = defaultdict(list)
        for owner, array in zip(self._layout, summaries, strict=True):
            by_feature[owner].append(array.numpy())
        for (position, _), arrays in by_feature.items():
            with self._naming(self.analyzers[position]):
                accumulators[position].add(*arrays)

    def _merge(self, accumulators: Sequence[Accumulator], later: Sequence[Accumulator]) -> None:
        for analyzer, own, other in zip(self.analyzers, accumulators, later, strict=True):
            with self._naming(analyzer):
                own.merge(other)

    @contextmanager
    def _naming(self, analyzer: Analyzer) -> Iterator[None]:
        try:
            yield
        except DataError as error:
            raise DataError(
                f"{describe_step(self._plan.steps, analyzer.step)}: {quote_all(analyzer.inputs)} {error}"
            ) from None

    def run(self) -> list[Arrays]:
        totals = self._accumulators()
        # Each of these adds to the totals, and counts the records as it goes.
        if self._reading.cut:
            counts = self._add_parts(totals, self._reading.cut)
        else:
            counts = self._add_stored(totals, self._blocks()) if self._table else self._add_computed(totals)
        with python_errors():
            for count in filter(None, counts):
                if self._reading.progress:
                    self._reading.progress(count)
        return list(map(self._result, self.analyzers, totals))

    def _add_computed(self, totals: list[Accumulator]) -> Iterator[int]:
        """Each file's blocks are added in their order, and the files merged in theirs, however a service sends them."""
        completed, merged = set[int](), 1
        by_file = defaultdict(self._accumulators, {0: totals})
        for tensors, file, now_complete in self._arrivals():
            if tensors:
                self._add(by_file[file], tensors[1:])
                yield int(tensors[0])
            completed.update(now_complete)
            while {0, merged} <= completed:
                self._merge(totals, by_file.pop(merged) if merged in by_file else self._accumulators())
                merged += 1

    def _add_parts(self, totals: list[Accumulator], cut: Cut) -> Iterator[int]:
        # Only a reader of all the records can tell which are the first, or where a group ends.
        reads_here = self._reading.records or (not self._table and self._are_grouped)
        parts = cut.sent(self._blocks()) if reads_here else cut.parts(self.stream, self.size)
        steps, reading = PortableSteps(self._steps, self._plan), Reading(self._reading.source)
        make = partial(_Pass, cast(Sequence[Step], steps), self._plan.limits, reading, is_divided=True)
        for count, later in cut.map(make, _Pass.of_part, parts):
            self._merge(totals, later)
            yield count

    def of_part(self, blocks: Numbered) -> tuple[int, list[Accumulator]]:
        """On a worker: the count of the records, and what they add up to."""
        totals, count = self._accumulators(), 0
        if self._table:
            return sum(self._add_stored(totals, (each for _, each in blocks))), totals
        for rows, *tensors in self._runner.in_turn(blocks):
            self._add(totals, tensors)
            count += int(rows)
        return count, totals

    def _result(self, analyzer: Analyzer, total: Accumulator) -> Arrays:
        with self._naming(analyzer):
            found = total.result()
            if found is None:
                raise DataError(
                    "has no values to learn from. Check the data and the filters, or leave it out."
                )
            if not all(np.isfinite(each).all() for each in found.values() if each.dtype.kind == "f"):
                raise DataError(
                    "has values so large that their spread overflows. Scale them down in a Map first."
                )
            return found
