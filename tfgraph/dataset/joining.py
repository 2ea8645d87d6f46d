"""Runs a step that joins records end to end, so that the size of a block never shows in its rows."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import tensorflow as tf

from tfgraph.columns.batch import Batch
from tfgraph.columns.column import Column
from tfgraph.compiler.op import Joining
from tfgraph.compiler.stages import Stage
from tfgraph.monitor.metrics import Tallies
from tfgraph.sources.blocks import Block
from tfgraph.stream import Stream, either, loosened
from tfgraph.tensors import Seed

# Takes a stage, its batch, the epoch's seed and the batch's number in the epoch.
OnBlock: TypeAlias = Callable[[Stage, Batch, Seed, tf.Tensor], tuple[Batch, Tallies]]

# A row's id holds its number in so many bits and its shard above those, so that shards draw differently.
_ROW_BITS = 40


class _Stretch(NamedTuple):
    """Some of an epoch's items, as a block with a row for each. They settle `rows` rows, from `first` on."""

    block: Block
    first: tf.Tensor
    rows: tf.Tensor


def split_at_join(stage: Stage) -> tuple[Stage, Stage]:
    return stage.split(lambda task: task.op.joining is not None)


def joined(blocks: Stream, stage: Stage, run: OnBlock, group_rows: int, shard_index: int) -> Stream:
    """Runs the second part of `split_at_join`. Where it draws by group, it gets `group_rows` rows at a time."""
    if not stage.tasks:
        return blocks
    task = stage.tasks[0]
    own, rest = stage.split(lambda each: each is not task and each.op.joining is not None)
    joining, (*lists, record_id) = task.op.joining, task.inputs.values()
    assert joining is not None
    unit = group_rows if own.draws_by_group else 1
    most_rows = unit if own.draws_by_group else own.most_rows or 2**_ROW_BITS

    def starts(stretch: _Stretch) -> tuple[tf.Tensor]:
        # An empty piece ends the epoch, or hands on the tallies of a block that settles no row.
        empty = tf.cast(stretch.block.last | tf.equal(stretch.rows, 0), tf.int64)
        return (tf.concat([tf.range(0, stretch.rows, most_rows), tf.fill([empty], stretch.rows)], 0),)

    def block_of(piece: tuple[_Stretch, tf.Tensor]) -> Block:
        (block, first, rows), start = piece
        count, made = tf.minimum(rows - start, most_rows), []

        def cut() -> Block:
            items = _between(block.batch, *joining.span(start, count))
            columns = {
                key: each.solid().nested(tf.stack([0, items.rows])) for key, each in items.columns.items()
            }
            columns[record_id.id] = Column((first + start + (shard_index << _ROW_BITS))[None])
            number = (first + start) // unit
            batch, tallies = run(own, Batch(tf.ones([], tf.int64), columns), block.epoch.seed, number)
            made.append(block._replace(batch=batch, tallies=tallies))
            return made[0]

        batch, tallies = tf.nest.map_structure(
            loosened, either(count > 0, cut, lambda: made[0].emptied())[:2]
        )
        earlier = block.tallied_if(tf.equal(start, 0)).tallies
        return Block(batch, earlier | tallies, block.epoch, block.last & tf.equal(count, 0))

    stretches = _stretches(blocks, [value.id for value in lists], joining, unit)
    return joined(stretches.pieces(starts).map(block_of, parallel=1), rest, run, group_rows, shard_index)


def _between(items: Batch, start: tf.Tensor, stop: tf.Tensor) -> Batch:
    return items.between(tf.minimum(start, items.rows), tf.minimum(stop, items.rows))


def _stretches(blocks: Stream, keys: list[int], joining: Joining, unit: int) -> Stream:
    """The items that settle no `unit` of rows wait for the next block."""

    def as_items(block: Block) -> Block:
        lists = block.batch.unbundled().only(keys).solid()
        rows = lists.columns[keys[0]].solid().splits[0][-1]
        return block._replace(batch=lists.each(rows, lambda column: column.solid().inner(1)))

    def step(state: tuple[Batch, tf.Tensor], block: Block) -> tuple[tuple[Batch, tf.Tensor], _Stretch]:
        waiting, first = state
        pool = waiting.followed_by(block.batch)
        rows = joining.rows_in(pool.rows, block.last, first > 0)
        rows = tf.where(block.last, rows, rows // unit * unit)
        used = tf.where(block.last, pool.rows, joining.span(rows, rows)[0])
        following = (first + rows) * tf.cast(~block.last, tf.int64)
        return (_between(pool, used, pool.rows), following), _Stretch(block._replace(batch=pool), first, rows)

    items = blocks.map(as_items)
    return items.scan((items.spec.batch.emptied(), tf.zeros([], tf.int64)), step)
