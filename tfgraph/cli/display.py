"""Terminal output. Whatever comes from a file is shown as plain text, never as markup or escapes."""

import importlib.util
import shlex
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from tfgraph.errors import printable
from tfgraph.grids import counted as counted
from tfgraph.sources.progress import progress as progress

_PIPED_WIDTH = 200


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Rich would exit with the status 1, which here means a finding."""
        raise BrokenPipeError


def _console() -> Console:
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    return _Console(
        markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else _PIPED_WIDTH
    )


def say(text: str = "", style: str = "") -> None:
    """A newline starts a line, so pass each name within `text` through `printable` first."""
    _console().print(Text("\n".join(map(printable, text.split("\n"))), style), soft_wrap=True)


def heading(text: str) -> None:
    say(f"\n{printable(text)}", "bold")


def table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A column whose title starts with > is set to the right."""
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for title in columns:
        grid.add_column(title.lstrip(">"), justify="right" if title[:1] == ">" else "left", overflow="fold")
    for row in rows:
        grid.add_row(*(Text(printable(str(cell))) for cell in row))
    _console().print(grid)


def tensorboard_hint(logdir: str) -> None:
    program = Path(sys.executable).with_name("tensorboard")
    shown = str(program.relative_to(Path.cwd())) if program.is_relative_to(Path.cwd()) else "tensorboard"
    say(f"\nSee it with: {shown} --logdir {printable(shlex.quote(logdir))}")
    if importlib.util.find_spec("tensorboard") is None:
        say("TensorBoard, the extra `tensorboard`, is not installed. Add it with: pip install tensorboard")
