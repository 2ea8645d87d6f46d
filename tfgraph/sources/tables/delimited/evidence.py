"""What the cells of a column show of its type. That of each chunk is found alone, and then merged."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf

from tfgraph.schema import Feature
from tfgraph.sources.tables import digits
from tfgraph.sources.tables.delimited import cells as parsing
from tfgraph.sources.tables.delimited.cells import EITHER_WAY, INTEGER, NUMBER, Notation, matching
from tfgraph.sources.tables.leaves import Untyped, flags

# Zeros in front, more digits than a count has, and the plus of a telephone number make a code.
_CODE = r"^([+-]?(0[0-9]+([.,][0-9]+)?|[0-9]{20,})|\+[0-9]{10,})$"
# A list of ids. It shows that `8,20` in the same column is one too.
_LIST = r"^[0-9]+(,[0-9]+){2,}$"
_SYMBOLS = r"^(#[A-Z/0]+[!?]?|[^\pL\pN]+)$"
# With this share of numbers, and no more kinds of words, the words are mistakes and no reason to take all for text.
_MOSTLY, _MOST_WORDS = 0.9, 20
# No decimal with a point and so few characters has more digits than a float32.
_SHORT = 7
_MINUS, _POINT, _ZERO, _NINE = b"-.09"


class Numbers(NamedTuple):
    """The numbers of a column, as they read with one decimal mark."""

    are_whole: bool = True
    # The type that they need unless they all are whole.
    fractional: tf.DType = tf.float32
    fit_int64: bool = True

    def merged(self, other: "Numbers") -> "Numbers":
        return Numbers(
            self.are_whole and other.are_whole,
            digits.wider(self.fractional, other.fractional),
            self.fit_int64 and other.fit_int64,
        )


@dataclass
class Evidence:
    is_text: bool = False  # Whatever else comes.
    has_empty: bool = False
    has_no_number: bool = False  # A word such as NA.
    numbers: int = 0
    others: int = 0
    words: set[str] = field(default_factory=set)
    # The marks that some number can only have as its decimal one, and those that a number may have either way.
    sure_marks: set[str] = field(default_factory=set)
    unsure_marks: set[str] = field(default_factory=set)
    by_mark: dict[str, Numbers] = field(default_factory=lambda: dict.fromkeys(".,", Numbers()))

    def merge(self, later: "Evidence") -> None:
        self.has_empty |= later.has_empty
        self.has_no_number |= later.has_no_number
        self.numbers, self.others = self.numbers + later.numbers, self.others + later.others
        self.words = self.words if self.is_text else self.words | later.words
        self.is_text |= later.is_text or len(self.words) > _MOST_WORDS
        self.sure_marks, self.unsure_marks = (
            self.sure_marks | later.sure_marks,
            self.unsure_marks | later.unsure_marks,
        )
        self.by_mark = {mark: each.merged(later.by_mark[mark]) for mark, each in self.by_mark.items()}

    @property
    def is_numeric(self) -> bool:
        is_mostly = not self.words or self.numbers >= _MOSTLY * (self.numbers + self.others)
        return self.numbers > 0 and is_mostly and not self.is_text

    def feature(self, notation: Notation) -> Feature | Untyped:
        if not (self.is_text or self.numbers or self.others):
            return Untyped(is_absent=not self.has_no_number)
        numbers = self.by_mark[notation.marks[0]]
        if not (self.is_numeric and numbers.fit_int64):
            return Feature(tf.string)
        return Feature(
            tf.int64 if numbers.are_whole and not self.has_faults(notation, False) else numbers.fractional
        )

    def has_faults(self, notation: Notation, of_any_kind: bool = True) -> bool:
        """Whether some cell is no such number. Otherwise, whether one has another mark."""
        return bool(self.sure_marks - set(notation.marks)) or (of_any_kind and self.others > 0)

    def notation(self, in_file: Collection[str], delimiter: str | None) -> Notation:
        """`in_file` has the sure marks of all its file's columns. A file of one column has no `delimiter`."""
        if self.sure_marks:
            may_have_commas = delimiter not in (",", None) and (
                delimiter == ";" or "." not in self.sure_marks
            )
            return Notation("," if may_have_commas and "," in self.sure_marks else ".")
        if "," not in in_file and (delimiter == "," or "." in in_file):
            return Notation(".")
        if delimiter in (",", None) or ("," not in in_file and delimiter != ";"):
            return Notation(".", ",")
        # Decimal commas in one column do not show that another's points separate thousands.
        return Notation(",", ".") if "." not in in_file and in_file else Notation(".,", ".,")


def evidence_of(cells: pa.Array, missing: Sequence[str], known: Evidence) -> Evidence:
    """What is `known` of the column only saves work."""
    cells = parsing.without(cells, missing)
    found = Evidence(has_empty=cells.null_count > 0)
    if known.is_text or cells.null_count == len(cells) or _add_plain(found, cells, known):
        return found
    if known.numbers > known.others:
        numerals = parsing.as_numerals(cells, missing)
        if _add_plain(found, numerals, known):
            found.has_no_number = numerals.null_count > cells.null_count
            return found
    distinct, counts = pc.value_counts(cells.drop_null() if cells.null_count else cells).flatten()
    if len(distinct) <= _MOST_WORDS + 1 and known.words.issuperset(distinct.to_pylist()):
        found.others = len(cells) - cells.null_count
        return found
    numerals = parsing.as_numerals(distinct, missing)
    found.has_no_number = numerals.null_count > 0
    _add_distinct(found, numerals.drop_null(), flags(counts)[flags(numerals.is_valid())])
    return found


def _add_plain(found: Evidence, cells: pa.Array, known: Evidence) -> bool:
    """The quick way, for cells that all are numbers as programs write them."""
    codes, bounds = parsing.bytes_of(cells)
    if not len(codes) or _has_zeros_in_front(codes, bounds):
        return False
    before = known.by_mark["."].fractional
    if not (codes == _POINT).any() and (whole := parsing.cast_plainly(cells, pa.int64())) is not None:
        needed = digits.type_beside_fractions(
            whole, min(*(each.fractional for each in known.by_mark.values()), key=digits.WIDENING.index)
        )
        found.by_mark = dict.fromkeys(".,", Numbers(True, needed))
    elif (values := parsing.cast_plainly(cells, pa.float64())) is not None:
        is_sure = (
            "." in known.sure_marks
            or (matching(some := cells[:256], r"\.") & ~matching(some, EITHER_WAY % ".")).any()
        )
        low, high = (each.as_py() for each in pc.min_max(values).values())
        if not (is_sure and -digits.WHOLE_IN_FLOAT64 < low <= high < digits.WHOLE_IN_FLOAT64):
            return False
        is_short = codes.max() <= _NINE and np.diff(bounds).max() <= _SHORT
        is_narrow = before == tf.float32 and (is_short or digits.fits_float32(values))
        found.by_mark["."], found.sure_marks = Numbers(False, tf.float32 if is_narrow else tf.float64), {"."}
    else:
        return False
    found.numbers = len(cells) - cells.null_count
    return True


def _has_zeros_in_front(codes: np.ndarray, bounds: np.ndarray) -> bool:
    rows = np.flatnonzero(codes.take(bounds[:-1], mode="clip") <= _ZERO)
    starts, ends = bounds.take(rows), bounds.take(rows + 1)
    starts = starts + (codes.take(starts, mode="clip") <= _MINUS)
    is_zero = (starts + 1 < ends) & (codes.take(starts, mode="clip") == _ZERO)
    return bool((is_zero & (codes.take(starts + 1, mode="clip") >= _ZERO)).any())


def _add_distinct(found: Evidence, numerals: pa.Array, counts: np.ndarray) -> None:
    fits = {mark: matching(numerals, pattern) for mark, pattern in NUMBER.items()}
    is_real = fits["."] | fits[","]
    is_explained = is_real | matching(numerals, f"{_SYMBOLS}|{parsing.ACCOUNTANTS}")
    words = numerals.filter(~is_explained).unique()
    if len(words) > _MOST_WORDS or (matching(numerals, _CODE) | (matching(numerals, _LIST) & ~is_real)).any():
        found.is_text = True
        return
    found.words = set(words.to_pylist())
    is_number = is_real & matching(numerals, "[0-9]")
    found.numbers, found.others = int(counts[is_number].sum()), int(counts[~is_number].sum())
    for mark, other in ".,", ",.":
        found.sure_marks |= {mark} if (fits[mark] & ~fits[other]).any() else set()
        found.unsure_marks |= {mark} if matching(numerals, EITHER_WAY % mark).any() else set()
        found.by_mark[mark] = _numbers(parsing.in_plain_form(numerals.filter(fits[mark]), mark))


def _numbers(plain: pa.Array) -> Numbers:
    is_whole = matching(plain, INTEGER)
    fractions = plain.filter(~is_whole).cast(pa.float64())
    with suppress(pa.ArrowInvalid):
        needed = tf.float32 if digits.fits_float32(fractions) else tf.float64
        return Numbers(
            not len(fractions), digits.type_beside_fractions(plain.filter(is_whole).cast(pa.int64()), needed)
        )
    return Numbers(fit_int64=False)
