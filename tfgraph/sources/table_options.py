"""What `read` was told about a table. It needs no pyarrow."""

import codecs
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, fields
from typing import NamedTuple

from tfgraph.errors import SchemaError, one_of, quote, whole_number
from tfgraph.limits import Limits
from tfgraph.schema import Schema
from tfgraph.sources.faults import Faults
from tfgraph.sources.formats import TABLE_FORMATS

_TEXTS = tuple(name for name, each in TABLE_FORMATS.items() if not each.magic)


@dataclass(frozen=True)
class TableOptions:
    format: str | None = None
    delimiter: str | None = None
    decimal: str = "."
    skip_rows: int = 0
    missing: str | Iterable[str] | None = None
    encoding: str = "utf-8"
    names: Iterable[str] | None = None
    quoted: bool = True
    header: bool | None = None

    def __post_init__(self) -> None:
        if self.format is not None:
            one_of("read: format", self.format, TABLE_FORMATS)
        if self.header is not None and not isinstance(self.header, bool):
            raise SchemaError(
                f"read: header must be True or False, not {self.header!r}. To pass over lines above it, use skip_rows=."
            )
        one_of("read: decimal", self.decimal, ".,")
        whole_number("read: skip_rows", self.skip_rows)
        delimiter = self.delimiter
        if delimiter is not None and not (
            isinstance(delimiter, str)
            and len(delimiter) == 1
            and delimiter.isascii()
            and delimiter not in '"\r\n'
        ):
            raise SchemaError(
                f'read: delimiter must be one ASCII character, such as ";" or "\\t", not {delimiter!r}.'
            )
        if self.missing is not None:
            words = [self.missing] if isinstance(self.missing, str | int | float) else self.missing
            object.__setattr__(self, "missing", tuple(map(str, words)))
        if self.names is not None:
            names = (self.names,) if isinstance(self.names, str) else tuple(self.names)
            if not names or not all(isinstance(each, str) for each in names):
                raise SchemaError(
                    f"read: names takes a list with a name for each column, not {self.names!r}."
                )
            object.__setattr__(self, "names", names)
        try:
            codecs.getincrementaldecoder(self.encoding)
        except (LookupError, TypeError):
            raise SchemaError(
                f'read: there is no encoding {quote(self.encoding)}. Use one such as "utf-8", "cp1252" or "utf-16".'
            ) from None

    def check_use(self, formats: Collection[str], what: str) -> None:
        """An option that has no effect would hide a mistake."""
        for each in fields(self):
            usable = _TEXTS if each.name in ("skip_rows", "encoding") else ("csv", "tsv")
            if (
                each.name != "format"
                and getattr(self, each.name) != each.default
                and not {*usable} & {*formats}
            ):
                kinds = "CSV and other text" if usable == _TEXTS else "CSV"
                raise SchemaError(f"read: {each.name}= is for {kinds}, but this is {what}. Leave it out.")


class Inference(NamedTuple):
    """What `read` was told that holds for every format."""

    schema: Schema | None
    sample: int | None
    faults: Faults
    limits: Limits


def is_in_memory(data: object) -> bool:
    """A dict of columns, a list of dicts, a DataFrame, an Arrow table or a Hugging Face dataset."""
    if isinstance(data, list | tuple):
        return bool(data) and all(isinstance(each, Mapping) for each in data)
    return isinstance(data, Mapping) or (
        any(hasattr(type(data), name) for name in ("__arrow_c_stream__", "__dataframe__", "with_format"))
        and not hasattr(type(data), "to_frame")
    )
