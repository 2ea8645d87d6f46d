"""Small rows that all have one size, as a table's do. They lie end to end, and need no index.

Reading each at its own place would cost more than the rest of an epoch. So many are picked in one sweep of the file.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from tfgraph.dataset.cache.container import CHUNK_BYTES, FIXED, Array, Draft, Part, damaged, verified
from tfgraph.errors import DataError
from tfgraph.sources.files.streams import READ_ERRORS, opened
from tfgraph.sources.files.versions import FileVersion, status

# Larger rows are worth a read of their own.
LARGEST_ROW_BYTES = 2**12
# A sweep reads the file in pieces that the processor's cache can hold.
_PIECE_BYTES = 2**19
# Reading this many bytes in vain costs less than another call.
_GAP_BYTES = 2**14


def _row_type(dtypes: Sequence[np.dtype], widths: Sequence[int]) -> np.dtype:
    return np.dtype(
        [(str(n), dtype, (width,)) for n, (dtype, width) in enumerate(zip(dtypes, widths, strict=True))]
    )


class FixedRows:
    """The file had the status `version` and the checksum `crc` when it was last known to be whole."""

    def __init__(
        self,
        path: str,
        count: int,
        dtypes: Sequence[np.dtype],
        widths: Sequence[int],
        version: FileVersion,
        crc: int,
    ) -> None:
        self.path, self._count, self._version, self._crc = path, count, version, crc
        self._row_type = _row_type(dtypes, widths)
        self.mean_bytes = self._row_type.itemsize

    def __len__(self) -> int:
        return self._count

    def arrays(self, rows: np.ndarray) -> list[np.ndarray]:
        """The flat values of each array, in rows that `at` gave."""
        fields = rows.view(self._row_type)
        return [np.ascontiguousarray(fields[name]).ravel() for name in self._row_type.names or ()]

    def at(self, numbers: np.ndarray) -> np.ndarray:
        """Those rows, each as one item of bytes."""
        try:
            found = self._swept(numbers)
            if not status(self.path).same_status(self._version):
                # Another writer may have put an equal file in its place.
                if (now := verified(self.path)) is None or now[0].crc != self._crc:
                    raise DataError(damaged(self.path))
                self._version = now[1]
                return self.at(numbers)
        except READ_ERRORS:
            raise DataError(damaged(self.path)) from None
        return found

    def _swept(self, numbers: np.ndarray) -> np.ndarray:
        size, kind = self.mean_bytes, np.dtype((np.void, self.mean_bytes))
        # NumPy sorts 16 bits in linear time.
        shift = max((_PIECE_BYTES // size).bit_length() - 1, self._count.bit_length() - 16)
        pieces = (numbers >> shift).astype(np.uint16)
        order, found = np.argsort(pieces, kind="stable"), np.empty(len(numbers), kind)
        with opened(self.path) as file:

            def read(first: int, count: int) -> bytes:
                file.seek(first * size)
                if len(data := file.read(count * size)) < count * size:
                    raise EOFError
                return data

            for start, stop in pairwise([0, *np.unique(np.bincount(pieces).cumsum()).tolist()]):
                if not len(own := numbers.take(places := order[start:stop])):
                    continue
                first, span = int(own.min()), int(own.max()) - int(own.min()) + 1
                if span * size <= _GAP_BYTES * len(own):
                    found[places] = np.frombuffer(read(first, span), kind).take(own - first)
                else:
                    found[places] = np.frombuffer(b"".join([read(each, 1) for each in own.tolist()]), kind)
        return found


class FixedDraft(Draft):
    version = FIXED
    widths: list[int]

    def __init__(self, path: str, dtypes: list[np.dtype], widths: list[int]) -> None:
        super().__init__(path, dtypes)
        self.widths = widths

    def add(self, part: Part) -> None:
        count, arrays = part
        rows = np.empty(count, _row_type(self.dtypes, self.widths))
        for number, (array, width) in enumerate(zip(arrays, self.widths, strict=True)):
            rows[str(number)] = array.values[array.bounds[0] : array.bounds[-1]].reshape(count, width)
        self._write(rows.tobytes())
        self._rows += count

    def parts(self) -> Iterator[Part]:
        self._file.close()
        rows = FixedRows(self.path, self._rows, self.dtypes, self.widths, status(self.path), self._crc)
        for start in range(0, len(rows), step := CHUNK_BYTES // rows.mean_bytes):
            bounds = np.arange(count := min(step, len(rows) - start) + 1)
            arrays = rows.arrays(rows.at(start + bounds[:-1]))
            yield (
                count - 1,
                [Array(each, bounds * width) for each, width in zip(arrays, self.widths, strict=True)],
            )
