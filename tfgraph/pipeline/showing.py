"""A preprocessor as HTML: what `explain` says, in tables."""

from collections import defaultdict

from tfgraph import markup
from tfgraph.compiler.explain import made_by, where_it_runs, why_idle
from tfgraph.compiler.program import Program
from tfgraph.compiler.tasks import Task
from tfgraph.grids import Grid, counted, shortened
from tfgraph.markup import Html, tag

_MOST_FEATURES, _MOST_MADE, _STEP_WIDTH = 20, 4, 200


def _made(tasks: list[Task]) -> Html:
    lines = [
        tag(
            "div",
            f"{shortened(value.key)}: {value.feature} ",
            tag("span", learnt and f"({learnt})", style="dim"),
        )
        for value, learnt in made_by(tasks)
    ]
    first, rest = lines[:_MOST_MADE], lines[_MOST_MADE:]
    return markup.joined([*first, markup.folded(f"{len(rest):,} more", *rest) if rest else ""])


def _steps(program: Program) -> Grid:
    by_step: dict[int, list[Task]] = defaultdict(list)
    for task in program.records.tasks + program.measure.tasks + program.device.tasks:
        if not task.outputs or not all(value.per_batch for value in task.outputs.values()):
            by_step[task.node.step].append(task)
    rows = []
    for index, step in enumerate(program.plan.steps):
        tasks = by_step[index]
        place = where_it_runs(tasks, "the CPU or a GPU") if tasks else why_idle(program, index)
        rows.append((index + 1, tag("code", shortened(step, _STEP_WIDTH)), place, _made(tasks)))
    return Grid([">", "Step", "Runs", "Gives"], rows)


def preprocessor_html(program: Program) -> str:
    plan = program.plan
    parsed = Grid(["Feature", "Type"], list(program.features.items()))
    skipped = Grid(parsed.columns, [(key, plan.schema[key]) for key in program.skipped])
    outputs = []
    for name, port in program.outputs.items():
        sizes = ", ".join(["batch", *("?" if size is None else str(size) for size in port.spec.shape[1:])])
        outputs.append((name, port.spec.dtype.name, f"[{sizes}]{' ragged' * port.is_ragged}"))
    return markup.fragment(
        f"Preprocessor of {counted(len(plan.steps), 'step')}",
        tag("h4", "Parsed"),
        markup.folded_table(parsed, _MOST_FEATURES, "features"),
        markup.folded(f"Skipped ({len(skipped.rows):,})", markup.table(skipped)) if skipped.rows else "",
        tag("h4", "Steps"),
        markup.table(_steps(program)),
        tag("h4", "Outputs"),
        markup.folded_table(Grid(["Output", "Type", "Shape"], outputs), _MOST_FEATURES, "outputs"),
    )
