"""What `read` was told about a table. It needs no pyarrow."""

import codecs
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Literal, NamedTuple, TypeAlias

from tfgraph.errors import SchemaError, one_of, quote, whole_number
from tfgraph.limits import Limits
from tfgraph.schema import Schema
from tfgraph.sources.faults import Faults
from tfgraph.sources.formats import MEDIA_FORMATS, TABLE_FORMATS

# As a delimiter, any run of spaces and tabs. pandas writes it so too.
WHITE_SPACE = r"\s+"
# By default, so many records show the schema. In CSV and JSON, so many bytes of them do.
SAMPLE_RECORDS, SAMPLE_BYTES = 10_000, 2**30
SampleSize: TypeAlias = int | Literal["auto"] | None

_CSV = ("csv", "tsv", "dat")
# By option: the formats that it is for, and those in words. The others are for CSV alone.
_USES = {
    "sheet": (("xlsx",), "Excel files"),
    "encoding": ((*_CSV, "json", "jsonl", "text"), "CSV and other text"),
    "skip_rows": ((*_CSV, "json", "jsonl", "text", "xlsx"), "CSV, Excel and other text"),
    **dict.fromkeys(("missing", "names", "header"), ((*_CSV, "xlsx"), "CSV and Excel")),
}


@dataclass(frozen=True)
class TableOptions:
    format: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    skip_rows: int = 0
    missing: str | Iterable[str] | None = None
    encoding: str = "utf-8"
    names: Iterable[str] | None = None
    quoted: bool | None = None
    header: bool | None = None
    thousands: str | None = None
    escape: str | None = None
    sheet: str | int | None = None

    def __post_init__(self) -> None:
        if self.format is not None:
            one_of("read: format", self.format, [*TABLE_FORMATS, *MEDIA_FORMATS])
        if self.header is not None and not isinstance(self.header, bool):
            raise SchemaError(
                f"read: header must be True or False, not {self.header!r}. To pass over lines above it, use skip_rows=."
            )
        if not isinstance(self.sheet, str | None):
            whole_number("read: sheet", self.sheet)
        whole_number("read: skip_rows", self.skip_rows)
        self._check_marks()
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

    def _check_marks(self) -> None:
        for name, choices in ("decimal", ".,"), ("thousands", ".,' "):
            if getattr(self, name) is not None:
                one_of(f"read: {name}", getattr(self, name), tuple(choices))
        if self.decimal is not None and self.decimal == self.thousands:
            raise SchemaError(
                f'read: decimal= and thousands= are both "{self.decimal}". Give only one of them.'
            )
        for name, most, example in ("delimiter", 8, '";", "\\t", "::" or r"\\s+"'), ("escape", 1, '"\\\\"'):
            given = getattr(self, name)
            is_text = isinstance(given, str) and 0 < len(given) <= most and given.isascii()
            if given is not None and not (is_text and set(given).isdisjoint('"\r\n')):
                size = "one ASCII character" + " or a few" * (most > 1)
                raise SchemaError(f"read: {name} must be {size}, such as {example}, not {given!r}.")

    @property
    def decimal_mark(self) -> str | None:
        return self.decimal or {".": ",", ",": "."}.get(self.thousands or "")

    def check_use(self, formats: Collection[str], what: str) -> None:
        """An option that has no effect would hide a mistake."""
        for each in fields(self):
            usable, kinds = _USES.get(each.name, (_CSV, "CSV"))
            if (
                each.name != "format"
                and getattr(self, each.name) != each.default
                and not {*usable} & {*formats}
            ):
                raise SchemaError(f"read: {each.name}= is for {kinds}, but this is {what}. Leave it out.")


class Inference(NamedTuple):
    """What `read` was told that holds for every format."""

    schema: Schema | None
    sample: SampleSize
    faults: Faults
    limits: Limits

    @property
    def records(self) -> int | None:
        """Those of the sample, where it is not measured in bytes."""
        return SAMPLE_RECORDS if self.sample == "auto" else self.sample


def is_in_memory(data: object) -> bool:
    """A dict of columns, a list of dicts, a DataFrame, an Arrow table, or a dataset of pyarrow or Hugging Face."""
    if isinstance(data, list | tuple):
        return bool(data) and all(isinstance(each, Mapping) for each in data)
    return isinstance(data, Mapping) or (
        any(
            hasattr(type(data), name)
            for name in (
                "__arrow_c_stream__",
                "__dataframe__",
                "with_format",
                "get_fragments",
                "collect_schema",
            )
        )
        and not hasattr(type(data), "to_frame")
    )
