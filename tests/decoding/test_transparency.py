"""Transparent pixels and greys, against Pillow."""

import io
import struct
from functools import cache

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image, ImageOps

import tfgraph as tg
from tests.decoding.test_masks_and_exif import GREY, PALETTE, chunk, png, saved, tiff
from tests.pictures import BYTES, encoded, noise
from tests.support import HAS_WEBP, column, compiled, plain, refusal, rows, write

RGBA = noise(17, 5, 4)
RGBA[0, :2, 3] = 0, 255
FEW = Image.fromarray(RGBA[..., :3]).quantize(7)
INDICES = np.arange(12).reshape(3, 4)
CLEAR_ONE = chunk(b"tRNS", b"\0\1")


def with_chunk(data, name, body):
    return data[:33] + chunk(name, body) + data[33:]


def bitmap_of_32_bits(pixels, alpha_mask=None):
    height, width, _ = pixels.shape
    masks = b"" if alpha_mask is None else struct.pack("<4I52x", 0xFF0000, 0xFF00, 0xFF, alpha_mask)
    info = struct.pack("<IiiHHI20x", 40 + len(masks), width, height, 1, 32, 3 if masks else 0) + masks
    return b"BM" + struct.pack("<8xI", 14 + len(info)) + info + pixels[::-1, :, [2, 1, 0, 3]].tobytes()


CLEAR = {
    "RGBA": encoded(RGBA),
    "grey with alpha": encoded(RGBA, mode="LA"),
    "RGB with tRNS": encoded(RGBA[..., :3], transparency=tuple(RGBA[1, 1, :3].tolist())),
    "grey with tRNS": png(INDICES, 8, GREY, CLEAR_ONE),
    "one bit with tRNS": png(INDICES % 2, 1, GREY, chunk(b"tRNS", b"\0\0")),
    **{
        f"palette of {bits} bits": png(INDICES % 2**bits, bits, PALETTE, chunk(b"tRNS", b"\0\x80"))
        for bits in (1, 2, 4, 8)
    },
    "RGBA with gamma": with_chunk(encoded(RGBA), b"gAMA", struct.pack(">I", 45455)),
    "turned RGBA": encoded(RGBA, exif=tiff(6)),
    "GIF": saved(FEW, "GIF", transparency=2, interlace=False),
    "interlaced GIF with a comment": saved(FEW.resize((17, 17)), "GIF", transparency=0, comment=b",!" * 300),
    "GIF with a frame's own palette": saved(FEW, "GIF", transparency=2, include_color_table=True),
    "BMP": bitmap_of_32_bits(RGBA, 0xFF000000),
}
if HAS_WEBP:
    CLEAR |= {"WebP": encoded(RGBA, "WEBP", lossless=True), "lossy WebP": encoded(RGBA, "WEBP", exif=tiff(8))}
OPAQUE = {
    "RGB": encoded(RGBA[..., :3]),
    "the word tRNS in a text": with_chunk(encoded(RGBA[..., :3]), b"tEXt", b"a\0tRNS"),
    "GIF with a comment": saved(FEW, "GIF", comment=b"a"),
    "BMP with a spare byte": bitmap_of_32_bits(RGBA * np.uint8([1, 1, 1, 0])),
    "BMP with no mask for alpha": bitmap_of_32_bits(RGBA * np.uint8([1, 1, 1, 0]), 0),
}


@cache
def reader(channels, **options):
    prep = compiled(tg.Decode("x", "image", shape=(None, None, channels), **options), x=BYTES)
    return tf.function(
        lambda files: prep({"x": files})["x"], input_signature=[tf.TensorSpec([None], tf.string)]
    )


def decoded(data, channels=3, **options):
    return np.array(plain(reader(channels, **options)([data]))[0])


def by_pillow(data, mode="RGB", background=(255, 255, 255)):
    image = ImageOps.exif_transpose(Image.open(io.BytesIO(data))).convert("RGBA")
    if background:
        image = Image.alpha_composite(Image.new("RGBA", image.size, background), image)
    return np.atleast_3d(image.convert(mode))


def test_black_ink_on_a_transparent_png_lies_on_white():
    ink = encoded(np.uint8([[[0, 0, 0, 255], [0, 0, 0, 0]]]))
    assert decoded(ink).tolist() == [[[0, 0, 0], [255, 255, 255]]]
    assert decoded(ink, background=40).tolist() == [[[0, 0, 0], [40, 40, 40]]]
    assert decoded(ink, background=None).tolist() == [[[0, 0, 0], [0, 0, 0]]]


@pytest.mark.parametrize("name", CLEAR | OPAQUE)
def test_every_kind_as_pillow_blends_it(name):
    data, same = (CLEAR | OPAQUE)[name], np.testing.assert_array_equal
    with_alpha = by_pillow(data, "RGBA", None)
    assert (with_alpha[..., 3].min() < 255) == (name in CLEAR)
    same(decoded(data), by_pillow(data))
    same(decoded(data, 1), by_pillow(data, "L"))
    same(decoded(data, background=(9, 99, 200)), by_pillow(data, background=(9, 99, 200)))
    same(decoded(data, background=None), with_alpha[..., :3])
    same(decoded(data, 4), with_alpha)
    own = decoded(data, None)
    same(own, with_alpha[..., {2: [0, 3], 3: [0, 1, 2], 4: [0, 1, 2, 3]}[own.shape[2]]])
    assert (own.shape[2] == 3) == (name in OPAQUE)


def test_16_bits():
    def of(pixels, channels, extra=b""):
        data = tf.io.encode_png(np.uint16([pixels])).numpy()
        return decoded(data[:33] + extra + data[33:], channels, dtype="uint16")[0].tolist()

    most = 65535
    assert of([[1, 2, 3, most], [1, 2, 3, 0], [0, most, 0, 1000]], 3) == [
        [1, 2, 3],
        [most] * 3,
        [most - 1000, most, most - 1000],
    ]
    assert of([[1234, most], [7, 0]], 1) == of([[1234], [1]], 1, CLEAR_ONE) == [[1234], [most]]
    assert of([[most, 0, 0], [most] * 3], 1, chunk(b"sRGB", b"\0")) == [[19595], [most]]


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P"])
@pytest.mark.parametrize(
    "extra",
    [
        (b"tEXt", b"a\0b"),
        (b"sRGB", b"\0"),
        (b"gAMA", struct.pack(">I", 45455)),
        (b"cHRM", struct.pack(">8I", 31270, 32900, 64000, 33000, 21000, 71000, 15000, 6000)),
    ],
    ids=lambda extra: extra[0].decode(),
)
def test_a_grey_does_not_depend_on_the_colour_space(mode, extra):
    data = with_chunk(encoded(np.uint8([[[255, 0, 0], [0, 255, 0], [0, 0, 255]]]), mode=mode), *extra)
    for options in {}, {"background": None}:
        assert decoded(data, 1, **options).tolist() == [[[76], [150], [29]]]


def test_a_gif_has_the_size_of_its_canvas():
    data = saved(FEW, "GIF", transparency=2)
    at = data.index(b",\0\0\0\0")

    def placed(left, top):
        return (
            data[:6]
            + struct.pack("<HH", 9, 20)
            + data[10 : at + 1]
            + struct.pack("<HH", left, top)
            + data[at + 5 :]
        )

    np.testing.assert_array_equal(decoded(placed(3, 1)), by_pillow(placed(3, 1)))
    for bad in placed(5, 1), data[:at], data[: at - 3], data[:14]:
        assert "GIF that is cut short or damaged" in refusal(lambda bad=bad: decoded(bad))
    animation = saved(FEW, "GIF", save_all=True, append_images=[FEW.rotate(180)], transparency=2)
    assert "animation of 2 frames" in refusal(lambda: decoded(animation))


@pytest.mark.parametrize("joined", [[], [tg.RandomCrop("x", (99, 99))]], ids=["whole", "joined"])
def test_datasets_saving_and_exports(joined, tmp_path):
    files, colour = list(CLEAR.values()), (9, 99, 200)
    expected = [by_pillow(each, background=colour).tolist() for each in files]
    compiled(tg.Decode("x", "image", background=list(colour)), *joined, x=BYTES).save(tmp_path / "saved")
    prep = tg.load(tmp_path / "saved")
    assert column(prep.dataset(tg.read(write(tmp_path / "a", rows(*files))), batch_size=4), "x") == expected
    tg.Pipeline(tg.Decode("x", "image", background=colour), *joined, tg.Pad()).compile(prep.schema).export(
        tmp_path / "model"
    )
    model = tf.saved_model.load(tmp_path / "model")
    for data, image in zip(files, expected, strict=True):
        assert plain(model.signatures["serving_default"](examples=tf.constant(rows(data)))["x"]) == [image]
