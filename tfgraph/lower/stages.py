"""The stages of a program: records, seal and device. Grouping, between the first two, is the runtime's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import tensorflow as tf

from tfgraph.lower import densify, pack
from tfgraph.lower.batch import Batch
from tfgraph.lower.column import Column, size_of
from tfgraph.lower.tasks import Work, kept_rows, lower, port_tensor, scope_name
from tfgraph.lower.widths import list_shape, plan_widths
from tfgraph.plan import nodes
from tfgraph.plan.padding import DefaultPadding
from tfgraph.plan.program import Program, Task, is_sealed


class Records(NamedTuple):
    batch: Batch
    kept: Any  # The positions of the rows that passed the filters; None if there was no filter.
    counted: tuple[Any, ...]  # The numbers of each histogram that a filter followed.


def run_records(
    program: Program, batch: Batch, seed: Any, start: int = 0, stop: int | None = None
) -> Records:
    """Runs the host tasks from `start` to `stop`."""
    stop = len(program.host) if stop is None else stop
    rows, columns, kept, counted = batch.rows, dict(batch.columns), None, []
    for index in range(start, stop):
        task = program.host[index]
        work = Work(task, columns, rows, seed, program.plan.limits)
        if isinstance(task.op, nodes.DropRows):
            chosen = kept_rows(work)
            columns = {value.id: columns[value.id].take(chosen) for value in program.live_before(index + 1)}
            rows, kept = size_of(chosen), chosen if kept is None else tf.gather(kept, chosen)
        else:
            columns.update(lower(work))
            if isinstance(task.op, nodes.Observe) and index < program.last_filter:
                counted.append(columns[task.outputs[0].id].values)
    return Records(Batch(rows, columns).only(program.live_before(stop)), kept, tuple(counted))


@dataclass(frozen=True)
class Sealed:
    """A batch that has passed every check. `widths` is keyed by a Pad's step and its input's position."""

    batch: Batch
    widths: Mapping[tuple[int, int], list[Any]]
    seed: Any


def seal(program: Program, batch: Batch, seed: Any, most_rows: int | None = None) -> Sealed:
    widths = {}
    for task in program.observed_device:
        if isinstance(task.op, nodes.Densify) and is_sealed(task):
            with tf.name_scope(scope_name(task)):
                found = plan_widths(
                    task, _lists(task, batch.columns), batch.rows, program.plan.limits, most_rows
                )
            widths.update({(task.node.step, position): each for position, each in found.items()})
    return Sealed(batch, widths, seed)


def _lists(task: Task, columns: Mapping[int, Any]) -> dict[int, Any]:
    return {
        position: columns[value.id].as_list(value.feature.shape)
        for position, value in task.inputs.items()
        if value.id in columns
    }


def run_device(program: Program, tasks: Sequence[Task], sealed: Sealed, *, for_gpu: bool) -> Batch:
    """Runs device tasks. Outputs that `sealed` holds already, such as padded strings, are left as they are."""
    rows, columns = sealed.batch.rows, dict(sealed.batch.columns)
    for task in tasks:
        if not isinstance(task.op, nodes.Densify | nodes.PackRows):
            columns.update(lower(Work(task, columns, rows, sealed.seed, program.plan.limits)))
            continue
        with tf.name_scope(scope_name(task)):
            if isinstance(task.op, nodes.Densify) and not is_sealed(task):
                widths = plan_widths(task, _lists(task, columns), rows, program.plan.limits)
            else:
                widths = {
                    position: sealed.widths.get((task.node.step, position), []) for position in task.inputs
                }
            for position in task.inputs:
                columns.update(lay_out(task, position, columns, widths[position], for_gpu=for_gpu))
    return Batch(rows, columns)


def lay_out(
    task: Task, position: int, columns: Mapping[int, Any], widths: list[Any], *, for_gpu: bool
) -> Any:
    """The outputs that are still missing for one input of a Pad or Pack, by id."""
    count = len(task.node.outputs) // len(task.node.inputs)
    outputs = {
        place: value
        for place in range(count)
        if (value := task.outputs.get(position * count + place)) and value.id not in columns
    }
    if not outputs:
        return {}
    op, value = task.op, task.inputs[position]
    assert isinstance(op, nodes.Densify | nodes.PackRows)
    extras: list[Any] = []
    if isinstance(op, nodes.PackRows):
        packed, widths, left, snug = columns[value.id], [op.lengths[position]], False, False
        column = Column(packed.values, (packed.bounds(),))
        if outputs.keys() & {2, 3}:
            extras += pack.segments(packed, widths[0])
    else:
        column, left = columns[value.id].as_list(value.feature.shape), op.left
        snug = type(op.widths[0].strategy) is DefaultPadding
        if 2 in outputs:
            extras.append(tf.cast(column.record_lengths(list_shape(task, position)), tf.int32))
    if for_gpu and value.feature.dtype != tf.string:
        made = [*densify.on_device(column.solid(), widths, op.fills[position], left), *extras]
    else:
        made = [*densify.on_cpu(column, widths, op.fills[position], left, snug), *extras]
    for place, output in outputs.items():
        made[place].set_shape([None, *output.feature.shape])
    return {output.id: Column(made[place]) for place, output in outputs.items()}


def outputs_of(program: Program, batch: Batch) -> dict[str, Any]:
    return {name: port_tensor(port, batch[port.value]) for name, port in program.outputs.items()}
