"""The arguments of `Preprocessor.dataset`, checked."""

import os
from dataclasses import InitVar, dataclass

from tfgraph import storage
from tfgraph.errors import SchemaError, one_of, whole_number
from tfgraph.monitor.monitor import Monitor
from tfgraph.order.order import Order


def shard_index_of(num_shards: int, given: int | None) -> int:
    """There is no default among several shards: each worker would read the same one."""
    if given is None and whole_number("num_shards", num_shards, 1) > 1:
        raise SchemaError(
            f"num_shards is {num_shards}, so this dataset holds only a part of the records. Say which, with a "
            f"shard_index (--shard-index) from 0 to {num_shards - 1}."
        )
    return 0 if given is None else given


@dataclass(frozen=True, kw_only=True)
class Options:
    batch_size: int | None = None
    tokens_per_batch: int | None = None
    shuffle: int | bool = 0
    seed: int | None = None
    epochs: int | None = 1
    repeatable: bool = False
    drop_remainder: InitVar[bool] = False
    remainder: str | None = None
    rows_multiple_of: int = 1
    device: object = None
    monitor: Monitor | None = None
    cache: storage.PathLike | bool | None = None
    start_batch: int = 0
    num_shards: int = 1
    shard_index: int = 0
    shard_by: str = "record"
    service: str | None = None
    # The path in `cache` carries them from here on.
    storage_options: InitVar[storage.StorageOptions] = None

    def __post_init__(self, drop_remainder: bool, storage_options: storage.StorageOptions) -> None:
        if (self.batch_size is None) == (self.tokens_per_batch is None):
            raise SchemaError("Give either batch_size or tokens_per_batch.")
        object.__setattr__(self, "shuffle", self.shuffle or 0)
        object.__setattr__(self, "cache", None if self.cache is False else self.cache)
        if not isinstance(self.cache, str | os.PathLike | bool | None):
            raise SchemaError(f"cache takes a folder, or True for a temporary one, not {self.cache!r}.")
        if isinstance(self.cache, str | os.PathLike):
            object.__setattr__(self, "cache", storage.located(self.cache, storage_options))
        elif storage_options:
            raise SchemaError(
                "dataset takes storage_options= only for the folder in cache=. Give those of the files to tg.read."
            )
        least = {"batch_size": 1, "tokens_per_batch": 1, "seed": None, "epochs": 0}
        for name, bound in (
            least | {"rows_multiple_of": 1, "shuffle": 0, "start_batch": 0, "num_shards": 1, "shard_index": 0}
        ).items():
            given = getattr(self, name)
            if not (given is None and name in least) and not (given is True and name == "shuffle"):
                object.__setattr__(self, name, whole_number(name, given, bound))
        if self.remainder is not None:
            one_of("remainder", self.remainder, ("drop", "carry", "pad"))
        if drop_remainder:
            if self.remainder not in (None, "drop"):
                raise SchemaError(
                    f"remainder={self.remainder!r} keeps what drop_remainder drops. Give only one."
                )
            object.__setattr__(self, "remainder", "drop")
        if self.batch_size is not None and self.batch_size % self.rows_multiple_of:
            raise SchemaError(
                f"batch_size is {self.batch_size}, which is no multiple of rows_multiple_of, "
                f"{self.rows_multiple_of}. That rounds only what tokens_per_batch gives, so correct batch_size."
            )
        if self.shard_index >= self.num_shards:
            raise SchemaError(
                f"shard_index is {self.shard_index}, but must be below num_shards, {self.num_shards}."
            )
        one_of("shard_by", self.shard_by, ("record", "batch"))
        if self.batch_shards > 1 and self.service is not None:
            raise SchemaError(
                "service= has no fixed order, so shards cannot share its batches. Leave shard_by out."
            )
        if self.start_batch and self.shuffle and self.seed is None:
            raise SchemaError(
                "start_batch needs a seed when shuffling, or the stream would not be the same. Pass seed=."
            )
        if self.service is not None and (self.cache is not None or self.start_batch or self.repeatable):
            raise SchemaError(
                "service= has no fixed order and no local pass, so it takes none of start_batch=, repeatable= "
                "and cache=. Drop one."
            )
        if self.service is not None and self.shuffle is True:
            raise SchemaError(
                "Service workers read their files from start to end, so shuffle=True does not go with service=. "
                "Shuffle in a buffer, as with shuffle=10_000."
            )

    @property
    def batch_shards(self) -> int:
        """Among how many shards each global batch is divided."""
        return self.num_shards if self.shard_by == "batch" else 1

    @property
    def order(self) -> Order:
        return (
            Order(self.shuffle)
            if self.shard_by == "batch"
            else Order(self.shuffle, self.num_shards, self.shard_index)
        )
