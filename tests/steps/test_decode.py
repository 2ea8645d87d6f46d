import io
import struct
from functools import cache

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import tfgraph as tg
from tests.support import GraphError, both_forms, compiled, example, needs_webp, plain, rows, write
from tfgraph.private_tf import TensorProto
from tfgraph.profiling.hints import hints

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
@pytest.mark.parametrize("kind", ["PNG", pytest.param("WEBP", marks=needs_webp), "BMP", "GIF"])
def test_image_kinds_and_channels(kind, channels):
    file, with_alpha = io.BytesIO(), kind in ("PNG", "WEBP")
    # Only a colour shows the order of the channels, and only a grey has one right answer in one channel.
    colour = (90, 90, 90) if channels == 1 else (30, 90, 200)
    Image.new("RGBA" if with_alpha else "RGB", (3, 2), (*colour, 128)).save(file, kind, lossless=True)
    step = tg.Decode("x", "image", shape=(2, 3, channels), background=None)
    image = compiled(step, x=BYTES)(rows(file.getvalue()))["x"]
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
        ("tensor", FLOATS, ENCODERS["tensor"](np.ones((99, 2), "f4"))[:-1], "cut short"),
        ("tensor", FLOATS, ENCODERS["tensor"](np.ones((99, 2), "f4"))[:7], "cut short"),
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


@pytest.mark.parametrize(
    ("dtype", "text"), [("float16", b"70000"), ("float32", b"1e39"), ("float64", b"-1e999")]
)
def test_a_number_never_becomes_infinite(dtype, text):
    prep = compiled(tg.Decode("x", "number", dtype=dtype), x=BYTES)
    assert plain(prep(rows(b"-inf", b"2")))["x"] == [-np.inf, 2]
    with pytest.raises(GraphError, match="`x` holds .* hold"):
        prep(rows(text))


@cache
def image_reader(channels):
    return compiled(tg.Decode("x", "image", shape=(None, None, channels)), tg.Pad(), x=BYTES)


def decoded(data, channels=3):
    return image_reader(channels)(rows(data))["x"][0].numpy().astype(int)


def saved(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def by_pillow(data, channels=3):
    image = Image.open(io.BytesIO(data)).convert("RGBA")
    if channels != 4:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
    return np.atleast_3d(image.convert({1: "L", 3: "RGB", 4: "RGBA"}[channels]))


PICTURE = Image.fromarray(np.random.default_rng(0).integers(0, 256, (3, 5, 3), np.uint8))


@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize(
    ("kind", "mode", "options"),
    [
        *(("JPEG", mode, {"subsampling": 0}) for mode in ("L", "RGB", "CMYK")),
        *(("PNG", mode, {}) for mode in ("1", "L", "LA", "P")),
        *(("PNG", "P", {"bits": 4, **more}) for more in ({}, {"transparency": b"\0\x80"})),
        *(("BMP", mode, {}) for mode in ("1", "L", "P")),
    ],
)
def test_images_are_converted_as_pillow_does(kind, mode, options, channels):
    data = saved(PICTURE.quantize(9) if mode == "P" else PICTURE.convert(mode), kind, **options)
    # JPEG is decoded with a faster transform.
    slack = 5 if kind == "JPEG" else 0
    np.testing.assert_allclose(decoded(data, channels), by_pillow(data, channels), atol=slack)


def bitmap(bits, pixels, palette=b"", height=2, compression=0):
    """Three pixels wide, with a row of 4 bytes."""
    info = struct.pack("<IiiHHIIiiII", 40, 3, height, 1, bits, compression, 0, 0, 0, len(palette) // 4, 0)
    return b"BM" + struct.pack("<III", 0, 0, 54 + len(palette)) + info + palette + pixels


BLACK_RED_GREEN = bytes([0, 0, 0, 0, 0, 0, 255, 0, 0, 255, 0, 0])


@pytest.mark.parametrize("height", [2, -2])
@pytest.mark.parametrize(
    ("bits", "pixels", "palette"),
    [
        (8, b"\1\2\0\0\0\0\1\0", BLACK_RED_GREEN),
        (4, b"\x12\0\0\0\0\x10\0\0", BLACK_RED_GREEN),
        (1, b"\xa0\0\0\0\x20\0\0\0", BLACK_RED_GREEN[4:]),
    ],
    ids=["8", "4", "1"],
)
def test_a_bitmap_has_the_colours_of_its_palette(bits, pixels, palette, height):
    data = bitmap(bits, pixels, palette, height)
    assert decoded(data).tolist() == decoded(data, None).tolist() == by_pillow(data).tolist()
    assert [255, 0, 0] in decoded(data)[int(height > 0)].tolist()


def test_a_grey_bitmap_keeps_one_channel():
    data = saved(PICTURE.convert("L"), "BMP")
    assert decoded(data, None).tolist() == by_pillow(data, 1).tolist()
    assert decoded(bitmap(8, b"\7\x08\xff\0", height=1), None).tolist() == [[[7], [8], [255]]]


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (bitmap(8, b"\3\1\0\0\3\2\0\1", BLACK_RED_GREEN, compression=1), "cannot read.*PNG"),
        (bitmap(16, bytes(16)), "cannot read.*PNG"),
        (bitmap(32, bytes(24), struct.pack("<III", 0xFF, 0xFF00, 0xFF0000), compression=3), "cannot read"),
        (bitmap(8, bytes(5), BLACK_RED_GREEN), "cut short"),
        (bitmap(8, b"\3" * 8, BLACK_RED_GREEN), "palette lacks"),
    ],
    ids=["compressed", "16 bits", "other order", "short", "index"],
)
def test_bitmaps_that_are_refused(data, words):
    with pytest.raises(GraphError, match=f"`x` holds .*{words}"):
        decoded(data)


@pytest.mark.parametrize(
    "header",
    [
        "{'shape': (2, 3), 'fortran_order': False, 'descr': '<i2'}",
        '{"fortran_order":False,"descr":"<i2","shape":(2,3,)}',
        "{ 'descr' : 'i2' ,\n\t'shape' : ( 2 ,\t3 ) , 'fortran_order' : False , }",
    ],
)
def test_any_npy_header_that_numpy_reads(header, tmp_path):
    data = (
        b"\x93NUMPY\1\0"
        + struct.pack("<H", len(header))
        + header.encode()
        + np.arange(6, dtype="i2").tobytes()
    )
    prep = compiled(tg.Decode("x", "npy", dtype="int16", shape=(None, None)), x=BYTES)
    assert plain(prep(rows(data)))["x"] == [np.load(io.BytesIO(data)).tolist()]
    hint = hints(tg.read(write(tmp_path / "a", rows(data))))["x"]
    assert hint.step == "tg.Decode('x', 'npy', dtype='int16', shape=(2, 3))"


def claim(dtype, shape, **values):
    dims = {"dim": [{"size": size} for size in shape]}
    return TensorProto(
        dtype=tf.as_dtype(dtype).as_datatype_enum, tensor_shape=dims, **values
    ).SerializeToString()


@pytest.mark.parametrize(
    ("dtype", "shape", "data", "words"),
    [
        # No machine could allocate these first.
        ("float32", (4,), claim("float32", [2**45], float_val=[1]), r"shape \[35184372088832\]"),
        ("float32", (4,), claim("float32", [4]) + claim("float32", [2**45]), r"shape \[4 35184372088832\]"),
        ("float32", (None,), claim("float32", [500_000_000], float_val=[1]), "over the limit.*record_bytes"),
        ("float32", (None, None), claim("float32", [2**45, 0]), "over the limit"),
        ("string", (None,), claim("string", [2**45]), "over the limit"),
        ("string", (2**14,), claim("string", [2**14], string_val=[bytes(2**15)]), "over the limit"),
    ],
    ids=["fixed", "in pieces", "variable", "empty lists", "strings", "a long string"],
)
def test_a_tensor_that_claims_too_much(dtype, shape, data, words):
    with pytest.raises(GraphError, match=f"`x` .*{words}"):
        compiled(tg.Decode("x", "tensor", dtype=dtype, shape=shape), x=BYTES)(rows(data))


def test_an_empty_npy_that_claims_too_many_lists():
    prep = compiled(tg.Decode("x", "npy", dtype="uint8", shape=(None, None)), x=BYTES)
    with pytest.raises(GraphError, match="`x` .*over the limit"):
        prep(rows(npy(np.zeros((2**45, 0), np.uint8))))


@pytest.mark.parametrize(
    ("dtype", "shape", "data", "expected"),
    [
        ("float32", (None,), claim("float32", [3], float_val=[1, 2]), [1, 2, 2]),
        ("int64", (2, None), claim("int64", [2, 1]), [[0], [0]]),
        ("int64", (), claim("int64", [], int64_val=[7]), 7),
        ("string", (None,), claim("string", [2], string_val=[b"a"]), [b"a", b"a"]),
        ("string", (None,), ENCODERS["tensor"]([b"a"] * 99), [b"a"] * 99),
        ("int64", (None,), ENCODERS["tensor"](np.arange(99)), list(range(99))),
    ],
    ids=["repeated", "zeros", "scalar", "repeated string", "stored strings", "stored numbers"],
)
def test_tensors_within_the_limit(dtype, shape, data, expected):
    steps = tg.Pipeline(tg.Decode("x", "tensor", dtype=dtype, shape=shape))
    prep = steps.compile({"x": BYTES}, limits=tg.Limits(record_bytes=64))
    assert plain(prep(rows(data)))["x"] == [expected]
    assert plain(prep(tf.constant([], tf.string)))["x"] == []
