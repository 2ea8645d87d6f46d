"""Joins the decoding of images with the one task that reads them, so that no batch holds them whole.

A program marks the pairs. A stage fuses those that it holds both of, so a cache between them still works.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from tfgraph.compiler.plan import Node
from tfgraph.compiler.tasks import Task
from tfgraph.compiler.values import Value


def with_drafts(nodes: Sequence[Node]) -> tuple[Node, ...]:
    """A draft has other pixels, so nothing may come between it and its resize. That reads the strings for good."""
    drafts = {
        node.outputs[0]: (node.inputs[0], decoder)
        for node in nodes
        if (decoder := node.op.decoder) and decoder.is_draft
    }

    def reading(node: Node) -> Node:
        own = {position: drafts[each] for position, each in enumerate(node.inputs) if each in drafts}
        if not (own and node.op.resizes):
            return node
        inputs = (own[position][0] if position in own else each for position, each in enumerate(node.inputs))
        return replace(node, inputs=tuple(inputs), decoders={position: own[position][1] for position in own})

    return tuple(map(reading, nodes))


def marked(tasks: Sequence[Task], kept: Iterable[Value]) -> tuple[Task, ...]:
    """`kept` are the values that something else than these tasks reads."""
    uses = Counter([*kept, *(value for task in tasks for value in task.inputs.values())])
    readers = {value: index for index, task in enumerate(tasks) for value in task.inputs.values()}
    result = list(tasks)
    for index, task in enumerate(tasks):
        if task.op.decoder and uses[images := task.outputs[0]] == 1 and images in readers:
            reader = tasks[readers[images]]
            if reader.op.decodes and _can_meet(tasks[index + 1 : readers[images]], reader):
                result[index] = replace(task, fused_with=reader.node)
    return tuple(result)


def _can_meet(between: Sequence[Task], reader: Task) -> bool:
    """Added rows would each decode the image again. A Map may end the stage, and `gathered` must mend that."""
    first = next((index for index, task in enumerate(between) if not task.traits.per_row), len(between))
    later = {value for task in between[first:] for value in task.outputs.values()}
    return all(task.traits.rows != "more" for task in between) and later.isdisjoint(reader.inputs.values())


def gathered(first: Sequence[Task], second: Sequence[Task]) -> tuple[tuple[Task, ...], tuple[Task, ...]]:
    """Two runs of tasks, with each reader in the run of its decoding. The second must not change the rows."""
    readers = {task.fused_with for task in first}
    return (
        (*first, *(task for task in second if task.node in readers)),
        tuple(task for task in second if task.node not in readers),
    )


def fused(tasks: Sequence[Task]) -> tuple[Task, ...]:
    """Without the marked tasks whose reader is among them. That reader gets their strings."""
    nodes = {task.node for task in tasks}
    gone = {task.outputs[0]: task for task in tasks if task.fused_with in nodes}

    def reading(task: Task) -> Task:
        own = {position: gone[value] for position, value in task.inputs.items() if value in gone}
        return replace(
            task,
            inputs={**task.inputs, **{position: each.inputs[0] for position, each in own.items()}},
            decoders={
                **task.decoders,
                **{position: each.op.decoder for position, each in own.items() if each.op.decoder},
            },
        )

    return tuple(reading(task) for task in tasks if task.fused_with not in nodes)
