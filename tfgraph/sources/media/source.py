"""A table in memory with a row for each photo or clip, whose bytes stay in their files until they are needed."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from tfgraph.errors import DataError, quote, quote_all
from tfgraph.limits import Limits
from tfgraph.order.ids import INDEX_MASK
from tfgraph.order.order import Order
from tfgraph.sources import blocks
from tfgraph.sources.blocks import Block
from tfgraph.sources.decoder import Decoder
from tfgraph.sources.faults import BadRecord
from tfgraph.sources.files.data_file import DataFile
from tfgraph.sources.files.versions import FileVersion
from tfgraph.sources.media.decoder import MediaDecoder
from tfgraph.sources.media.files import MediaFiles
from tfgraph.sources.reader import Wanted
from tfgraph.sources.reading import Reading
from tfgraph.sources.source import Request
from tfgraph.sources.table_options import Inference, TableOptions
from tfgraph.sources.tables.leaves import Piece
from tfgraph.sources.tables.rows import TableBlock
from tfgraph.sources.tables.source import TableSource
from tfgraph.sources.tables.typed import MemoryReader

PATH = "path"


class MediaReader(MemoryReader):
    """`key` is that of the files' bytes, and `tables` are the files from which the other `columns` come."""

    def __init__(
        self,
        kind: str,
        key: str,
        files: MediaFiles,
        sizes: np.ndarray,
        columns: Mapping[str, pa.Array],
        limits: Limits,
        tables: Sequence[str] = (),
        problems: Mapping[str, str] | None = None,
    ) -> None:
        empty = pa.repeat(pa.scalar(b""), len(files))
        super().__init__(pa.table({key: empty, PATH: files.paths, **columns}), problems or {}, limits)
        self.kind, self.key, self.files, self.sizes, self.tables = kind, key, files, sizes, tables

    @property
    def name(self) -> str:
        return quote(self.files.given_root or ".")

    def where(self, index: int) -> str:
        return quote(self.files[index])

    def contents(self) -> object:
        return self.files.digest()

    def conformed(self, piece: Piece, first_id: int, wanted: Wanted) -> Iterator[Block | BadRecord]:
        """A block's size counts the files that will be read for it."""
        for each in super().conformed(piece, first_id, wanted):
            if isinstance(each, TableBlock) and self.key in wanted.features:
                each = replace(each, sizes=each.sizes + self.sizes[each.ids & INDEX_MASK])
            yield each


class MediaSource(TableSource):
    """With a `refusal`, the files cannot be read, which is an error only where they are needed.

    `stated` has the width and the height that each photo must have, or zeros.
    """

    def __init__(
        self,
        reader: MediaReader,
        how: Inference,
        refusal: str | None = None,
        stated: np.ndarray | None = None,
    ) -> None:
        super().__init__([reader], TableOptions(), how)
        self._key, self._files, self._refusal, self._stated = reader.key, reader.files, refusal, stated
        self.set_folders([reader.files.root])
        size = int(reader.sizes.sum())
        # To the engine, all are one file.
        self._whole = DataFile(
            reader.files.root,
            reader.files.given_root,
            "",
            "",
            FileVersion(size),
            parts=(reader.tables, reader.files),
        )
        self._found = self._found._replace(
            row_bytes={**self._found.row_bytes, self._key: size / max(len(reader.files), 1) + 1},
            repeated=self._found.repeated - {self._key},
        )
        if refusal and self._key in self.schema:
            self.unreadable = {**self.unreadable, self._key: refusal}

    @property
    def data_files(self) -> list[DataFile]:
        return [self._whole]

    def decoder(self, request: Request) -> Decoder:
        table = super().decoder(request)
        if self._key not in request.features:
            return table
        if self._refusal:
            raise DataError(self._refusal)
        return MediaDecoder(table, self._key, self._files, self.limits, self._stated)

    def reading(self, order: Order, wanted: Wanted) -> Reading:
        """Its blocks are cheap to hold, so a permutation draws many at once."""
        return super().reading(order, wanted._replace(rows=max(wanted.rows, blocks.USUAL_ROWS)))

    def describe(self, record_id: int) -> str:
        """It needs no reader, which an executor's workers lack."""
        return quote(self._files[record_id & INDEX_MASK])

    def fingerprint(self) -> str:
        states = hashlib.sha256(self._files.states().tobytes()).hexdigest()
        return repr([super().fingerprint(), str(self._files.root), states])

    def __repr__(self) -> str:
        return f"<Source of {len(self._files)} files with {quote_all(self.schema)}>"
