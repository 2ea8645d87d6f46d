"""A step is one file: the one in docs/architecture.md works everywhere, and nothing asks what an op is."""

import ast
import re
from dataclasses import dataclass, replace

import pytest
import tensorflow as tf

import tfgraph as tg
from tests.support import (
    INT,
    ROOT,
    both_forms,
    column,
    compiled,
    descendants,
    plain,
    read_all,
    rows,
    run_python,
    write,
)
from tfgraph.columns.column import Column
from tfgraph.compiler import step as registry
from tfgraph.compiler.op import ROW_WISE, Op
from tfgraph.compiler.step import STEPS, Step


def test_every_public_step_is_registered_and_has_a_file():
    public = {name: kind for name in tg.__all__ if (kind := getattr(tg, name)) in descendants(Step)}
    assert public == STEPS
    assert len({kind.__module__ for kind in public.values()}) == len(public)


def test_nothing_asks_for_the_kind_of_an_op_or_a_step():
    kinds = {each.__name__ for each in descendants(Op)} | set(STEPS)
    asked = {
        getattr(name, "id", None) or getattr(name, "attr", None)
        for path in (ROOT / "tfgraph").rglob("*.py")
        for call in ast.walk(ast.parse(path.read_text()))
        if isinstance(call, ast.Call) and getattr(call.func, "id", "") == "isinstance"
        for name in ast.walk(call.args[1])
    }
    assert "Deferred" in asked and not asked & kinds


def test_an_op_must_declare_its_traits():
    class Careless(Op):
        def lower(self, inputs, context):
            return [inputs[0]]

    with pytest.raises(TypeError, match="traits"):
        Careless()


def sample(title):
    (code,) = re.findall(
        rf'```python\n("""{title}.*?)```', (ROOT / "docs/architecture.md").read_text(), re.DOTALL
    )
    return code


def test_the_samples_pass_mypy(tmp_path):
    pytest.importorskip("mypy")
    for title in "Wrap", "ORC":
        (tmp_path / f"{title.lower()}_sample.py").write_text(sample(title))
    assert run_python("-m", "mypy", *tmp_path.glob("*.py"), cwd=ROOT).stdout.startswith("Success")


def test_the_format_that_the_docs_add(tmp_path):
    line = re.search(r"Its line is `(.*?)`", (ROOT / "docs/architecture.md").read_text())[1]
    (tmp_path / "orc.py").write_text(sample("ORC"))
    script = f"""
import pyarrow as pa, pyarrow.orc
from tfgraph.sources import formats, tables
from tfgraph.sources.formats import Format
formats.TABLE_FORMATS.update({{{line}}})
tables.__path__.append({str(tmp_path)!r})
import tfgraph as tg
pa.orc.write_table(pa.table({{"s": ["a", "b", "c"], "x": [1, 2, 3]}}), "data")
source = tg.read("data")
batches = tg.Pipeline().compile(source.schema).dataset(source, batch_size=1, shuffle=2)
print(sorted(int(each["x"][0]) for each in batches))
"""
    assert run_python("-c", script, cwd=tmp_path).stdout == "[1, 2, 3]\n"


def test_the_step_that_the_docs_add(tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "STEPS", {})
    module = {"__name__": __name__}
    exec(sample("Wrap"), module)
    steps, records = (module["Wrap"]("x", 2, 5), tg.Pad()), rows([1, 3, 9], [7])
    prep, expected = compiled(*steps), {"x": [[4, 3, 3], [4, 0, 0]], "x_mask": [[1, 1, 1], [1, 0, 0]]}
    source = tg.read(write(tmp_path / "a", records))
    assert both_forms(prep, records) == read_all(source, *steps, cache=tmp_path / "cache") == expected
    assert prep.dataset(source, batch_size=2).driver._feed.is_lazy == tg.has_native_ops()
    prep.export(tmp_path / "model")
    served = tf.saved_model.load(tmp_path / "model")
    assert plain(served.signatures["serving_default"](examples=tf.constant(records))) == expected
    assert "1. Wrap('x', 2, 5)  [host]" in prep.explain()
    with pytest.raises(tg.SchemaError, match="Step 1, Wrap.*holds strings"):
        compiled(steps[0], x=tg.Feature("string"))


class DrawOp(Op):
    traits = replace(ROW_WISE, pure=False, random=True)

    def lower(self, inputs, context):
        return [Column(context.uniform(inputs[0]))]


@dataclass(frozen=True, repr=False)
class Draw(Step):
    into: str

    def plan(self, scope):
        scope[self.into] = scope.new(self.into, tg.Feature("float64"))
        scope.emit(DrawOp(), [scope.record_id], [scope[self.into]])


def test_a_random_op_draws_from_the_seed_the_epoch_the_record_and_the_step(tmp_path):
    source = tg.read(
        [write(tmp_path / "a", rows(*range(150))), write(tmp_path / "b", rows(*range(150, 200)))]
    )
    prep = compiled(Draw("a"), Draw("b"), x=INT)

    def draws(dataset):
        return {x: (a, b) for batch in map(plain, dataset) for a, b, x in zip(*batch.values(), strict=True)}

    dataset = prep.dataset(source, batch_size=7, seed=1)
    first, second = draws(dataset), draws(dataset)
    options = {"batch_size": 16, "seed": 1, "shuffle": 30, "num_shards": 2, "cache": tmp_path / "cache"}
    assert (
        draws(prep.dataset(source, **options, shard_index=0))
        | draws(prep.dataset(source, **options, shard_index=1))
        == first
    )
    numbers = [number for epoch in (first, second) for pair in epoch.values() for number in pair]
    numbers += column(prep.dataset(source, batch_size=7, seed=2), "a")
    assert len(set(numbers)) == 1000
    assert min(numbers) >= 0 and max(numbers) < 1 and sum(numbers) / 1000 == pytest.approx(0.5, abs=0.04)
