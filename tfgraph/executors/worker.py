"""What runs on a worker. A task changes nothing outside it, so an executor may run one again."""

import importlib
import os
import pickle
import threading
import traceback
from collections.abc import Mapping
from typing import Any, NamedTuple

from tfgraph import private_tf, storage
from tfgraph.errors import Error, SchemaError
from tfgraph.graph_errors import python_errors
from tfgraph.native.library import has_native_ops

FORKED = (
    "The executor's processes are forked, and TensorFlow hangs in a copy of a process that has used it. Start them "
    'afresh, as with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")), and put the script\'s work '
    'under `if __name__ == "__main__":`.'
)
_KEPT_JOBS = 2

_lock, _is_forked = threading.Lock(), threading.Event()
# By key, with the latest last: a job's pickle, and those of its opened copies that no thread is using.
_jobs: dict[str, tuple[bytes, list[tuple[Any, Any]]]] = {}

if os.name == "posix":
    os.register_at_fork(after_in_child=lambda: _is_forked.set() if private_tf.has_started() else None)


class Outcome(NamedTuple):
    value: Any = None
    # By record id: what the task has skipped.
    faults: Mapping[int, str] = {}
    error: Error | None = None
    # The traceback of an error that was not tfgraph's own.
    trace: str = ""


def installation() -> str:
    """What a worker must have in common with its client, since blocks and tensors pass between them."""
    version = importlib.import_module("tfgraph").__version__
    return f"tfgraph {version} {'with' if has_native_ops() else 'without'} native ops"


def in_short(error: BaseException) -> str:
    return f"{type(error).__name__}: {storage.reason(error)[:300]}".rstrip(".: ")


def forget(key: str) -> None:
    _jobs.pop(key, None)


def _opened(job: bytes) -> tuple[Any, Any]:
    try:
        files, make = pickle.loads(job)
    except (ImportError, AttributeError) as error:
        raise SchemaError(
            f"A worker lacks some code that the steps use ({in_short(error)}). Install it there, or send a module of "
            "your own along, with cloudpickle.register_pickle_by_value(module)."
        ) from None
    return files, make and make()


def _outcome(key: str, client: str, job: bytes | None, task: bytes) -> Outcome | None:
    if _is_forked.is_set():
        raise SchemaError(FORKED)
    if client != installation():
        raise SchemaError(
            f"A worker has {installation()}, but the client has {client}. Install the same on both."
        )
    with _lock:
        if not (known := _jobs.pop(key, None) or (job and (job, []))):
            return None
        _jobs[key] = job, idle = known
        for each in list(_jobs)[:-_KEPT_JOBS]:
            forget(each)
        files, work = idle.pop() if idle else _opened(job)
    function, arguments = pickle.loads(task)
    outcome = Outcome(function(files, work, *arguments), files.source.faults.taken())
    idle.append((files, work))
    return outcome


def run(key: str, client: str, job: bytes | None, task: bytes) -> bytes | None:
    """A pickled Outcome. None if the `job` with that `key` was not sent along, and this worker lacks it."""
    try:
        with python_errors():
            outcome = _outcome(key, client, job, task)
        return outcome and pickle.dumps(outcome)
    except Error as error:
        return pickle.dumps(Outcome(error=error))
    except Exception as error:
        failure = Error(f"A worker failed ({in_short(error)}). Try it without the executor.")
        return pickle.dumps(Outcome(error=failure, trace=traceback.format_exc()))
