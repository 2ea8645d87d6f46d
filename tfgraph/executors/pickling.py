"""Pickles a job for the workers, with the user's functions and without data that lies in memory."""

import io
from typing import Any, NoReturn

import cloudpickle

from tfgraph.errors import Error, SchemaError
from tfgraph.executors.worker import in_short
from tfgraph.sources.faults import Faults
from tfgraph.sources.reader import Reader, Wanted


class _LeftBehind(Reader):
    """Stands for data in memory. The client reads that, so a worker only names its records."""

    kind = "data in memory"

    def __init__(self, before_index: str) -> None:
        super().__init__(None)
        self._before_index = before_index

    def where(self, index: int) -> str:
        return f"{self._before_index}{index}"

    def blocks(self, first_id: int, wanted: Wanted) -> NoReturn:
        raise NotImplementedError


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Reader) and value.data_file is None:
            return _LeftBehind, (value.where(0).removesuffix("0"),)
        if type(value) is Faults:
            # An empty and quiet account, since the client counts and logs.
            return Faults, (value.skipping, True)
        return super().reducer_override(value)


def pickled(job: object) -> bytes:
    file = io.BytesIO()
    try:
        _Pickler(file).dump(job)
    except Error:
        raise
    except Exception as error:
        raise SchemaError(
            f"The steps, the model or storage_options= hold something that cannot be sent to a worker "
            f"({in_short(error)}). Let the function that needs it make it, on its first call. A lookup table can go in "
            "a Map that calls no Python."
        ) from error
    return file.getvalue()
