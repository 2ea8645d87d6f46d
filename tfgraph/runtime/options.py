"""The arguments of `Preprocessor.dataset`, checked."""

from dataclasses import dataclass
from typing import Any

from tfgraph import storage
from tfgraph.errors import SchemaError, whole_number
from tfgraph.lower.widths import static_widths
from tfgraph.monitor.monitor import Monitor
from tfgraph.plan import nodes
from tfgraph.plan.padding import Buckets
from tfgraph.plan.program import Program, padded_inputs


@dataclass(frozen=True, kw_only=True)
class Options:
    batch_size: int | None = None
    tokens_per_batch: int | None = None
    shuffle: int = 0
    seed: int | None = None
    epochs: int | None = 1
    drop_remainder: bool = False
    device: Any = None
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

    def rows_per_batch(self, program: Program) -> list[int]:
        """One number, or one for each bucket."""
        widths = bucket_edges(program)
        if self.batch_size is not None:
            return [self.batch_size] * max(len(widths), 1)
        assert self.tokens_per_batch is not None
        if not widths:
            found = [static_widths(task, position)[0] for task, position in padded_inputs(program.device)]
            if not found or None in found:
                raise SchemaError(
                    "tokens_per_batch needs known widths: Buckets, Pack or FixedLength. Or give batch_size."
                )
            widths = [max(*found, 1)]
        if self.tokens_per_batch < widths[-1]:
            raise SchemaError(
                f"tokens_per_batch is {self.tokens_per_batch}, less than one row of {widths[-1]}. Raise it."
            )
        return [self.tokens_per_batch // width for width in widths]


def bucket_edges(program: Program) -> list[int]:
    op = program.grouping.op if program.grouping else None
    strategy = op.widths[0].strategy if isinstance(op, nodes.Densify) else None
    return list(strategy.boundaries) if isinstance(strategy, Buckets) else []
