"""Bounds that turn a runaway allocation into a quick error."""

from dataclasses import dataclass, fields

from tfgraph.errors import whole_number


@dataclass(frozen=True, kw_only=True)
class Limits:
    """Bounds on sizes, past which comes an error before the memory is taken.

    Pass one as `limits=` to `read`, and to `Pipeline.compile` or `fit`.

    Args:
        record_bytes: The size of one TFRecord, photo or clip, for `read`. For `compile`, that of a file that `Open`
            reads, what a decoded tensor claims beyond the values that it stores, and the bytes that a clip
            decodes to, before and after resampling.
        member_bytes: The size of one tar member, unpacked. For `read`.
        image_pixels: One image's height times its width. For `compile`.
        batch_elements: The values in one feature of a padded, packed or one-hot batch. For `compile`.
        features: The number of keys in an inferred schema, and of a table's columns. For `read`.
        line_bytes: The length of a row of CSV, JSONL or text, with any quoted line breaks. For `read`.
        distinct_values: Those that one fitted step counts; a long string is one more for each 128 bytes. For `fit`.
        nesting: How deep the lists and structs of a table or of JSONL go. For `read`.
        held_bytes: The columns that `windows`, or a split by order or by strata, holds in memory; and the size
            of a COCO file or of a folder's metadata. For `read`.
        side_table_bytes: The columns that one `Lookup` stores with the steps. For the `read` of its table.
    """

    record_bytes: int = 2**28
    member_bytes: int = 2**28
    image_pixels: int = 2**27
    batch_elements: int = 2**30
    features: int = 50_000
    line_bytes: int = 2**26
    nesting: int = 32
    distinct_values: int = 2**22
    held_bytes: int = 2**31
    side_table_bytes: int = 2**28

    def __post_init__(self) -> None:
        for field in fields(self):
            whole_number(f"Limits: {field.name}", getattr(self, field.name), 1)

    def exceeded(self, name: str) -> str:
        """The end of a message about something past a limit.

        Args:
            name: The limit, such as "record_bytes".
        """
        return (
            f"over the limit of {getattr(self, name)}. If that is intended, pass "
            f"limits=tg.Limits({name}=...), or --limit {name}=... to the command."
        )
