"""A record's id is one int64: its file's number in the source, and its index in that file."""

ID_BITS = 40
INDEX_MASK = (1 << ID_BITS) - 1


def first_id(file: int) -> int:
    return file << ID_BITS


def file_and_index(record_id: int) -> tuple[int, int]:
    return divmod(record_id, 1 << ID_BITS)


def file_id(file: int) -> int:
    """The id under which a fault of the whole file counts. No record has it."""
    return first_id(file + 1) - 1
