"""Moves the host's last tasks into the device half, where what they read is smaller than what they make."""

from collections.abc import Sequence
from dataclasses import replace

from tfgraph.compiler.op import REAL
from tfgraph.compiler.plan import Phase
from tfgraph.compiler.tasks import Task
from tfgraph.compiler.values import REAL_ROWS, Value


def _may_move(task: Task) -> bool:
    if task.phase is not Phase.RECORDS or not task.op.is_movable:
        return False
    # Lists would lose the few shapes that XLA needs, and a table's columns are too small to gain.
    shape = task.inputs[0].feature.shape
    return len(shape) > 1 and None not in shape


def with_moves(tasks: Sequence[Task]) -> list[Task]:
    """A task moves only with all the host's tasks that read its result."""
    on_host: set[Value] = set()
    # For each task that could move: the bytes of the widest number that it or its readers make.
    widest: dict[int, int] = {}
    widest_from: dict[Value, int] = {}
    for index, task in reversed(list(enumerate(tasks))):
        if _may_move(task) and (made := task.outputs[0]) not in on_host:
            widest[index] = max(made.feature.dtype.size, widest_from.get(made, 0))
            widest_from[task.inputs[0]] = max(widest[index], widest_from.get(task.inputs[0], 0))
        elif task.phase is not Phase.DEVICE:
            on_host.update(task.inputs.values())
    result, moved = list(tasks), set()
    for index in sorted(widest):
        task = tasks[index]
        if task.inputs[0] in moved or task.inputs[0].feature.dtype.size < widest[index]:
            moved.add(task.outputs[0])
            result[index] = replace(task, inputs={**task.inputs, REAL: REAL_ROWS}, is_moved=True)
    return result
