"""The tf.data.Dataset that `dataset` gives."""

import json
from collections.abc import Callable
from functools import cache, partial, wraps
from typing import cast

import tensorflow as tf

from tfgraph import private_tf
from tfgraph.dataset import closing, data_ops, keras_fit
from tfgraph.dataset.data_ops import Node
from tfgraph.dataset.driver import Driver
from tfgraph.dataset.handles import handle_for
from tfgraph.dataset.iteration import Iteration
from tfgraph.dataset.passes import PEEKED_BATCHES
from tfgraph.dataset.torch_batches import TorchBatches
from tfgraph.errors import SchemaError
from tfgraph.tensors import Nest
from tfgraph.threads import cores

# A bound on the batches of an iteration where no better one is known.
ANY_LENGTH = 10**9
# These give a batch for each that they take.
_ONE_FOR_ONE = {"cache", "map", "prefetch", "with_options"}
# These pass batches on as they are, and keep none.
_UNTOUCHED = {"prefetch", "repeat", "shard", "shuffle", "skip", "with_options"}


@cache
def _options(is_a_shard: bool) -> tf.data.Options:
    """Parallelism is set by hand, since autotuning times every element and so slows reading."""
    closing.guard()
    options = tf.data.Options()
    options.autotune.enabled = False
    # A thread that waits for Python must not be one that Python's own calls need.
    options.threading.private_threadpool_size = cores() + 1
    options.threading.max_intra_op_parallelism = 1
    options.experimental_optimization.apply_default_optimizations = False
    options.experimental_optimization.inject_prefetch = False
    # Python's state is in tensors too, so a checkpoint loses nothing by passing over it.
    options.experimental_external_state_policy = tf.data.experimental.ExternalStatePolicy.IGNORE
    # tf.distribute cannot see the files inside this dataset, so it must deal out batches. Of a worker's own
    # shard, that would drop the other workers' share.
    policies = tf.data.experimental.AutoShardPolicy
    options.experimental_distribute.auto_shard_policy = policies.OFF if is_a_shard else policies.DATA
    return options


class Transformable(private_tf.LazyDataset):
    """It follows the transformations that users add, since `take` and Keras must still reach the driver after them.

    `most_batches` is a bound on the length of an iteration, if one may be longer than an earlier one. `fresh` has
    the positions of the tensors whose memory belongs to their batch alone.
    """

    def __init__(
        self,
        spec: Nest,
        options: tf.data.Options,
        driver: Driver | None,
        most_batches: int | None,
        fresh: frozenset[int] = frozenset(),
    ) -> None:
        super().__init__(spec, options)
        self.driver, self.most_batches, self.fresh = driver, most_batches, fresh

    def as_torch_iterator(self) -> TorchBatches:
        """The batches as PyTorch tensors on the CPU, which may be changed in place. Each loop is a new iteration.

        Strings come as lists of `bytes`, and ragged numbers as nested tensors.
        """
        return TorchBatches(self, self._iterator_on_host, self.fresh)

    def _iterator_on_host(self) -> tf.data.Iterator:
        return private_tf.quick_iterator(self)

    def known_length(self) -> tf.Tensor:
        return super().cardinality()

    def cardinality(self) -> tf.Tensor:
        known, is_keras = self.known_length(), keras_fit.is_asking()
        if is_keras and self.driver and self.driver.may_leave_a_shard_empty():
            keras_fit.refuse_empty_batches()
        if is_keras and self.most_batches is not None and known == tf.data.UNKNOWN_CARDINALITY:
            return tf.constant(self.most_batches, tf.int64)
        return known

    def transformed(self, name: str, /, *arguments: object, **keywords: object) -> tf.data.Dataset:
        made = getattr(tf.data.Dataset, name)(self, *arguments, **keywords)
        most = self.most_batches if name in _ONE_FOR_ONE else self.most_batches and ANY_LENGTH
        fresh = self.fresh if name in _UNTOUCHED else frozenset()
        return Transformed(made, self.driver, most, fresh) if isinstance(made, tf.data.Dataset) else made

    def shard(self, num_shards: int, index: int, name: str | None = None) -> tf.data.Dataset:
        if self.driver and self.driver.options.num_shards > 1 and keras_fit.is_asking():
            raise SchemaError(
                "This dataset is one process's shard already, and Keras would keep only a part of it. Give its "
                "distribution auto_shard_dataset=False."
            )
        return self.transformed("shard", num_shards, index, name)

    def take(self, count: int, name: str | None = None) -> tf.data.Dataset:
        """One that has given its batches is no peek."""
        taken, known = tf.data.Dataset.take(self, count, name), tf.get_static_value(count)
        if known is None or known < 1:
            return Transformed(taken, self.driver, self.most_batches, self.fresh)
        if self.driver and known <= PEEKED_BATCHES:
            taken = data_ops.counting_as_a_pass(taken, int(known), handle_for(self.driver))
        most = self.most_batches and min(self.most_batches, int(known))
        return Transformed(taken, self.driver, most, self.fresh)


def _following(name: str) -> Callable[..., tf.data.Dataset]:
    @wraps(getattr(tf.data.Dataset, name))
    def method(self: Transformable, *arguments: object, **keywords: object) -> tf.data.Dataset:
        return self.transformed(name, *arguments, **keywords)

    return method


for _name in (
    *_ONE_FOR_ONE,
    *(
        "apply",
        "batch",
        "enumerate",
        "filter",
        "flat_map",
        "rebatch",
        "repeat",
        "shuffle",
        "skip",
        "unbatch",
    ),
):
    setattr(Transformable, _name, _following(_name))


class Transformed(Transformable):
    def __init__(
        self,
        dataset: tf.data.Dataset,
        driver: Driver | None = None,
        most_batches: int | None = None,
        fresh: frozenset[int] = frozenset(),
    ) -> None:
        super().__init__(dataset.element_spec, private_tf.options_of(dataset), driver, most_batches, fresh)
        self._dataset = dataset

    def variant(self) -> tf.Tensor:
        return tf.data.experimental.to_variant(self._dataset)


class BatchDataset(Transformable):
    """`finish` turns the pieces that the driver hands over, which have `dtypes`, into batches."""

    driver: Driver

    def __init__(
        self,
        driver: Driver,
        dtypes: tuple[tf.DType, ...],
        finish: Callable[[Node], Node],
        spec: Nest,
        length: int | None,
        most_batches: int | None,
        fresh: frozenset[int],
    ) -> None:
        super().__init__(spec, _options(driver.options.num_shards > 1), driver, most_batches, fresh)
        self._dtypes, self._finish, self._length, self._handle = dtypes, finish, length, handle_for(driver)

    def _chain(self, driver: tf.Tensor, iteration: tf.Tensor, state: tf.Tensor) -> Node:
        return self._finish(data_ops.pieces(driver, iteration, state, self._dtypes))

    def _tuned(self, batches: Node) -> tf.Tensor:
        return private_tf.with_options(batches.variant, self.element_spec, private_tf.options_of(self))

    def variant(self) -> tf.Tensor:
        batches = data_ops.for_any_use(self._handle, self._chain, private_tf.flat_dtypes(self.element_spec))
        if self._length is not None:
            batches = batches.then(tf.raw_ops.AssertCardinalityDataset, cardinality=self._length)
        return self._tuned(batches)

    def known_length(self) -> tf.Tensor:
        return tf.constant(tf.data.UNKNOWN_CARDINALITY if self._length is None else self._length, tf.int64)

    def transformed(self, name: str, /, *arguments: object, **keywords: object) -> tf.data.Dataset:
        if name != "prefetch":
            return super().transformed(name, *arguments, **keywords)
        # It reads ahead before the batches are counted, so that a peek stays one.
        count = int(cast(int, arguments[0] if arguments else keywords["buffer_size"]))
        finish = (lambda pieces: self._finish(pieces).prefetch(count)) if count > 0 else self._finish
        return BatchDataset(
            self.driver, self._dtypes, finish, self.element_spec, self._length, self.most_batches, self.fresh
        )

    def batches_of(self, iteration: Iteration, counter: tf.Tensor | None = None) -> tf.Tensor:
        """The dataset of one iteration. `counter` counts the requests."""
        with tf.device("CPU:0"):
            batches = self._chain(
                self._handle, handle_for(iteration), tf.constant(iteration.state(), tf.int64)
            )
            return self._tuned(batches if counter is None else data_ops.counted(batches, counter))

    def _iterator_on_host(self) -> tf.data.Iterator:
        return private_tf.PositionedIterator(
            self.element_spec, partial(Cursor, self.driver, self.batches_of, "CPU:0")
        )

    def __iter__(self) -> tf.data.Iterator:
        return self._iterator_on_host() if tf.executing_eagerly() else super().__iter__()


class Cursor:
    """An iteration with an iterator of its own. That counts its batches, so a checkpoint needs only the position.

    `batches_of` makes its dataset, which adds to a counter on `device`.
    """

    def __init__(
        self,
        driver: Driver,
        batches_of: Callable[[Iteration, tf.Tensor], tf.Tensor],
        device: str,
        state: bytes | None,
    ) -> None:
        self._iteration = Iteration(driver, None if state is None else json.loads(state))
        counter = private_tf.new_counter(device)
        self._iteration.progress.requests = partial(private_tf.read_counter, counter)
        self.variant, self._batches_of = batches_of(self._iteration, counter), batches_of

    def state(self) -> bytes:
        return json.dumps(self._iteration.state(self._iteration.progress.requests())).encode()

    def failure(self) -> Exception | None:
        return self._iteration.failure
