"""Writes the inputs from which a fuzz target starts: `python fuzz/seeds.py framing|parser|ops FOLDER`.

The bytes are in the order in which the target's `check` takes them.
"""

import random
import struct
import sys
from collections.abc import Iterator, Sequence
from itertools import chain, product
from pathlib import Path

BYTES, FLOAT, INT64 = range(3)
EXACTLY, EXACTLY_OR_NONE, MULTIPLE = range(3)
CHECKS_RECORDS, FORGES_SIZE, FORGES_OFFSET = 1, 2, 4
FORGED_LENGTH = 2
# The bytes that let a file's records grow to 2 KiB, 256 KiB and 1 MiB.
SMALL, LARGE, HUGE = 0, 254, 255


def piece(data: bytes) -> bytes:
    return bytes([len(data)]) + data


def int64(number: int) -> bytes:
    return struct.pack("<q", number)


def frame(record: bytes, doublings: int = 0, flaw: int = 0) -> bytes:
    return bytes([flaw, doublings]) + piece(record) + (int64(2**40) if flaw == FORGED_LENGTH else b"")


def file(
    frames: Sequence[bytes], scale: int = SMALL, flags: int = CHECKS_RECORDS, forged: bytes = b""
) -> bytes:
    """Its frames, where to cut its checksum, and how to scan it."""
    return bytes([scale, len(frames)]) + b"".join(frames) + bytes([9, 0, flags, 3]) + forged


def fetch(locations: Sequence[bytes], change: int = 0, at: int = 0) -> bytes:
    """How the first file changes, no limit on a record, and the locations to read."""
    return struct.pack("<BIBB", change, at, 0, len(locations)) + b"".join(locations)


def framing(rng: random.Random) -> Iterator[bytes]:
    def frames(flaws: Sequence[int]) -> list[bytes]:
        return [frame(rng.randbytes(rng.randrange(12)), rng.randrange(8), flaw) for flaw in flaws]

    for number in range(32):
        files = [file(frames([0, 0, 0, flaw, 0]), flags=number // 16) for flaw in (0, number % 5)]
        locations = [bytes([rng.randrange(10), 0]) for _ in range(6)]
        yield b"".join(files) + fetch(locations, number % 3, rng.randrange(500))
    for flags in 0, CHECKS_RECORDS:
        growing = [frame(b"abc", doublings) for doublings in (2, 13, 15, 1, 15, 15, 0)]
        yield file(growing, LARGE, flags) + file([]) + fetch([b"\0\0", b"\3\0", b"\6\0"])
    yield file([frame(bytes(range(32)), 15)], HUGE) + file([]) + fetch([], change=1, at=2**19)

    # Each of these once broke the code.
    one = [frame(b"abc")]
    yield file(one, flags=FORGES_OFFSET, forged=int64(-4096))  # It read before the window.
    yield file(one, flags=FORGES_SIZE | FORGES_OFFSET, forged=int64(2**63 - 1) * 2)  # The offset overflowed.
    yield file(one, flags=FORGES_SIZE, forged=int64(-(2**63)))  # The room left overflowed.
    yield file(one) + file([]) + fetch([b"\0\3" + int64(2**32)])  # It took memory for a forged length.


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + varint(number // 128)


def field(number: int, data: bytes) -> bytes:
    return bytes([8 * number + 2]) + varint(len(data)) + data


def parser(rng: random.Random) -> Iterator[bytes]:
    def integers(count: int, bits: int) -> bytes:
        return b"".join(varint(rng.getrandbits(rng.randint(1, bits))) for _ in range(count))[:255]

    def entry(key: int, kind: int, count: int) -> bytes:
        if kind == BYTES:
            return bytes([key, 3]) + piece(b"".join(field(1, rng.randbytes(2)) for _ in range(count)))
        values = rng.randbytes(4 * count) if kind == FLOAT else integers(count, rng.choice([7, 16, 64]))
        return bytes([key, kind]) + piece(values)

    for number in range(36):
        kinds = [number % 3, INT64, rng.randrange(3)]
        rules = [number // 3 % 3, MULTIPLE, EXACTLY_OR_NONE]
        count = rng.randint(1, 3)
        data = piece(integers(90, rng.choice([7, 16, 64]))) + bytes([rng.choice([70, 255]), len(kinds)])
        keys = [letter * rng.choice([1, 3, 7, 16, 30]) for letter in (b"a", b"b", b"c")]
        for key, kind, rule in zip(keys, kinds, rules, strict=True):
            data += piece(key) + bytes([kind, rule, count - 1])
        for _ in range(rng.randint(1, 6)):
            counts = [count, count * rng.randrange(30), count * rng.randrange(2)]
            data += b"\3" + b"".join(map(entry, range(3), kinds, counts))
        if number % 2:
            example = field(
                1, field(1, field(1, keys[1]) + field(2, field(3, field(1, integers(count, 64)))))
            )
            data += b"\0" + piece(example + rng.choice([b"", field(2, b"")]))
        yield data


# In the order of their names, which is how the target numbers them.
ADJUST, FETCH, FILL, GATHER, HISTOGRAM, JOIN, NARROW, PAD = range(8)
PARSE, RESIZE, SCALE, STANDARDIZE, STRINGS, TAKE, UNPACK = range(8, 15)
# TensorFlow's numbers for types.
DT_FLOAT, DT_DOUBLE, DT_UINT8, DT_INT16, DT_STRING, DT_INT64 = 1, 2, 4, 5, 7, 9


def integer(number: int) -> bytes:
    """An attribute that is an int or a type."""
    return bytes([number]) if 0 <= number < 224 else b"\xff" + int64(number)


def ints(*numbers: int) -> bytes:
    """A list of ints or of types, or an int64 tensor."""
    return bytes([len(numbers)]) + b"".join(map(integer, numbers))


def strings(*entries: bytes) -> bytes:
    """A list of strings, or a string tensor."""
    return bytes([len(entries)]) + b"".join(map(piece, entries))


def tensor(pattern: bytes, size: int | None = None) -> bytes:
    """A tensor of any other type. The pattern repeats to fill `size` bytes."""
    return struct.pack("<H", len(pattern) if size is None else size) + piece(pattern)


def call(op: int, *arguments: int | bytes) -> bytes:
    """The attributes and then the inputs, each in the order of the op's signature, and then any advice."""
    return bytes([op]) + b"".join(integer(each) if isinstance(each, int) else each for each in arguments)


def packed(*records: bytes) -> bytes:
    """Two tensors: the records end to end, and their locations."""
    locations: list[int] = []
    for row, record in enumerate(records):
        locations += [row, sum(map(len, records[:row])), len(record), 0]
    return tensor(b"".join(records)) + ints(*locations)


def checksum(data: bytes) -> int:
    """TFRecord's masked CRC-32C."""
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    crc ^= 0xFFFFFFFF
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32


def record_ops() -> Iterator[bytes]:
    stored = struct.pack("<qI3sI", 3, checksum(int64(3)), b"abc", checksum(b"abc"))
    first, second, other = (
        (number, offset, 3, checksum(b"abc")) for number, offset in [(0, 0), (1, 19), (2**40, 0)]
    )
    yield call(FETCH, strings(stored * 2, stored), 99, 0, ints(*second, *other, *first))
    yield call(FETCH, strings(stored[:-1]), 99, 0, ints(*first), 0, 2, piece(b"It is cut short."))
    yield call(STRINGS, packed(b"abc", b"", b"defg"))

    lists = {b"a": field(3, field(1, varint(5) + varint(2**40))), b"b": field(1, field(1, b"x") * 2)}
    lists[b"c"] = field(2, field(1, bytes(8)))
    example = field(1, b"".join(field(1, field(1, key) + field(2, each)) for key, each in lists.items()))
    for rules in (0, 1, 2), (1, 2, 0), (2, 0, 1), (1, 1, 1):
        types = ints(DT_INT64, DT_STRING, DT_FLOAT)
        schema = strings(*lists), types, ints(*rules), ints(2, 2, 2), rules.count(2), rules.count(1), 0
        mend = 1, 0, piece(example)
        yield call(PARSE, DT_UINT8, *schema, packed(example, b"", example), *mend)
        yield call(PARSE, DT_STRING, *schema, strings(example, b"\xff"), ints(), *mend)

    row = struct.pack("<II", 4, 8) + bytes(range(122, 134))
    for width in 1, 2, 4:
        for signed in 0, 1:
            yield call(UNPACK, ints(DT_INT64, DT_FLOAT), ints(width, 4), ints(signed, 0), packed(row, row))


def list_ops() -> Iterator[bytes]:
    values, splits, raw = ints(*range(12)), ints(0, 1, 1, 6), strings(b"abcdefgh", b"", b"abcde")
    ranges = ints(0, 1), ints(3, 3), ints(4, 0, 2, 1)
    yield call(GATHER, DT_INT64, 2, values, values, splits, splits, *ranges, ints(2))
    yield call(GATHER, DT_UINT8, 1, tensor(b"abcdef"), splits, ints(0), ints(3), ints(2, 0), ints(1))
    yield call(JOIN, ints(DT_INT16), 2, 1, raw)
    for left in 0, 1:
        for fill in bytes(16), bytes(range(16)):
            yield call(
                PAD, DT_INT64, ints(DT_INT64), strings(fill), ints(2), 4, left, values, splits, ints(7)
            )
        yield call(PAD, DT_STRING, ints(DT_INT16), strings(b"xy"), ints(), 9, left, raw, ints(), ints(3))
    for bits in 7, 15, 31, 62:
        wide = ints(-3, 2**bits, 0, 1, 2, 3)
        attributes = 2, ints(9, 2), ints(1, 2), bits % 3
        yield call(NARROW, *attributes, wide, values, splits, splits, ints(0), ints(20))


def number_ops() -> Iterator[bytes]:
    edges = strings(struct.pack("<3d", -1, 2.5, 1e6))
    yield call(HISTOGRAM, DT_INT64, edges, ints(1, -2, 3, 2**18 - 1, 2**18), ints(0, 1, 5))
    doubles = struct.pack("<4d", 0.5, float("nan"), float("inf"), -7)
    yield call(HISTOGRAM, DT_DOUBLE, edges, tensor(doubles), ints(0, 0, 4))
    for antialias, channels in product((0, 1), (1, 2, 3, 4)):
        for height, width, *size in (4, 2, 2, 5), (1, 1, 3, 3), (9, 40, 7, 3):
            image = tensor(b"\0\xff\x80\xff\7", height * width * channels)
            yield call(RESIZE, antialias, image, ints(height, width, channels, *size))
    for channels, kind in product((1, 3), range(11)):
        images = tensor(b"\0\xff\x80\xff\7", (17 * 19 + 2) * channels), ints(17, 19, 0, 4, 2, 1)
        amounts, matrices = (
            tensor(struct.pack("<2f", 1.5, -3), 24),
            ints(*[2**16, 9000, -5, -9000, 2**16, 7] * 6),
        )
        yield call(ADJUST, channels, 2, *images, ints(*[kind, 10 - kind] * 3), amounts, matrices)
    for line in 3, 70:
        floats = tensor(struct.pack("<3f", 0.5, 0, 255), 4 * line)
        yield call(SCALE, tensor(b"abcd", 2 * line), floats, floats)
    for present in tensor(b""), tensor(b"\1\0\1\1"):
        numbers = tensor(struct.pack("<2d", 1, 0.5))
        for dtype, values in (
            (DT_INT64, ints(1, -2, 3, 2**62)),
            (DT_FLOAT, tensor(b"abcd", 16)),
            (DT_DOUBLE, tensor(doubles)),
        ):
            yield call(STANDARDIZE, dtype, values, present, numbers)
        yield call(FILL, tensor(struct.pack("<2f", 1, float("nan")), 16), present, tensor(b"abcd"))
        yield call(TAKE, ints(5, 6), tensor(struct.pack("<4i", 1, 0, 0, 1)), present)


def refused_calls() -> Iterator[bytes]:
    """Each fails one check that a short run seldom comes upon."""
    values, splits = ints(1, 2), ints(0, 2)
    yield call(GATHER, DT_INT64, 1, values, splits, ints(0), ints(1), ints(0), ints(2**61 + 1))
    yield call(JOIN, ints(DT_INT64), 2**61, 1, strings(b"abcdefgh"))
    yield call(NARROW, 1, ints(9), ints(2**61), 0, values, splits, ints(0))
    for shape in [2**61 + 1], [1] * 253:
        yield call(
            PAD, DT_INT64, ints(DT_INT64), strings(bytes(8)), ints(*shape), 9, 0, values, splits, ints(2)
        )
    for count in 2000, 2**62:
        schema = strings(b"a"), ints(DT_STRING), ints(EXACTLY_OR_NONE), ints(count), 0, 1, 0
        yield call(PARSE, DT_STRING, *schema, strings(b""), ints())
    yield call(UNPACK, ints(DT_FLOAT), ints(4), ints(0), packed(struct.pack("<I", 3) + b"abc"))


def ops() -> Iterator[bytes]:
    return chain(record_ops(), list_ops(), number_ops(), refused_calls())


def main(target: str, folder: str) -> None:
    Path(folder).mkdir(parents=True, exist_ok=True)
    rng = random.Random(0)
    for number, seed in enumerate({"framing": framing(rng), "parser": parser(rng), "ops": ops()}[target]):
        Path(folder, f"seed-{number:02}").write_bytes(seed)


if __name__ == "__main__":
    main(*sys.argv[1:])
