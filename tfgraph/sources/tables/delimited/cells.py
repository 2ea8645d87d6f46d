"""The cells of a column, which are all text, as numbers or strings. An empty cell is a null."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf

from tfgraph.decoding.datetime_formats import DATE_FIX, looks_like_date
from tfgraph.errors import quote
from tfgraph.sources.tables.leaves import Leaf, flags, leaf_of

# Among numbers, these mean "no value". Among words they are words.
_NO_NUMBER = (
    *("", "NA", "N/A", "n/a", "N/a", "na", "n.a.", "N.A.", "<NA>", "null", "Null", "NULL", "None", "\\N"),
    *("?", "-", "--", "---", "\u2013", "\u2014", ".", "..", "..."),
    *("#N/A", "#NA", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"),
)
INTEGER = r"^[+-]?[0-9]+$"
# Its mark may be a decimal one, or separate thousands.
EITHER_WAY = r"^[+-]?[1-9][0-9]{0,2}[%s][0-9]{3}$"
ACCOUNTANTS = r"^(\([0-9][0-9.,]*\)|[0-9][0-9.,]*-)$"
_BOOLS = {"true": True, "1": True, "false": False, "0": False}
_OTHER_MARK = {".": ",", ",": "."}


def _number(mark: str) -> str:
    groups = [f"[1-9][0-9]{{0,2}}({re.escape(each)}[0-9]{{3}})+" for each in _OTHER_MARK[mark] + "' "]
    # As in India: 12,34,567.
    groups += ["[1-9][0-9]?(,[0-9]{2})+,[0-9]{3}"] * (mark == ".")
    whole, mark = "|".join(groups), re.escape(mark)
    return f"^[+-]?((({whole}|[0-9]+)({mark}[0-9]*)?|{mark}[0-9]+)([eE][+-]?[0-9]+)?|(?i:inf|infinity|nan))$"


# By the decimal mark.
NUMBER = {mark: _number(mark) for mark in ".,"}


class Notation(NamedTuple):
    """How a column writes its numbers."""

    marks: str = "."  # The decimal marks that it may have.
    # A number such as 1.234 is an error with one of these, since it can be read in two ways.
    doubtful: str = ""


def matching(cells: pa.Array, pattern: str) -> np.ndarray:
    return flags(pc.match_substring_regex(cells, pattern).fill_null(False))


def without(cells: pa.Array, words: Sequence[str]) -> pa.Array:
    """With nulls in the place of those words."""
    if not words or not pc.any(is_word := pc.is_in(cells, pa.array(words, cells.type))).as_py():
        return cells
    return pc.if_else(is_word, pa.scalar(None, cells.type), cells)


def bytes_of(cells: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """All their bytes, and the bounds of each cell in those."""
    _, offsets, data = cells.buffers()
    bounds = np.frombuffer(offsets, np.int32, len(cells) + 1, 4 * cells.offset)
    codes = np.frombuffer(data or b"", np.uint8)[bounds[0] : bounds[-1]]
    return codes, bounds - bounds[0] if bounds[0] else bounds


def as_numerals(cells: pa.Array, missing: Sequence[str]) -> pa.Array:
    """Without the spaces around them, and with a null for each word that means no number."""
    if len(cells) and bytes_of(cells)[0].max(initial=0) > 127:
        # Wide digits, narrow spaces, and the minus sign and the apostrophe of print.
        wide = matching(cells, r"^[\x{ff0b}-\x{ff19}\x{a0}\x{202f}\x{2009}\x{2019}\x{2212}0-9.,+\- ]+$")
        plain = pc.replace_substring(pc.utf8_normalize(cells, "NFKC"), "\u2212", "-")
        cells = pc.if_else(pa.array(wide), pc.replace_substring(plain, "\u2019", "'"), cells)
    return without(pc.utf8_trim_whitespace(cells), (*_NO_NUMBER, *missing))


def in_plain_form(numerals: pa.Array, mark: str) -> pa.Array:
    """With a decimal point, and nothing between the thousands."""
    bare = pc.utf8_ltrim(pc.replace_substring_regex(numerals, f"[{_OTHER_MARK[mark]}' ]", ""), "+")
    return pc.replace_substring(bare, mark, ".")


def cast_plainly(cells: pa.Array, wide: pa.DataType) -> pa.Array | None:
    """The quick way, for cells that all are such numbers as programs write."""
    # pyarrow would also take a hexadecimal integer, and make a float that is too large infinite.
    if len(cells) and (pa.types.is_floating(wide) or bytes_of(cells)[0].max(initial=0) <= ord("9")):
        with suppress(pa.ArrowInvalid):
            # A cast goes on after a failure, and slowly.
            cells[:16].cast(wide)
            values = cells.cast(wide)
            if not (pa.types.is_floating(wide) and pc.any(pc.is_inf(values)).as_py()):
                return values
    return None


def _cause(cell: str, dtype: tf.DType, notation: Notation) -> str:
    shown, one = quote(cell[:40]), pa.array([cell])
    fitting = [mark for mark in ".," if matching(one, NUMBER[mark])[0]]
    for mark in (each for each in notation.doubtful if re.match(EITHER_WAY % each, cell)):
        return (
            f'holds {shown}, in which "{mark}" may be a decimal mark or separate thousands. Say which with '
            f'decimal="{mark}" (--decimal) or thousands="{mark}" (--thousands).'
        )
    if set(fitting) & set(notation.marks):
        fix = "Declare a type that can in schema=, or infer from all records with sample=None (--sample all)."
        return f"holds {shown}, which {dtype.name} cannot. {fix}"
    if fitting:
        return (
            f'holds {shown}, but its decimal mark is taken to be "{notation.marks}". If that is "{fitting[0]}" in the '
            f'whole file, pass decimal="{fitting[0]}" (--decimal). If the column is text, declare it a string in '
            "schema=."
        )
    if looks_like_date(cell):
        return f"holds {shown}, which is no {dtype.name}. {DATE_FIX}"
    if re.match(ACCOUNTANTS, cell):
        return f"holds {shown}. Save negative numbers with a minus sign in front, or declare it a string in schema=."
    return (
        f"holds {shown}, which is no {dtype.name}. If that means no value, pass missing={[cell[:40]]!r} (--missing). "
        "If the column is text, declare it a string in schema=."
    )


def leaf_for(cells: pa.Array, dtype: tf.DType, notation: Notation, missing: Sequence[str]) -> Leaf:
    cells = without(cells, missing)
    if dtype == tf.string:
        return leaf_of(cells)
    wide = pa.float64() if dtype.is_floating else pa.uint64() if dtype == tf.uint64 else pa.int64()
    is_plain = dtype != tf.bool and (
        dtype.is_integer or (notation.marks == "." and "." not in notation.doubtful)
    )
    if is_plain and (values := cast_plainly(cells, wide)) is not None:
        return leaf_of(values)
    cells = as_numerals(cells, missing)
    if is_plain and (values := cast_plainly(cells, wide)) is not None:
        return leaf_of(values)
    leaf = leaf_of(cells)
    distinct = leaf.values.dictionary_encode()
    given, indices = distinct.dictionary, flags(distinct.indices)
    fits, values = _bools(given) if dtype == tf.bool else _numbers(given, wide, notation)
    leaf.values, wrong = values.take(indices), np.flatnonzero(~fits[indices])
    causes = {each: _cause(given[each].as_py(), dtype, notation) for each in np.flatnonzero(~fits).tolist()}
    leaf.blame(0, wrong, [causes[each] for each in indices[wrong].tolist()])
    return leaf


def _bools(given: pa.Array) -> tuple[np.ndarray, pa.Array]:
    words = pc.index_in(pc.utf8_lower(given), pa.array(list(_BOOLS), given.type))
    return flags(words.is_valid()), pa.array(list(_BOOLS.values())).take(words.fill_null(0))


def _numbers(given: pa.Array, wide: pa.DataType, notation: Notation) -> tuple[np.ndarray, pa.Array]:
    """Which of them are such numbers, and their values."""
    numerals = pa.nulls(len(given), given.type)
    for mark in notation.marks:
        numerals = pc.if_else(matching(given, NUMBER[mark]), in_plain_form(given, mark), numerals)
    fits = flags(numerals.is_valid())
    if notation.doubtful:
        fits = fits & ~matching(given, EITHER_WAY % notation.doubtful)
    if pa.types.is_floating(wide):
        values = numerals.fill_null("0").cast(wide)
        return fits & ~(np.isinf(flags(values)) & matching(numerals, "[0-9]")), values
    # pandas writes whole numbers so, in a column that has missing values.
    numerals = pc.replace_substring_regex(numerals, r"\.0*$", "")
    fits = fits & matching(numerals, INTEGER)
    numerals = pc.if_else(fits, numerals, "0")
    with suppress(pa.ArrowInvalid):
        return fits, numerals.cast(wide)
    low, high = (0, 2**64) if wide == pa.uint64() else (-(2**63), 2**63)
    numbers = [int(each) if len(each) < 100 else high for each in numerals.to_pylist()]
    in_range = np.array([low <= each < high for each in numbers])
    return fits & in_range, pa.array([each if low <= each < high else 0 for each in numbers], wide)
