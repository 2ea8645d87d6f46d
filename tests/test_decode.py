import io

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import tfgraph as tg
from tests.support import GraphError, both_forms, compiled, example, plain, rows

BYTES = tg.Feature("string")
ARRAYS = [np.arange(6).reshape(3, 2), np.zeros((0, 2)), np.ones((1, 2))]


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


ENCODERS = {
    "raw": np.ndarray.tobytes,
    "npy": npy,
    "tensor": lambda array: tf.io.serialize_tensor(array).numpy(),
}


@pytest.mark.parametrize("dtype", ["float32", "float16", "uint8", "uint32", "uint64", "bool"])
@pytest.mark.parametrize("encoding", ENCODERS)
def test_arrays(encoding, dtype):
    arrays = [each.astype(dtype) for each in ARRAYS]
    records, decode = (
        rows(*map(ENCODERS[encoding], arrays)),
        tg.Decode("x", encoding, dtype=dtype, shape=(None, 2)),
    )
    decoded = compiled(decode, x=BYTES)(records)["x"]
    assert (decoded.dtype, plain(decoded)) == (dtype, [each.tolist() for each in arrays])
    padded = both_forms(compiled(decode, tg.Truncate("x", 2), tg.Pad(), x=BYTES), records)
    assert padded["x"] == [arrays[0][:2].tolist(), [[0, 0]] * 2, [[1, 1], [0, 0]]]


def test_fortran_order():
    prep = compiled(tg.Decode("x", "npy", dtype="int64", shape=(None, None)), x=BYTES)
    assert plain(prep(rows(npy(np.asfortranarray(ARRAYS[0])))))["x"] == [ARRAYS[0].tolist()]


def test_lists_of_strings_and_absent_ones():
    decode = tg.Decode(["x", "y"], "raw", dtype="uint8", shape=(2,))
    prep = compiled(decode, x=tg.Feature("string", (None,)), y=tg.Feature("string", optional=True))
    result = both_forms(prep, [example(x=[b"\1\2", b"\3\4"]), example(y=b"\5\6")])
    assert result == {"x": [[[1, 2], [3, 4]], []], "y": [[0, 0], [5, 6]], "y_mask": [False, True]}


def test_numbers():
    assert plain(compiled(tg.Decode("x", "number"), x=BYTES)(rows(b"7\n", b"-12")))["x"] == [7, -12]
    prep = compiled(tg.Decode("x", "number", dtype="float32", shape=(None,)), x=BYTES)
    assert plain(prep(rows(b"0.5 1e1", b"")))["x"] == [[0.5, 10], []]


def test_images_slice_and_pad():
    images = [np.random.default_rng(0).integers(0, 255, (*size, 3), np.uint8) for size in ((4, 2), (1, 5))]
    prep = compiled(tg.Decode("x", "image"), tg.Slice("x", "0:3,1:", clamp=True), tg.Pad(), x=BYTES)
    result = np.array(both_forms(prep, rows(*(tf.io.encode_png(each).numpy() for each in images)))["x"])
    assert result.shape == (2, 3, 4, 3)
    assert (result[0, :, :1] == images[0][:3, 1:]).all() and (result[1, :1] == images[1][:, 1:]).all()


@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize("kind", ["PNG", "WEBP", "BMP", "GIF"])
def test_image_kinds_and_channels(kind, channels):
    file, with_alpha = io.BytesIO(), kind in ("PNG", "WEBP")
    # Only a colour shows the order of the channels, and only a grey has one right answer in one channel.
    colour = (90, 90, 90) if channels == 1 else (30, 90, 200)
    Image.new("RGBA" if with_alpha else "RGB", (3, 2), (*colour, 128)).save(file, kind, lossless=True)
    image = compiled(tg.Decode("x", "image", shape=(2, 3, channels)), x=BYTES)(rows(file.getvalue()))["x"]
    assert plain(image[0, 0, 0]) == [*colour, 128 if with_alpha else 255][:channels]


FLOATS = {"dtype": "float32", "shape": (None, 2)}


@pytest.mark.parametrize(
    ("encoding", "options", "data", "message"),
    [
        ("raw", FLOATS, bytes(12), "12 bytes.*multiple of 8"),
        ("raw", {"dtype": "bool", "shape": (1,)}, b"\2", "not bool"),
        ("npy", FLOATS, npy(np.ones((1, 2))), "<f8.*float32"),
        ("npy", FLOATS, npy(np.ones((1, 2), ">f4")), ">f4"),
        ("npy", FLOATS, npy(np.ones((2, 3), "f4")), r"shape \[2 3\]"),
        ("npy", FLOATS, npy(np.ones((2, 2), "f4"))[:-4], "12 bytes"),
        ("npy", FLOATS, b"\xff" * 40, "not a .npy"),
        ("tensor", FLOATS, ENCODERS["tensor"](np.ones((1, 2), "i4")), "not a serialized float32"),
        ("tensor", FLOATS, ENCODERS["tensor"](np.ones(2, "f4")), r"shape \[2\]"),
        ("image", {}, b"\xfe plain text", "not a JPEG"),
        ("image", {}, tf.io.encode_png(np.ones((1, 1, 3), "u2")).numpy(), "bit depth"),
        ("number", {}, b"1.5", "1.5.*not int64"),
        ("number", {}, b"\xff\xfe", "other bytes"),
        ("number", {"dtype": "uint8"}, b"256", "256"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bytes_that_do_not_fit(encoding, options, data, message):
    with pytest.raises(GraphError, match=f"`x` .*{message}"):
        compiled(tg.Decode("x", encoding, **options), x=BYTES)(rows(data))
