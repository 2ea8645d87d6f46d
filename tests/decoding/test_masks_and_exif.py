import io
import struct
import zlib
from functools import cache

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image, ImageOps

import tfgraph as tg
from tests.support import (
    HAS_WEBP,
    SHARED,
    column,
    compiled,
    example,
    needs_shared,
    plain,
    records_of,
    refusal,
    rows,
    write,
)
from tfgraph.decoding import exif
from tfgraph.profiling.hints import hints

BYTES = tg.Feature("string")
GREY, PALETTE = 0, 3
# For each pass of an interlaced PNG: its first row and column, and the steps between them.
ADAM7 = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2), (1, 0, 2, 1)]
PICTURE = Image.fromarray(np.random.default_rng(0).integers(0, 256, (2, 4, 3), np.uint8))


@cache
def reader(encoding, **options):
    return compiled(tg.Decode("x", encoding, **options), x=BYTES)


def decoded(files, encoding, **options):
    found = reader(encoding, **options)(rows(*files))["x"]
    return [np.array(each) for each in plain(found)]


def saved(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def chunk(name, body):
    return struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))


def png(indices, bits, colour, extra=b"", interlaced=False, size=None):
    """Pillow writes neither interlaced files nor greys of 2 or 4 bits."""
    passes = [indices[y::dy, x::dx] for y, x, dy, dx in ADAM7] if interlaced else [indices]
    lines = [
        b"\0" + np.packbits(row[:, None] >> np.arange(bits)[::-1] & 1).tobytes()
        for each in passes
        for row in each
        if row.size
    ]
    header = struct.pack(">IIBBBBB", *(size or indices.shape[::-1]), bits, colour, 0, 0, interlaced)
    # Every entry has the same colour, so only the indices tell the pixels apart.
    palette = chunk(b"PLTE", b"\x09\x50\xc8" * 2**bits) if colour == PALETTE else b""
    data = zlib.compress(b"".join(lines))
    pixels = chunk(b"IDAT", data[:5]) + chunk(b"IDAT", data[5:]) + chunk(b"IEND", b"")
    gamma = chunk(b"gAMA", struct.pack(">I", 45455))
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + gamma + palette + extra + pixels


def palette_mask():
    image = Image.fromarray(np.arange(4, dtype=np.uint8)[None])
    image.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0, 128, 128, 0])
    return saved(image, "PNG")


def tiff(orientation, order="<", kind=3, count=2, start=8):
    value = struct.pack(order + ("I" if kind == 4 else "H2x"), orientation)
    entries = struct.pack(f"{order}HHI4sHHI", 0x010F, 2, 4, b"Cam\0", 0x0112, kind, 1) + value
    magic = b"II*\0" if order == "<" else b"MM\0*"
    return magic + struct.pack(f"{order}IH", start, count) + entries + bytes(4)


def segment(marker, body):
    return bytes([255, marker]) + struct.pack(">H", len(body) + 2) + body


def with_exif(block, before=b"", jpeg=None):
    jpeg = jpeg or saved(PICTURE, "JPEG", subsampling=0)
    return jpeg[:2] + before + segment(0xE1, b"Exif\0\0" + block) + jpeg[2:]


def test_a_palette_mask_and_a_turned_jpeg():
    assert decoded([palette_mask()], "mask")[0].tolist() == [[[0], [1], [2], [3]]]
    assert reader("mask").output_spec["x"].dtype == tf.uint8
    assert decoded([with_exif(tiff(6))], "image")[0].shape == (4, 2, 3)
    assert decoded([with_exif(tiff(6))], "image", orient=False)[0].shape == (2, 4, 3)
    assert decoded([with_exif(tiff(6))], "image", shape=(4, 2, 1))[0].shape == (4, 2, 1)


@pytest.mark.parametrize("bits", [1, 2, 4, 8])
@pytest.mark.parametrize("colour", [GREY, PALETTE])
def test_masks_are_exact(colour, bits):
    indices = np.random.default_rng(bits).permutation(13 * 21).reshape(13, 21) % 2**bits
    files = [
        png(indices, bits, colour, extra, interlaced)
        for extra in (b"", chunk(b"tRNS", b"\0\1"))
        for interlaced in (False, True)
    ]
    for data, mask in zip(files, decoded(files, "mask"), strict=True):
        np.testing.assert_array_equal(mask, indices[..., None])
        if colour == PALETTE or bits in (1, 8):
            np.testing.assert_array_equal(mask[..., 0], Image.open(io.BytesIO(data)))


def test_masks_of_16_bits():
    wide, narrow = np.array([[0, 1, 256, 65535]]), np.array([[0, 1, 2, 3]])
    files = [png(wide, 16, GREY), png(wide, 16, GREY, chunk(b"tRNS", b"\0\1"), True)]
    files += [png(narrow, 8, GREY), png(narrow, 2, PALETTE)]
    found = decoded(files, "mask", dtype="uint16")
    np.testing.assert_array_equal(found, np.array([wide, wide, narrow, narrow])[..., None])


ONE = np.ones((1, 1), int)
BAD_MASKS = {
    "an RGB PNG, which has several values for a pixel": saved(PICTURE, "PNG"),
    "a grey PNG with alpha": saved(PICTURE.convert("LA"), "PNG"),
    "a JPEG, whose lossy compression": saved(PICTURE.convert("L"), "JPEG"),
    "Pass dtype=uint16": png(ONE, 16, GREY),
    "TIFF. Store the mask as a palette or grey PNG": saved(PICTURE, "TIFF"),
    "GIF. Store the mask as": saved(PICTURE, "GIF"),
    "10000000000 pixels, over the limit": png(ONE, 1, PALETTE, size=(10**5, 10**5)),
    "cut short": palette_mask()[:40],
    "first 1024 chunks": png(ONE, 1, PALETTE, chunk(b"teXt", b"") * 2000),
    "not a PNG": b"",
}


@pytest.mark.parametrize("words", BAD_MASKS)
def test_masks_that_are_refused(words):
    message = refusal(lambda: decoded([palette_mask(), BAD_MASKS[words]], "mask"))
    assert message.startswith("`x` ") and words in message


def test_a_damaged_header_still_fails_its_checksum():
    data = bytearray(palette_mask())
    data[19] -= 1
    assert "PNG" in refusal(lambda: decoded([bytes(data)], "mask"))


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("TIFF", saved(PICTURE, "TIFF")),
        ("Netpbm", saved(PICTURE, "PPM")),
        ("HEIC", b"\0\0\0\x18ftypheic"),
        ("AVIF", b"\0\0\0\x1cftypavif"),
        ("JPEG XL", b"\xff\x0a\xfa"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_images_are_named(name, data):
    assert f"It seems to be {name}. Convert it to PNG" in refusal(lambda: decoded([data], "image"))


def check_against_pillow(files):
    """Pillow turns the pixels that Decode gives, since its JPEG decoder rounds in another way."""
    pairs = decoded(files, "image", orient=False), decoded(files, "image")
    for data, stored, found in zip(files, *pairs, strict=True):
        image = Image.open(io.BytesIO(data))
        image.load()
        image.paste(Image.fromarray(stored.astype(np.uint8)))
        np.testing.assert_array_equal(found, ImageOps.exif_transpose(image))
    return [not np.array_equal(*each) for each in zip(*pairs, strict=True)]


def png_with_late_exif(block):
    data = saved(PICTURE, "PNG")
    return data[:-12] + chunk(b"eXIf", block) + data[-12:]


# A thumbnail's own EXIF, XMP in an APP1, and fill bytes.
EARLIER = segment(0xE2, with_exif(tiff(3))) + segment(0xE1, b"http://ns.adobe.com/xap/1.0/\0") + b"\xff\xff"
WRITERS = {
    "JPEG": with_exif,
    "JPEG with other segments first": lambda block: with_exif(block, EARLIER),
    "JPEG by Pillow": lambda block: saved(PICTURE, "JPEG", exif=b"Exif\0\0" + block, progressive=True),
    "PNG": lambda block: saved(PICTURE, "PNG", exif=block),
    "PNG with EXIF last": png_with_late_exif,
    "WebP": lambda block: saved(PICTURE, "WEBP", exif=block, lossless=True),
}


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("writer", [each for each in WRITERS if HAS_WEBP or each != "WebP"])
def test_every_orientation_as_pillow_applies_it(writer, order):
    files = [WRITERS[writer](tiff(number, order, kind)) for kind in (3, 4) for number in range(1, 9)]
    assert check_against_pillow(files) == [False, *[True] * 7] * 2


def test_images_without_an_orientation_stay_as_they_are():
    blocks = [
        tiff(0),
        tiff(9),
        tiff(6, kind=2),
        tiff(6, count=1),
        tiff(6, start=2**32 - 1),
        b"XX" + tiff(6)[2:],
    ]
    files = [*map(with_exif, blocks), *(with_exif(tiff(6)[:size]) for size in range(34))]
    files += [
        saved(PICTURE, kind) for kind in ("JPEG", "PNG", "WEBP", "BMP", "GIF") if HAS_WEBP or kind != "WEBP"
    ]
    files.append(saved(PICTURE, "JPEG") + with_exif(tiff(6)))
    np.testing.assert_array_equal(decoded(files, "image"), decoded(files, "image", orient=False))


def test_upright_photos_are_told_without_a_search():
    upright = [saved(PICTURE, "JPEG"), *(with_exif(tiff(1, order)) for order in "<>")]
    assert not any(map(exif.may_be_turned, upright))


MASK, BOXES = tg.Decode("y", "mask"), tg.Feature("float32", (None, 4))
BESIDE = {
    "a mask before": ([MASK], [], "y", BYTES, palette_mask()),
    "a mask after": ([], [tg.Rename({"y": "z"}), tg.Decode("z", "mask")], "y", BYTES, palette_mask()),
    "boxes": ([], [], "y", BOXES, [[0, 0, 1, 1]]),
    "boxes made later": ([], [tg.Reshape("y", (None, 4))], "y", tg.Feature("float32", (None,)), [0, 0, 1, 1]),
    "corners": ([], [], "image/object/bbox/xmin", tg.Feature("float32", (None,)), [0.5]),
}


@pytest.mark.parametrize("name", BESIDE)
def test_beside_a_mask_or_boxes_orient_must_say_whether_to_turn(name):
    before, after, key, feature, value = BESIDE[name]

    def size(orientation, *last, **options):
        steps = *before, tg.Decode("x", "image", **options), *after, *last
        prep = compiled(*steps, **{"x": BYTES, key: feature})
        return np.shape(plain(prep({"x": [with_exif(tiff(orientation))], key: [value]})["x"]))[1:3]

    assert size(1) == size(6, orient=False) == (2, 4)
    assert size(6, orient=True) == size(6, tg.Select("x")) == (4, 2)
    for last in [], [tg.Resize("x", 2)]:
        message = refusal(lambda last=last: size(6, *last))
        assert message.startswith("`x` has the EXIF orientation 6, and `") and "orient=False" in message


@pytest.mark.parametrize("is_last", [False, True])
def test_a_mask_with_an_orientation_needs_orient(is_last):
    data, at = palette_mask(), -12 if is_last else 33
    data = data[:at] + chunk(b"eXIf", tiff(6)) + data[at:]
    assert "`x` has the EXIF orientation 6" in refusal(lambda: decoded([data], "mask"))
    assert decoded([data], "mask", orient=False)[0][..., 0].tolist() == [[0, 1, 2, 3]]
    expected = ImageOps.exif_transpose(Image.open(io.BytesIO(data)))
    np.testing.assert_array_equal(decoded([data], "mask", orient=True)[0][..., 0], expected)


def test_damage_never_makes_the_orientation_fail():
    assert exif.orientation(with_exif(tiff(6, count=65535))) == 6
    assert exif.orientation(b"") == exif.orientation(with_exif(tiff(6), segment(0xE2, b"") * 2000)) == 1
    rng, found = np.random.default_rng(0), set()
    for name in ("JPEG", "PNG", "WebP"):
        data = np.frombuffer(WRITERS[name](tiff(6)), np.uint8)
        for _ in range(60):
            damaged = np.where(rng.random(data.size) < 0.03, rng.integers(0, 256, data.size, np.uint8), data)
            found.add(int(exif.orientation(damaged.tobytes()[: rng.integers(2 * data.size)])))
    assert {1, 6} <= found <= set(range(1, 9))


def test_datasets_saving_and_exports(tmp_path):
    steps = tg.Decode("x", "image", orient=True), tg.Decode("y", "mask"), tg.Pad()
    prep, photo = compiled(*steps, x=BYTES, y=BYTES), with_exif(tiff(8))
    good = example(x=photo, y=palette_mask())
    expected = plain(prep([good]))
    assert np.shape(expected["x"]) == (1, 4, 2, 3) and expected["y"] == [[[[0], [1], [2], [3]]]]

    source = tg.read(write(tmp_path / "a", rows(photo, palette_mask())), on_error="skip")
    assert column(reader("mask").dataset(source, batch_size=4), "x") == expected["y"]
    source = tg.read(write(tmp_path / "b", rows(photo)), on_error="skip")
    assert column(reader("image").dataset(source, batch_size=4), "x") == expected["x"]

    prep.save(tmp_path / "saved")
    tg.load(tmp_path / "saved").export(tmp_path / "model")
    model = tf.saved_model.load(tmp_path / "model")
    assert plain(model.signatures["serving_default"](examples=tf.constant([good]))) == expected
    assert plain(reader("mask")(tf.constant([], tf.string))["x"]) == []


def test_hints(tmp_path):
    upright, grey = with_exif(tiff(1)), png(ONE, 8, GREY)
    records = [
        example(mask=palette_mask(), grey=grey, turned=upright, upright=upright, mixed=upright),
        example(mask=grey, grey=grey, turned=with_exif(tiff(6)), upright=grey, mixed=saved(PICTURE, "TIFF")),
    ]
    assert hints(tg.read(write(tmp_path / "a", records))) == {
        "mask": ("PNG images with a palette, perhaps masks", "tg.Decode('mask', 'mask')"),
        "grey": ("PNG images", "tg.Decode('grey', 'image')"),
        "turned": ("JPEG images, some turned by EXIF", "tg.Decode('turned', 'image')"),
        "upright": ("JPEG and PNG images", "tg.Decode('upright', 'image')"),
        "mixed": ("JPEG and TIFF images; Decode reads no TIFF", "tg.Decode('mixed', 'image')"),
    }


@needs_shared
@pytest.mark.parametrize(("name", "key"), [("images", "image_raw"), ("captions", "jpg")])
def test_real_photos(name, key):
    photos = [record[key] for record in records_of(tg.read(SHARED / "data" / name))]
    prep = compiled(tg.Decode("x", "image"), tg.Pad(), x=BYTES)
    for number, photo in enumerate(photos):
        for data in (photo, with_exif(tiff(number + 2), jpeg=photo)):
            expected = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(data))).convert("RGB"))
            found = prep(rows(data))["x"][0].numpy()
            assert found.shape == expected.shape and np.abs(found.astype(int) - expected).mean() < 2
    labels = Image.open(io.BytesIO(photos[0])).resize((96, 64)).quantize(21)
    np.testing.assert_array_equal(decoded([saved(labels, "PNG")], "mask")[0][..., 0], labels)


@needs_shared
def test_stored_features_are_not_taken_for_audio():
    source = tg.read(SHARED / "data/lhotse")
    assert "'npy'" in hints(source)["npy"].step
    assert "`x` is not a WAV file" in refusal(lambda: decoded([source.head(1)[0]["npy"]], "wav"))
