"""What each step did, from the rows before and after it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tfgraph.compiler.values import Value
from tfgraph.errors import quote_all
from tfgraph.grids import counted
from tfgraph.pipeline.preview.cells import Cell, items_of
from tfgraph.pipeline.preview.walk import Moment, Outlined, Planned


class Entry(NamedTuple):
    """A feature that was read, added or changed."""

    name: str
    type: str
    effect: str
    # One for each row. None where the step left it as it was.
    cells: Sequence[Cell | None]


class Section(NamedTuple):
    title: str
    notes: Sequence[str] = ()
    failures: Mapping[str, str] = {}
    rows: Sequence[str] = ()
    entries: Sequence[Entry] = ()


def _cells(value: Value, moment: Moment) -> list[Cell]:
    column, count = moment.columns[value], len(moment.rows)
    present = [True] * count if column.present is None else column.present.numpy()
    mask = moment.columns[value.mask].values.numpy() if value.mask and value.mask in moment.columns else None
    # A Map may have changed the width, and left the mask behind.
    masks = [None] * count if mask is None or mask.shape != column.values.shape[: mask.ndim] else mask
    return [
        Cell(items, own, not held) for items, own, held in zip(items_of(column), masks, present, strict=True)
    ]


def read_section(stored: Mapping[str, Value], moment: Moment, notes: Sequence[str]) -> Section:
    entries = [
        Entry(key, str(value.feature), "", _cells(value, moment))
        for key, value in stored.items()
        if value in moment.columns
    ]
    if moment.rows and (unread := [key for key, value in stored.items() if value not in moment.columns]):
        notes = [*notes, f"Not read, since no output needs it: {quote_all(unread)}."]
    return Section("As read", notes, {}, moment.rows, entries)


def _entry(name: str, value: Value, old: Value | None, before: Moment, after: Moment) -> Entry:
    cells, kind = _cells(value, after), str(value.feature)
    if old is None:
        return Entry(name, kind, "added", cells)
    effect = "changed" if old.feature == value.feature else f"was {old.feature}"
    if after.parents is None or old not in before.columns:
        return Entry(name, kind, effect, cells)
    earlier = _cells(old, before)
    changed = [
        None if cell.equals(earlier[at]) else cell for cell, at in zip(cells, after.parents, strict=True)
    ]
    return Entry(name, kind, effect if any(changed) or old.feature != value.feature else "", changed)


def _corners(cell: Cell, has_corners: bool) -> np.ndarray:
    boxes = np.asarray(cell.items, np.float64).reshape(-1, 4)
    if cell.mask is not None:
        boxes = boxes[cell.mask if cell.mask.ndim == 1 else cell.mask.any(axis=1)]
    return boxes if has_corners else np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])


def _with_boxes(entry: Entry, outlined: Sequence[Outlined], moment: Moment) -> Entry:
    tied = [
        (_cells(boxes, moment), has_corners) for boxes, has_corners in outlined if boxes in moment.columns
    ]
    if not tied:
        return entry
    corners = [np.vstack([_corners(own[row], form) for own, form in tied]) for row in range(len(moment.rows))]
    return entry._replace(
        cells=[cell and replace(cell, boxes=each) for cell, each in zip(entry.cells, corners, strict=True)]
    )


def _row_notes(after: Moment) -> list[str]:
    notes = []
    if any(task.traits.rows == "fewer" for task in after.tasks) and (after.filtered or after.rows):
        notes.append(f"Filters out {', '.join(after.filtered) or 'none of these records'}.")
    if any(task.op.joining for task in after.tasks):
        notes.append("Only these records are joined here. In a dataset, the next ones fill the last chunk.")
    if after.chunks_left_out:
        notes.append(f"The preview leaves out {counted(after.chunks_left_out, 'chunk')} from the middle.")
    if any(task.op.packing for task in after.tasks):
        notes.append("Only these records are packed here. A dataset has more to fill its rows with.")
    if any(task.op.bucketing for task in after.tasks):
        notes.append("These rows are padded as one batch here. A dataset keeps the buckets apart.")
    if any(task.traits.random or task.op.has_unseeded_draws for task in after.tasks):
        notes.append("Random: this is one draw.")
    return notes


def step_section(title: str, earlier: Planned, step: Planned, before: Moment, after: Moment) -> Section:
    old, new = earlier.features, step.features
    touched = {name: value for name, value in new.items() if old.get(name) is not value}
    moved = {value: name for name, value in old.items() if new.get(name) is not value}
    renamed = {moved[value]: name for name, value in touched.items() if value in moved}
    made = {name: value for name, value in touched.items() if value not in moved}
    notes = _row_notes(after)
    if renamed:
        notes.append(f"Renames {quote_all(renamed)} to {quote_all(renamed.values())}.")
    if dropped := [name for name in old if name not in new and name not in renamed]:
        notes.append(f"Drops {quote_all(dropped)}.")
    if after.rows and (idle := [name for name, value in made.items() if value not in after.columns]):
        notes.append(f"Not computed, since no output needs it: {quote_all(idle)}.")
    learnt = {value: task.op.learnt for task in after.tasks for value in task.outputs.values()}
    entries = []
    for name, value in made.items():
        if after.rows and value in after.columns:
            entry = _entry(name, value, old.get(name), before, after)
            entries.append(entry._replace(effect="; ".join(filter(None, [entry.effect, learnt.get(value)]))))
    for name, outlined in step.outlined.items():
        is_newly_tied = name not in touched and len(outlined) > len(earlier.outlined.get(name, ()))
        if is_newly_tied and after.rows and (image := new[name]) in after.columns and image.feature.shape:
            entries.append(Entry(name, str(image.feature), "has boxes now", _cells(image, after)))
    entries = [_with_boxes(entry, step.outlined.get(entry.name, ()), after) for entry in entries]
    # Among very many features, those on which the step shows come first.
    entries.sort(key=lambda entry: not any(entry.cells))
    if not (notes or entries or after.failures):
        notes.append("Changes nothing.")
    return Section(title, notes, after.failures, after.rows, entries)
