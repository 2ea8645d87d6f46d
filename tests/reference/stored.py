"""Random records, and their schema."""

import io
import struct
from dataclasses import replace

import numpy as np
import tensorflow as tf
from PIL import Image

import tfgraph as tg
from tests.reference.case import Case, Column
from tests.reference.nested import flattened
from tests.support import example

SHAPES = [(None,), (None,), (None, 2), (None, None), (2, None), (None, None, 2)]


class Encoded(bytes):
    """Bytes that remember what they hold, so that the reference needs no decoder."""

    value = None


def saved(write):
    file = io.BytesIO()
    write(file)
    return file.getvalue()


def float_wav(array):
    """Floats, since the reference's steps expect whole numbers."""
    channels = (*array.shape, 1)[1]
    form = struct.pack("<IHHIIHH", 16, 3, channels, 8000, 32000 * channels, 4 * channels, 32)
    body = b"WAVEfmt " + form + b"data" + struct.pack("<I", array.nbytes) + array.tobytes()
    return b"RIFF" + struct.pack("<I", len(body)) + body


def palette_png(file, array):
    image = Image.fromarray(array[..., 0])
    image.putpalette(bytes(3 * 256))
    image.save(file, "PNG")


# For each encoding: its writer, and the dtypes and shapes to draw from.
ENCODINGS = {
    "raw": (np.ndarray.tobytes, ["uint8", "int16", "float32"], [(None,), (None, 2), (2, None), (2,)]),
    "tensor": (lambda array: tf.io.serialize_tensor(array).numpy(), ["int32", "float32"], [(None, 2), (2,)]),
    "npy": (
        lambda array: saved(lambda file: np.save(file, array)),
        ["int64", "float16"],
        [(None, None), (2,)],
    ),
    "image": (
        lambda array: saved(lambda file: Image.fromarray(array).save(file, "PNG")),
        ["uint8"],
        [(None, None, 3)],
    ),
    "mask": (lambda array: saved(lambda file: palette_png(file, array)), ["uint8"], [(None, None, 1)]),
    "wav": (float_wav, ["float32"], [(None, 1), (None, 2), (None,)]),
    "number": (lambda array: b" ".join(b"%d" % n for n in array.flat), ["int64", "float32"], [(), (None,)]),
    "datetime": (lambda array: b"1970-01-01T01:00:00.%06d+01:00" % array.item(), ["int64"], [()]),
}


def nested(rng, shape, item):
    if not shape:
        return item()
    return [nested(rng, shape[1:], item) for _ in range(shape[0] or rng.randint(0, 5 - len(shape)))]


def encoded(rng, encoding, dtype, shape):
    sizes = [size or rng.randint(encoding in ("image", "mask"), 3) for size in shape]
    array = np.array(rng.choices(range(50), k=int(np.prod(sizes))), dtype).reshape(sizes)
    data = Encoded(ENCODINGS[encoding][0](array))
    data.value = array.tolist()
    return data


def requestable(column):
    """A request has one length for each record, or a mask that cannot show an empty last step."""

    def fitted(value):
        if column.shape == (2, None):
            return [each[: min(map(len, value))] for each in value]
        return fitted(value[:-1]) if value and value[-1] == [] else value

    return replace(column, values={n: fitted(value) for n, value in column.values.items()})


def new_case(rng, servable):
    """`n` and `x` are always stored. A list `y`, the optional `a` and `b`, bytes `s`, text `t` and `when` may be."""
    numbers = range(rng.randint(1, 7))

    def column(shape, item=lambda: rng.randrange(50), dtype="int64", among=None, **more):
        values = {n: nested(rng, shape, item) if among is None or n in among else None for n in numbers}
        return Column(dtype, shape, values, among is not None, **more)

    def some():
        return {n for n in numbers if rng.random() < 0.6}

    columns = {"n": Column("int64", (), {n: n for n in numbers}), "x": column(rng.choice(SHAPES))}
    if servable:
        columns["x"] = requestable(columns["x"])
    if rng.random() < 0.4:
        columns["y"] = column((None,), lambda: rng.randrange(50) * 1.0, "float32")
    if rng.random() < 0.4:
        shape, first = rng.choice([(), (2,)]), some()
        columns |= {"a": column(shape, among=first), "b": column(shape, among=some() - first)}
    if rng.random() < 0.4:
        name = rng.choice(list(ENCODINGS))
        options = {
            "encoding": name,
            "dtype": rng.choice(ENCODINGS[name][1]),
            "shape": rng.choice(ENCODINGS[name][2]),
        }
        shape, among = rng.choice([((), None), ((), some()), ((None,), None)])
        columns["s"] = column(shape, lambda: encoded(rng, **options), "string", among, encoding=options)

    if rng.random() < 0.3:
        columns["t"] = column(
            (), lambda: "".join(rng.choices("aB, ", k=rng.randint(0, 5))).encode(), "string"
        )

    if rng.random() < 0.3:
        columns["when"] = column((), lambda: rng.randrange(-(2**32), 2**33), among=rng.choice([None, some()]))

    lists = ["x"] if None in columns["x"].shape[1:] or rng.random() < 0.5 else []
    features = {
        key: tg.Feature(each.dtype, each.shape, each.optional, "s" if key == "when" else None)
        for key, each in columns.items()
    }

    def serialized(n):
        record = {key: each.values[n] for key, each in columns.items() if each.values[n] is not None}
        steps = {key: list(map(flattened, record.pop(key))) for key in lists}
        return example({key: flattened(value) for key, value in record.items()}, steps or None)

    return Case(
        tg.Schema(features, lists), list(map(serialized, numbers)), columns, dict(columns), list(numbers)
    )
