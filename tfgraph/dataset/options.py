"""The arguments of `Preprocessor.dataset`, checked."""

from dataclasses import dataclass

from tfgraph import storage
from tfgraph.errors import SchemaError, whole_number
from tfgraph.monitor.monitor import Monitor


@dataclass(frozen=True, kw_only=True)
class Options:
    batch_size: int | None = None
    tokens_per_batch: int | None = None
    shuffle: int = 0
    seed: int | None = None
    epochs: int | None = 1
    repeatable: bool = False
    drop_remainder: bool = False
    device: object = None
    monitor: Monitor | None = None
    cache: storage.PathLike | None = None
    start_batch: int = 0
    num_shards: int = 1
    shard_index: int = 0
    service: str | None = None

    def __post_init__(self) -> None:
        if (self.batch_size is None) == (self.tokens_per_batch is None):
            raise SchemaError("Give either batch_size or tokens_per_batch.")
        if self.shuffle is True:
            raise SchemaError(
                "shuffle is the number of records in the buffer, such as shuffle=10_000, not True."
            )
        object.__setattr__(self, "shuffle", self.shuffle or 0)
        least = {"batch_size": 1, "tokens_per_batch": 1, "seed": None, "epochs": 0}
        for name, bound in (
            least | {"shuffle": 0, "start_batch": 0, "num_shards": 1, "shard_index": 0}
        ).items():
            if name not in least or getattr(self, name) is not None:
                object.__setattr__(self, name, whole_number(name, getattr(self, name), bound))
        if self.shard_index >= self.num_shards:
            raise SchemaError(
                f"shard_index is {self.shard_index}, but must be below num_shards, {self.num_shards}."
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
