"""Dates and times from text, as microseconds since 1970.

A regular expression takes far longer on a row than arithmetic on its bytes does. So text in which every field has its
full width meets none, and other text meets them once for each layout: the text with all its digits as zeros.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import tensorflow as tf

from tfgraph.columns.checks import first_bad
from tfgraph.columns.column import Column, size_of
from tfgraph.columns.deferred import AnyColumn
from tfgraph.columns.dictionary import Dictionary
from tfgraph.decoding.branches import as_one_op
from tfgraph.decoding.datetime_fields import NO_TIME, microseconds
from tfgraph.decoding.datetime_formats import FIELDS, FLAGS, DatetimeFormat
from tfgraph.decoding.refusals import refused_unless
from tfgraph.errors import quote

_ZERO = ord("0")


def read(column: AnyColumn, written: DatetimeFormat, key: str) -> Column:
    """Absent rows are 0. Of a dictionary it reads the entries, and only one that a row uses is an error."""
    rows = column.indices if isinstance(column, Dictionary) else column.solid()

    def by_row(reader: Callable[[tf.Tensor, DatetimeFormat], tf.Tensor]) -> tf.Tensor:
        if isinstance(column, Dictionary):
            times = column.by_row(reader(column.entries, written)).values
        elif rows.item_shape:
            flat = reader(tf.reshape(rows.values, [-1]), written)
            times = tf.reshape(flat, [size_of(rows.values), *rows.item_shape])
        else:
            times = reader(rows.values, written)
        if rows.present is None or rows.splits:
            return times
        return tf.where(rows.present[(..., *[None] * len(rows.item_shape))], times, np.int64(0))

    def in_any_layout() -> tf.Tensor:
        times = by_row(_in_any_layout)
        ok = tf.reshape(times > NO_TIME, [-1])
        return refused_unless(
            times, ok, key, lambda: _refusal(first_bad(tf.reshape(column.solid().values, [-1]), ok), written)
        )

    if written.padded:
        quick = by_row(_padded)
        times = tf.cond(tf.reduce_min(quick) > NO_TIME, lambda: quick, as_one_op(in_any_layout))
    else:
        times = in_any_layout()
    return replace(rows, values=times)


def _refusal(text: tf.Tensor, written: DatetimeFormat) -> tf.Tensor:
    shown = tf.strings.unicode_transcode(tf.strings.substr(text, 0, 60), "UTF-8", "UTF-8")
    shown = tf.strings.regex_replace(shown, r"\p{C}", "?")
    if written.given is None:
        expected = "ISO 8601. For another way of writing, give Decode a format=, such as %d/%m/%Y %H:%M"
    else:
        expected = f"the format {quote(written.given)}. If it is written in another way, correct the format= of Decode"
    return (
        "holds `" + shown + f"`, which is no real date or time in {expected}. Otherwise correct the record."
    )


def _numbers(digits: tf.Tensor, owners: Sequence[str | int], names: Sequence[str]) -> tf.Tensor:
    """A column for each of `names`, from the columns of `digits` that it owns. A GPU would round float32."""
    weights = np.zeros((len(owners), len(names)))
    for number, name in enumerate(names):
        places = [place for place, owner in enumerate(owners) if owner == name]
        weights[places[::-1], number] = 10 ** np.arange(len(places))
    return tf.matmul(tf.cast(digits, tf.float64), weights)


def _padded(strings: tf.Tensor, written: DatetimeFormat) -> tf.Tensor:
    layout = written.padded
    least = np.array([_ZERO if isinstance(each, str) else each for each in layout], np.uint8)
    most = np.array([9 * isinstance(each, str) for each in layout], np.uint8)
    # A smaller byte wraps round, and is then too large.
    digits = tf.io.decode_raw(strings, tf.uint8, fixed_length=len(layout)) - least
    fits = tf.reduce_all(digits <= most, 1) & tf.equal(tf.strings.length(strings), len(layout))
    return microseconds(_numbers(digits, layout, written.fields), written.fields, fits)


def _in_any_layout(strings: tf.Tensor, written: DatetimeFormat) -> tf.Tensor:
    lengths = tf.strings.length(strings)
    # The last byte is never a text's own, and stands for each digit that a field lacks.
    width = tf.clip_by_value(tf.reduce_max(lengths), 0, written.most_bytes) + 1
    data = tf.io.decode_raw(strings, tf.uint8, fixed_length=width)
    digits = data - _ZERO
    is_digit = digits <= 9
    digits *= tf.cast(is_digit, tf.uint8)
    layouts = tf.fingerprint(data - digits if written.is_delimited else data)
    distinct = tf.unique(tf.bitcast(layouts, tf.int64) + tf.cast(lengths, tf.int64))
    firsts = tf.math.unsorted_segment_min(tf.range(tf.size(strings)), distinct.idx, tf.size(distinct.y))
    samples = tf.gather(strings, firsts)
    sizes = {
        name: tf.strings.length(tf.strings.regex_replace(samples, *written.regex(name)))
        for name in written.names
    }
    flags = {
        name: tf.gather(tf.cast(sizes.pop(name), tf.int64), distinct.idx) for name in FLAGS if name in sizes
    }
    fits = tf.gather(tf.strings.regex_full_match(samples, written.regex()[0]), distinct.idx) & (
        lengths < width
    )
    owners = [name for name in written.fields for _ in range(FIELDS[name].width)]
    places = tf.minimum(_places(tf.gather(is_digit, firsts), sizes, owners), width - 1)
    in_full = tf.gather(digits, tf.gather(places, distinct.idx), batch_dims=1)
    return microseconds(_numbers(in_full, owners, written.fields), written.fields, fits, flags)


def _places(is_digit: tf.Tensor, sizes: Mapping[str, tf.Tensor], owners: Sequence[str]) -> tf.Tensor:
    """Where in each text the digits of its fields lie, at their full widths. One that is left out lies past the end.

    `sizes` says how many digits each group has taken, and `owners` has the field of each digit that is wanted.
    """
    groups, counts = [list(sizes).index(name) for name in owners], tf.stack(list(sizes.values()), 1)
    ends, counts = tf.gather(tf.cumsum(counts, 1), groups, axis=1), tf.gather(counts, groups, axis=1)
    nth = np.array([place - owners.index(name) for place, name in enumerate(owners)], np.int32)
    # A fraction lacks its last digits, and any other field its first.
    behind = tf.where([name == "f" for name in owners], counts, [FIELDS[name].width for name in owners]) - nth
    wanted = tf.where((behind > 0) & (behind <= counts), ends - behind, tf.int32.max)
    return tf.searchsorted(tf.cumsum(tf.cast(is_digit, tf.int32), 1), wanted, "right")
