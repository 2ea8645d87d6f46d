"""The cells of a CSV column, which are all text, as numbers or strings."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf

from tfgraph.errors import quote
from tfgraph.schema import Feature
from tfgraph.sources.table_options import TableOptions
from tfgraph.sources.tables.leaves import Leaf, Untyped, flags, leaf_of

# Among numbers, these mean "no value". Among words they are words.
_MISSING_NUMBERS = ("NA", "N/A", "n/a", "#N/A", "null", "NULL", "None", "\\N")
_INTEGER = r"^[+-]?[0-9]+$"
_REAL = r"^[+-]?(([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?|(?i:inf|infinity|nan))$"
# Zeros in front, or more digits than a count has, make a code.
_CODE = r"^[+-]?(0[0-9]+|[0-9]{20,})$"
# What a spreadsheet writes in place of a number: with separators, as an error, or as a mere mark.
_GROUPED = r"^[+-]?[0-9]{1,3}([.,' ][0-9]{3})+([.,][0-9]+)?$|^[+-]?[0-9]*[.,][0-9]+([eE][+-]?[0-9]+)?$"
_ACCOUNTANTS = r"^(\([0-9][0-9.,]*\)|[0-9][0-9.,]*-)$"
_PLACEHOLDER = r"^(#[A-Z/0]+[!?]?|[^\pL\pN]+)$"
# With this share of numbers, the rest are mistakes and not a reason to take all for text.
_MOSTLY = 0.9
_BOOLS = {"true": True, "1": True, "false": False, "0": False}


def _matching(cells: pa.Array, pattern: str) -> np.ndarray:
    return flags(pc.match_substring_regex(cells, pattern))


def _without(cells: pa.Array, words: tuple[str, ...]) -> pa.Array:
    """With nulls in the place of those words."""
    return pc.if_else(pc.is_in(cells, pa.array(words, cells.type)), pa.scalar(None, cells.type), cells)


def _as_numerals(cells: pa.Array, options: TableOptions) -> pa.Array:
    if not pc.all(pc.string_is_ascii(cells)).as_py():
        # Wide digits, narrow spaces and the minus sign of print.
        wide = flags(
            pc.match_substring_regex(cells, r"^[\x{ff0b}-\x{ff19}\x{a0}\x{202f}\x{2212}0-9.,+\- ]+$")
        )
        plain = pc.replace_substring(pc.utf8_normalize(cells, "NFKC"), "\u2212", "-")
        cells = pc.if_else(pa.array(wide), plain, cells)
    return _without(pc.utf8_trim_whitespace(cells), ("", *_MISSING_NUMBERS, *(options.missing or ())))


def _with_points(numerals: pa.Array, options: TableOptions) -> pa.Array:
    """Beside decimal commas a point separates thousands, so it must not pass for a decimal one."""
    if options.decimal == ".":
        return numerals
    return pc.replace_substring(pc.replace_substring(numerals, ".", " "), ",", ".")


def feature_of(cells: pa.Array, options: TableOptions) -> Feature | Untyped:
    given = _as_numerals(pc.unique(cells), options).drop_null()
    if not len(given):
        return (
            Feature(tf.string)
            if len(_without(cells, ("", *(options.missing or ()))).drop_null())
            else Untyped()
        )
    numerals = _with_points(given, options)
    is_real, is_integer = _matching(numerals, _REAL), _matching(numerals, _INTEGER)
    is_grouped = _matching(given, _GROUPED) & ~is_real
    is_number = (is_real & _matching(numerals, "[0-9]")) | is_grouped
    is_explained = is_real | is_grouped | _matching(given, _PLACEHOLDER) | _matching(given, _ACCOUNTANTS)
    if _matching(given, _CODE).any() or not is_number.any():
        return Feature(tf.string)
    if not is_explained.all():
        every = _as_numerals(cells, options).drop_null()
        if flags(pc.is_in(every, given.filter(pa.array(is_number)))).mean() < _MOSTLY:
            return Feature(tf.string)
    if (is_real & ~is_integer).any() or is_grouped.any():
        return Feature(tf.float32)
    long = numerals.filter(pa.array(is_integer & (flags(pc.utf8_length(numerals)) > 18))).to_pylist()
    return Feature(tf.int64 if all(-(2**63) <= int(each) < 2**63 for each in long) else tf.string)


def _cause(cell: str, dtype: tf.DType, options: TableOptions) -> str:
    shown, one = quote(cell[:40]), pa.array([cell])
    if _matching(_with_points(one, options), _REAL)[0]:
        fix = "Declare a type that can in schema=, or infer from all records with sample=None (--sample all)."
        return f"holds {shown}, which {dtype.name} cannot. {fix}"
    if _matching(one, _GROUPED)[0]:
        other = "," if options.decimal == "." else "."
        plainly = "save plain numbers, without separators for thousands, or declare it a string in schema=."
        if options.decimal in cell or cell.count(other) != 1:
            return f"holds {shown}. To read it, {plainly}"
        return (
            f'holds {shown}. Only if "{other}" is its decimal mark, pass decimal="{other}" (--decimal). '
            f"Otherwise {plainly}"
        )
    if _matching(one, _ACCOUNTANTS)[0]:
        return f"holds {shown}. Save negative numbers with a minus sign in front, or declare it a string in schema=."
    return (
        f"holds {shown}, which is no {dtype.name}. If that means no value, pass missing={[cell[:40]]!r} (--missing). "
        "If the column is text, declare it a string in schema=."
    )


def leaf_for(cells: pa.Array, dtype: tf.DType, options: TableOptions) -> Leaf:
    if dtype == tf.string:
        return leaf_of(_without(cells, ("", *(options.missing or ()))))
    leaf = leaf_of(_as_numerals(cells, options))
    given, numerals = leaf.values, _with_points(leaf.values, options)
    if dtype == tf.bool:
        words = pc.index_in(pc.utf8_lower(given), pa.array(list(_BOOLS), given.type))
        fits, leaf.values = flags(words.is_valid()), pa.array(list(_BOOLS.values())).take(words.fill_null(0))
    else:
        fits, leaf.values = _numbers(numerals, dtype)
    wrong = np.flatnonzero(~fits)
    if len(wrong):
        cells_at_fault = given.take(wrong).to_pylist()
        causes = {each: _cause(each, dtype, options) for each in set(cells_at_fault)}
        leaf.blame(0, wrong, [causes[each] for each in cells_at_fault])
    return leaf


def _numbers(numerals: pa.Array, dtype: tf.DType) -> tuple[np.ndarray, pa.Array]:
    """Which of them are such numbers, and their values in a wide type."""
    wide = pa.float64() if dtype.is_floating else pa.uint64() if dtype == tf.uint64 else pa.int64()
    # pyarrow's own cast would also take hexadecimal numbers.
    fits = flags(pc.ascii_is_decimal(numerals))
    if not fits.all():
        # pandas writes whole numbers so, in a column that has missing values.
        numerals = numerals if dtype.is_floating else pc.replace_substring_regex(numerals, r"\.0*$", "")
        fits = _matching(numerals, _REAL if dtype.is_floating else _INTEGER)
        numerals = pc.utf8_ltrim(pc.if_else(pa.array(fits), numerals, "0"), "+")
    try:
        values = numerals.cast(wide)
    except pa.ArrowInvalid:
        low, high = (0, 2**64) if dtype == tf.uint64 else (-(2**63), 2**63)
        numbers = [int(each) if len(each) < 100 else high for each in numerals.to_pylist()]
        fits &= np.array([low <= each < high for each in numbers])
        return fits, pa.array([each if low <= each < high else 0 for each in numbers], wide)
    if dtype.is_floating and (is_infinite := np.isinf(flags(values))).any():
        fits &= ~(is_infinite & _matching(numerals, "[0-9]"))
    return fits, values
