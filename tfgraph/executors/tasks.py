"""Gives tasks to an executor, a bounded number at a time, and takes their results in order."""

import pickle
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from dataclasses import dataclass
from typing import Any, NamedTuple

from tfgraph.errors import Error, SchemaError
from tfgraph.executors import worker
from tfgraph.executors.files import Files
from tfgraph.executors.pickling import pickled
from tfgraph.order.ids import INDEX_MASK

# What a task's result should stay near.
RESULT_BYTES = 2**23
# The tasks that are under way, and the results that wait their turn, take about so much, or are only two.
_BYTES_IN_FLIGHT = 2**29
# For an executor that does not say how many workers it has.
_MOST_TASKS = 512
# A larger job goes with the first tasks, and then only with those that a worker turns down for lack of it.
_SMALL_JOB_BYTES = 2**18


class Task(NamedTuple):
    """A worker calls `function` with its Files, what the job has made there, and the `arguments`."""

    function: Callable[..., Any]
    arguments: tuple[object, ...]
    # If it reads a range of a file: the number of that. Damage ends a file, so its later ranges are then dropped.
    file: int | None = None


@dataclass
class _Call:
    """Without a `task`, its future holds a result that needed none."""

    future: Future[bytes | None]
    task: bytes = b""
    file: int | None = None
    job_bytes: int = 0

    @property
    def was_turned_down(self) -> bool:
        future = self.future
        return future.done() and not future.cancelled() and not future.exception() and future.result() is None


def check_executor(executor: object) -> None:
    if not isinstance(executor, Executor):
        fix = "Pass client.get_executor()" if hasattr(executor, "get_executor") else "Pass a pool, or Dask's"
        raise SchemaError(f"executor= takes a concurrent.futures.Executor, not {executor!r}. {fix}.")
    if (context := getattr(executor, "_mp_context", None)) and context.get_start_method() == "fork":
        raise SchemaError(worker.FORKED)


def ready(value: object) -> bytes:
    """For `Workers.map`, a result that only has to keep its place among the others."""
    return pickle.dumps(worker.Outcome(value))


def _failure(error: Exception) -> Error:
    if isinstance(error, BrokenExecutor):
        return Error(
            "A worker has died, which breaks its pool, so nothing was kept. If memory ran out, start a new pool with "
            'fewer workers. If none could start, put the script\'s work under `if __name__ == "__main__":`.'
        )
    return Error(
        f"The executor could not run a task ({worker.in_short(error)}). Check that its workers are up, and have "
        "tfgraph and enough memory."
    )


class Workers:
    """An executor with one job. Each worker calls `make` once for each of its threads, and keeps what that gives."""

    def __init__(self, executor: Executor, files: Files, make: Callable[[], object] | None) -> None:
        self._executor, self._faults = executor, files.source.faults
        self._key, self._job, self._has_answered = uuid.uuid4().hex, pickled((files, make)), False
        count = getattr(executor, "_max_workers", None)
        self._most_tasks = 2 * count + 2 if isinstance(count, int) else _MOST_TASKS
        self._queues: list[deque[_Call]] = []

    def close(self) -> None:
        """Cancels the tasks that have not begun."""
        for queue in self._queues:
            while queue:
                queue.pop().future.cancel()
        worker.forget(self._key)

    def map(self, tasks: Iterable[Task | bytes]) -> Iterator[Any]:
        """The results in order. The faults that the tasks have skipped go to the source's account."""
        damaged = None
        for file, data in self._in_order(tasks):
            if file is not None and file == damaged:
                continue
            value, faults, error, trace = pickle.loads(data)
            if error:
                raise error from Exception(f"On the worker:\n{trace}") if trace else None
            for record_id in sorted(faults):
                self._faults.report(record_id, faults[record_id])
                damaged = file if record_id & INDEX_MASK == INDEX_MASK else damaged
            yield value

    def _submitted(self, task: bytes, file: int | None, with_job: bool) -> _Call:
        job = self._job if with_job else None
        try:
            future = self._executor.submit(worker.run, self._key, worker.installation(), job, task)
        except Exception as error:
            raise _failure(error) from None
        return _Call(future, task, file, len(job or b""))

    def _call(self, task: Task | bytes) -> _Call:
        if isinstance(task, Task):
            with_job = len(self._job) <= _SMALL_JOB_BYTES or not self._has_answered
            return self._submitted(pickle.dumps(task[:2]), task.file, with_job)
        call = _Call(Future())
        call.future.set_result(task)
        return call

    def _calls(self, tasks: Iterable[Task | bytes]) -> Iterator[_Call]:
        """A fault that the client meets in reading waits its turn behind the earlier results."""
        try:
            yield from map(self._call, tasks)
        except Error as error:
            failed = _Call(Future())
            failed.future.set_exception(error)
            yield failed

    def _in_order(self, tasks: Iterable[Task | bytes]) -> Iterator[tuple[int | None, bytes]]:
        queue, largest = deque[_Call](), 0
        self._queues.append(queue)

        def is_full() -> bool:
            size = sum(len(each.task) + each.job_bytes + (largest or RESULT_BYTES) for each in queue)
            return len(queue) >= self._most_tasks or (len(queue) > 1 and size > _BYTES_IN_FLIGHT)

        for call in self._calls(tasks):
            queue.append(call)
            while queue and (queue[0].future.done() or is_full()):
                yield (found := self._first(queue))
                largest = max(largest, len(found[1]))
        while queue:
            yield self._first(queue)

    def _first(self, queue: deque[_Call]) -> tuple[int | None, bytes]:
        while not queue[0].future.done() or queue[0].was_turned_down:
            running = [each for each in queue if not each.future.done()]
            room = _BYTES_IN_FLIGHT - sum(each.job_bytes for each in running)
            for number, call in enumerate(list(queue)):
                if call.was_turned_down and (room > 0 or not number):
                    queue[number] = again = self._submitted(call.task, call.file, with_job=True)
                    running, room = [*running, again], room - again.job_bytes
            wait({each.future for each in (queue[0], *running)}, return_when=FIRST_COMPLETED)
        call, self._has_answered = queue.popleft(), True
        try:
            return call.file, call.future.result() or b""
        except Exception as error:
            if not call.task:
                raise
            raise _failure(error) from None
