"""Writes the inputs from which a fuzz target starts: `python fuzz/seeds.py framing|parser FOLDER`.

The bytes are in the order in which the target's `check` takes them.
"""

import random
import struct
import sys
from collections.abc import Iterator, Sequence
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


def main(target: str, folder: str) -> None:
    Path(folder).mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate({"framing": framing, "parser": parser}[target](random.Random(0))):
        Path(folder, f"seed-{number:02}").write_bytes(seed)


if __name__ == "__main__":
    main(*sys.argv[1:])
