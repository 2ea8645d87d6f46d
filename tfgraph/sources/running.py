"""Runs a traced stage on blocks, on several threads. Where it fails, it finds the records that are at fault."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain, islice
from typing import Protocol, TypeAlias

import numpy as np
import tensorflow as tf

from tfgraph.columns.column import Column
from tfgraph.errors import DataError
from tfgraph.graph.calling import Function
from tfgraph.graph_errors import NO_RECORD_IS_BAD, graph_message
from tfgraph.order.order import ONLY_EPOCH, Epoch
from tfgraph.sources.blocks import FIRST_BLOCKS, Block
from tfgraph.sources.decoder import Decoder
from tfgraph.sources.faults import OR_SKIP_RECORD, Faults
from tfgraph.tensors import Nest, Seed
from tfgraph.threads import cores, parallel_map, prefetched

# Takes a block's columns by key, its ids, its epoch's seed and its number in the epoch. Gives any tensors.
BlockStage: TypeAlias = Callable[[Mapping[str, Column], tf.Tensor, Seed, tf.Tensor], Nest]
# Some blocks, each after its number in the epoch.
Numbered: TypeAlias = Iterable[tuple[int, Block]]

_NUMBER_SPECS = tuple(tf.TensorSpec(shape, tf.int64) for shape in ([None], [2], []))
_UNPARSABLE = f"TensorFlow's parser refuses its encoding. Write the file again{OR_SKIP_RECORD}."
# These say that the program or the machine is at fault, and not a record.
_NOT_THE_DATA = (
    tf.errors.ResourceExhaustedError,
    tf.errors.FailedPreconditionError,
    tf.errors.NotFoundError,
    tf.errors.UnimplementedError,
    tf.errors.CancelledError,
)


class Account(Protocol):
    """Where a bad record is reported."""

    faults: Faults

    def describe(self, record_id: int) -> str: ...


def failure_of(run: Callable[[], object]) -> str | None:
    """What `run` finds wrong with its records, if anything."""
    try:
        with tf.device("CPU:0"):
            run()
    except _NOT_THE_DATA as error:
        # A Map may open the file that a record names.
        if isinstance(error, tf.errors.NotFoundError) and "ReadFile" in error.message:
            return graph_message(error)
        raise DataError(graph_message(error)) from None
    except (tf.errors.OpError, DataError, UnicodeDecodeError) as error:
        # TensorFlow's message may quote a record, which is no text.
        undecoded = [each for each in (error, error.__context__) if isinstance(each, UnicodeDecodeError)]
        cause = ValueError(undecoded[0].object.decode(errors="backslashreplace")) if undecoded else error
        if graph_message(cause).endswith(NO_RECORD_IS_BAD):
            raise DataError(graph_message(cause)) from None
        return _UNPARSABLE if "Could not parse example input" in str(cause) else graph_message(cause)
    return None


class Runner:
    """Without an `account`, a failure is an error that names no record. With `draws`, the stage draws from the ids.

    `id_of` takes a block of one row, and gives the id under which the account knows that.
    """

    def __init__(
        self,
        decoder: Decoder,
        stage: BlockStage,
        account: Account | None,
        draws: bool = False,
        id_of: Callable[[Block], int] = lambda block: int(block.ids[0]),
    ) -> None:
        def whole(ids: tf.Tensor, seed: Seed, number: tf.Tensor, *tensors: tf.Tensor) -> Nest:
            return stage(decoder.columns(*tensors), ids, seed, number)

        self.function = Function(whole, (*_NUMBER_SPECS, *decoder.specs))
        self._decoder, self._account, self._draws, self._id_of = decoder, account, draws, id_of

    def over(
        self, blocks: Iterable[Block], epoch: Epoch = ONLY_EPOCH, first: int = 0
    ) -> Iterator[list[tf.Tensor]]:
        """The stage's tensors for each block that has a good record. `first` is the number of the first block."""

        def run(numbered: tuple[int, Block]) -> list[tf.Tensor] | None:
            return self(numbered[1], epoch, numbered[0])

        # Threads that read ahead would hold Python's lock while the first batch waits for it.
        numbered = enumerate(blocks, first)
        found = chain(
            map(run, islice(numbered, FIRST_BLOCKS)),
            parallel_map(run, prefetched(numbered, 2), max(cores(), 2)),
        )
        return (each for each in found if each is not None)

    def in_turn(self, blocks: Numbered, epoch: Epoch = ONLY_EPOCH) -> Iterator[list[tf.Tensor]]:
        """As `over`, on this thread alone."""
        found = (self(block, epoch, number) for number, block in blocks)
        return (each for each in found if each is not None)

    def __call__(self, block: Block, epoch: Epoch, number: int) -> list[tf.Tensor] | None:
        def run(some: Block) -> list[tf.Tensor]:
            ids = some.ids_for_draws() if self._draws else some.ids
            return self.function(ids, epoch.seed, number, *self._decoder.arrays(some))

        found: list[tf.Tensor] = []
        if len(block) and (failure := failure_of(lambda: found.extend(run(block)))):
            if self._account is None:
                raise DataError(failure)
            block = self._sifted(block, run, self._account)
            if len(block) and (failure := failure_of(lambda: found.extend(run(block)))):
                raise DataError(failure)
        return found if len(block) else None

    def _sifted(self, block: Block, run: Callable[[Block], object], account: Account) -> Block:
        """Tries each suspect alone, and halves the rest until its bad records stand alone."""
        block, suspects = self._decoder.examine(block)
        # A fault of a whole file needs no trial.
        lost = {record_id: each for record_id, each in suspects.items() if each.record_id != record_id}
        for fault in dict.fromkeys(lost.values()):
            account.faults.report(*fault)
        block = block.where(~np.isin(block.ids, list(lost)))
        kept, is_suspect = np.ones(len(block), bool), np.isin(block.ids, list(suspects))

        def search(rows: np.ndarray) -> None:
            if not len(rows) or (failure := failure_of(lambda: run(block.take(rows)))) is None:
                return
            if len(rows) > 1:
                search(rows[: len(rows) // 2])
                search(rows[len(rows) // 2 :])
                return
            kept[rows] = False
            where = account.describe(record_id := self._id_of(block.take(rows)))
            message = failure if failure.startswith(where) else f"{where}: {failure}"
            account.faults.report(*suspects.get(record_id, (record_id, message)))

        for rows in *np.flatnonzero(is_suspect)[:, None], np.flatnonzero(~is_suspect):
            search(rows)
        return block.where(kept)
