"""What a table holds, apart from whether a terminal or a browser draws it."""

from collections.abc import Sequence
from typing import NamedTuple

_CELL_WIDTH = 40
_BLOCKS, _ASCII_BLOCKS = " ▁▂▃▄▅▆▇█", " .:-=+*#@"


class Bars(NamedTuple):
    """A cell that is a small histogram, or two with the same bins."""

    series: Sequence[Sequence[float]]
    # What the bins are, such as their range.
    label: str = ""


class Grid(NamedTuple):
    """A column whose title starts with > is set to the right. A cell is `Bars`, or is shown as text."""

    columns: Sequence[str]
    rows: Sequence[Sequence[object]]


def draws_blocks(stream: object) -> bool:
    """Whether its encoding has them. A stream without one holds any text."""
    return "utf" in (getattr(stream, "encoding", None) or "utf").lower()


def sparkline(cell: Bars, blocks: bool) -> str:
    """The first series as text, in blocks or else in ASCII."""
    counts, marks = cell.series[0] if cell.series else [], _BLOCKS if blocks else _ASCII_BLOCKS
    top = max(counts, default=0)
    return "".join(marks[0 if not count else 1 + int((len(marks) - 2) * count / top)] for count in counts)


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def shortened(text: str, width: int = _CELL_WIDTH) -> str:
    return text if len(text) <= width else text[: width - 3] + "..."


def brief_value(value: object, width: int = _CELL_WIDTH) -> str:
    """A record's value, as `Source.head` gives it. Little more than `width` characters of it are looked at."""

    def written(each: object, room: int) -> str:
        if isinstance(each, list):
            text = ""
            for item in each:
                if len(text) > room:
                    break
                text += (", " if text else "") + written(item, room - len(text))
            return f"[{text}]"
        if isinstance(each, float):
            return f"{each:.7g}"
        return repr(each[:width] if isinstance(each, str | bytes) else each)

    return shortened(
        "" if value is None else value if isinstance(value, str) else written(value, width), width
    )
