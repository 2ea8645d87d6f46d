"""Runs a command, keeps TensorFlow's noise out, and turns a user's mistake into a short message."""

import importlib
import logging
import os
import sys
import traceback
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

from tfgraph.cli.arguments import make_parser
from tfgraph.errors import Error, printable
from tfgraph.releases import tensorflow_problem

# 1 is left for a finding: drift, or damage.
_FAILED = 2
_INTERRUPTED = 130

# The most characters that an unforeseen error's message gets.
_CRASH_TEXT = 300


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
    with ExitStack() as stack, warnings.catch_warnings():
        try:
            warnings.showwarning = lambda message, *_, **__: log.warning("Warning: %s", message)
            if not args.debug:
                stack.enter_context(_without_native_logs())
            if problem := tensorflow_problem():
                raise Error(problem)
            command = importlib.import_module(f"tfgraph.cli.commands.{args.command}")
            if not args.debug:
                for name in ("tensorflow", "absl"):
                    logging.getLogger(name).setLevel(logging.ERROR)
            status = int(command.run(args) or 0)
            # At exit, a failed write would be past the reach of the handlers below.
            sys.stdout.flush()
            return status
        except KeyboardInterrupt:
            print("Interrupted.", file=sys.stderr)
            return _INTERRUPTED
        except BrokenPipeError:
            with suppress(OSError):
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return _FAILED
        except (Exception, SystemExit) as error:
            # A pipeline file may exit with a status of its own, unless that would read as a finding.
            if isinstance(error, SystemExit) and isinstance(error.code, int | None) and error.code != 1:
                raise
            print(traceback.format_exc().rstrip() if args.debug else _describe(error), file=sys.stderr)
            return _FAILED


def _describe(error: BaseException) -> str:
    if isinstance(error, Error):
        return "Error: " + "\n".join(map(printable, str(error).splitlines()))
    text = printable(" ".join(str(error).split()))[:_CRASH_TEXT]
    cause = type(error).__name__ + (f": {text}" if text else "")
    return f"Error: the command failed unexpectedly ({cause}). Run it with --debug to see where."
