"""Puts a preview together."""

from collections.abc import Sequence

import tensorflow as tf

from tfgraph import seeds
from tfgraph.compiler.program import Program
from tfgraph.compiler.step import Step
from tfgraph.errors import SchemaError, whole_number
from tfgraph.pipeline.preview.result import Preview
from tfgraph.pipeline.preview.sample import SEARCHED, Sample, joined
from tfgraph.pipeline.preview.sections import Section, read_section, step_section
from tfgraph.pipeline.preview.walk import Planned, Walk
from tfgraph.seeds import Seeds, Use
from tfgraph.sources.source import Source


def preview(
    steps: Sequence[Step], program: Program, training: bool, source: Source, n: int, seed: int
) -> Preview:
    if not isinstance(source, Source):
        raise SchemaError(f"preview takes a Source, not a {type(source).__name__}. Pass tg.read(files).")
    count, plan = whole_number("preview: n", n, 1), program.plan
    # Run eagerly, ops would go to a GPU where there is one.
    with tf.device("CPU:0"):
        # As in a dataset's first epoch.
        epoch = seeds.derive(seeds.of_number(whole_number("preview: seed", seed, None)), Use.EPOCH, 0)
        walk = Walk(steps, plan, training, Seeds(epoch, seeds.derive(epoch, Use.GROUP)))
        sample = Sample(source, program, walk)
        first, notes = sample.first(count), []
        moments = list(walk(first))
        if not first.rows:
            notes.append("The source has no records.")
        elif len(first.rows) == count and any(each.filtered for each in moments) and not moments[-1].rows:
            if passing := sample.passing():
                first = joined([first, passing])
                moments = list(walk(first))
                notes.append(f"The first to pass the filters is {passing.rows[0]}, so it is shown too.")
            else:
                notes.append(f"A search of up to {SEARCHED:,} records found none that passes the filters.")
    places = [f"{label.capitalize()}: {place}" for label, place in sample.origins(first).items()]
    sections, moments = [read_section(walk.stored, first, places + notes)], [first, *moments]
    planned = [Planned((), walk.stored, {}), *walk.planned]
    for index, step in enumerate(plan.steps):
        title = f"{index + 1}. {step}"
        if index in plan.left_out:
            sections.append(Section(title, ["Left out in evaluation."]))
        elif index + 1 >= len(moments):
            sections.append(Section(title, ["No record is left."]))
        else:
            sections.append(
                step_section(title, planned[index], planned[index + 1], moments[index], moments[index + 1])
            )
    return Preview(sections)
