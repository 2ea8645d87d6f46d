"""Records that Python has read in large pieces. They stay in those until a shuffle takes them apart."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from tfgraph.sources.blocks import ObjectBlock
from tfgraph.sources.tfrecord.frames import FRAME_BYTES, HEADER_BYTES

_ALIGNMENT = 64


class FramedBlock(ObjectBlock):
    """`pieces` hold the records' whole frames, and nothing else."""

    def __init__(self, ids: np.ndarray, sizes: np.ndarray, pieces: Sequence[memoryview]) -> None:
        self.ids, self.sizes, self.pieces = ids, sizes, pieces

    def __reduce__(self) -> tuple[object, ...]:
        return ObjectBlock, (self.ids, self.sizes, self.items)

    def starts(self) -> np.ndarray:
        """Where each record begins in the joined pieces."""
        found: np.ndarray = (self.sizes + FRAME_BYTES).cumsum() - self.sizes - (FRAME_BYTES - HEADER_BYTES)
        return found

    @cached_property
    def items(self) -> np.ndarray:  # type: ignore[override]
        data, starts = b"".join(self.pieces), self.starts()
        bounds = zip(starts.tolist(), (starts + self.sizes).tolist(), strict=True)
        return np.fromiter([data[start:stop] for start, stop in bounds], object, len(self))

    def take(self, rows: np.ndarray | slice) -> Any:
        if not isinstance(rows, slice) or "items" in vars(self):
            return super().take(rows)
        start, size = (
            int(each.sum()) + FRAME_BYTES * len(each) for each in (self.sizes[: rows.start], self.sizes[rows])
        )
        pieces = []
        for piece in self.pieces:
            if own := piece[max(start, 0) : max(start + size, 0)]:
                pieces.append(own)
            start -= len(piece)
        return FramedBlock(self.ids[rows], self.sizes[rows], pieces)

    def followed_by(self, others: Sequence[ObjectBlock]) -> Any:
        framed = [each for each in (self, *others) if isinstance(each, FramedBlock)]
        if len(framed) <= len(others):
            return super().followed_by(others)
        ids, sizes = (np.concatenate([getattr(each, name) for each in framed]) for name in ("ids", "sizes"))
        return FramedBlock(ids, sizes, [piece for each in framed for piece in each.pieces])


def _aligned(pieces: Sequence[memoryview]) -> np.ndarray:
    """Joins them at an address at which TensorFlow takes them without another copy."""
    size = sum(map(len, pieces))
    room = np.empty(size + _ALIGNMENT, np.uint8)
    out = room[-room.ctypes.data % _ALIGNMENT :][:size]
    return np.concatenate([np.frombuffer(each, np.uint8) for each in pieces], out=out) if size else out


def in_one_array(block: ObjectBlock) -> tuple[np.ndarray, np.ndarray]:
    """The bytes of its records in one array, and their locations in that."""
    if isinstance(block, FramedBlock):
        data, starts = _aligned(block.pieces), block.starts()
    else:
        data, starts = np.frombuffer(b"".join(block.items), np.uint8), block.sizes.cumsum() - block.sizes
    return data, np.stack([block.ids, starts, block.sizes, np.zeros_like(starts)], 1)
