"""Runs a command, keeps TensorFlow's noise out, and turns a user's mistake into a short message."""

import importlib
import logging
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress

from tfgraph.cli.arguments import make_parser
from tfgraph.errors import Error, printable

# 1 is left for a finding: drift, or damage.
_FAILED = 2
_INTERRUPTED = 130


@contextmanager
def _without_native_logs() -> Iterator[None]:
    """Some of TensorFlow's C++ logging ignores its own settings, so descriptor 2 is closed to it."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    before, real = sys.stderr, os.dup(2)
    with (
        open(os.devnull, "w") as nowhere,
        open(real, "w", buffering=1, errors="backslashreplace") as terminal,
    ):
        os.dup2(nowhere.fileno(), 2)
        sys.stderr = terminal if before is sys.__stderr__ else before
        try:
            yield
        finally:
            os.dup2(real, 2)
            sys.stderr = before


class _ToStderr(logging.Handler):
    """Looks up sys.stderr each time, since a progress bar stands in for it."""

    def emit(self, record: logging.LogRecord) -> None:
        print(printable(record.getMessage()), file=sys.stderr)


def main(argv: Sequence[str] | None = None) -> int:
    args = make_parser().parse_args(argv)
    log = logging.getLogger("tfgraph")
    log.handlers, log.propagate = [_ToStderr()], False
    with nullcontext() if args.debug else _without_native_logs(), warnings.catch_warnings():
        try:
            warnings.showwarning = lambda message, *_, **__: log.warning("Warning: %s", message)
            command = importlib.import_module(f"tfgraph.cli.commands.{args.command}")
            if not args.debug:
                for name in ("tensorflow", "absl"):
                    logging.getLogger(name).setLevel(logging.ERROR)
            return int(command.run(args) or 0)
        except KeyboardInterrupt:
            print("Interrupted.", file=sys.stderr)
            return _INTERRUPTED
        except BrokenPipeError:
            with suppress(OSError):
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return _FAILED
        except Error as error:
            if args.debug:
                raise
            print("Error:", "\n".join(map(printable, str(error).splitlines())), file=sys.stderr)
            return _FAILED
