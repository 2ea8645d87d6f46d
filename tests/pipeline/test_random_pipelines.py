"""Every way of running a pipeline gives what the reference gives."""

import pytest
import tensorflow as tf

import tfgraph as tg
from tests.reference.answers import check, check_histograms, check_served, request
from tests.reference.draws import covering, draw
from tests.reference.steps import REFERENCES
from tests.reference.stored import ENCODINGS
from tests.support import write
from tfgraph.compiler.step import STEPS

SERVABLE = [name for name in REFERENCES if name not in ("Chunk", "Chat", "Open")]
FORMS = [
    *(f"Pad {each.__name__}" for each in tg.PaddingStrategy.__subclasses__() if each.__name__ in tg.__all__),
    *(f"Decode {name}" for name in ENCODINGS),
    *(f"{name} padded" for name in ("Map", "Call", "Cast", "Rename", "Histogram", "Copy", "Standardize")),
    *(f"{name} plain" for name in ("Map", "Call", "Cast", "Rename", "Filter", "Pack")),
    *("Select by key", "Select by value", "Filter inverted", "Rename merging", "Pack limited"),
    *("Slice clamped", "Slice strict", "Slice own", "Map per_record", "Truncate left", "Truncate right"),
    *("Histogram values", "Histogram lengths", "Reshape fixed", "Reshape variable", "Hash crossed"),
    *("Vector one-hot", "Calendar cyclic", "Tokenize separated"),
]
CALLS = [(name, seed) for name in [*REFERENCES, None] for seed in range(5)] + covering(FORMS, 5)
# These take seconds each, so there are only enough to reach every step.
DATASETS = covering(["Pad Buckets", "Rename merging", *REFERENCES], "dataset")
EXPORTS = covering(["Pad Buckets", "Rename merging", *SERVABLE], "export", servable=True)


def test_every_step_has_a_reference():
    assert set(REFERENCES) == set(STEPS)


def test_the_draws_exercise_every_step_in_every_way():
    for draws in (CALLS, DATASETS, EXPORTS):
        cases = [draw(*each, servable=draws is EXPORTS) for each in draws]
        wanted = set(SERVABLE if draws is EXPORTS else REFERENCES)
        assert {form.split()[0] for case in cases for form in case.exercised} == wanted
        assert {type(step).__name__ for case in cases for step in case.steps} == wanted


def compiled_case(name, seed, **options):
    case = draw(name, seed, **options)
    # Pytest shows this when the test fails.
    print(case.schema, *case.steps, {key: each.values for key, each in case.stored.items()}, sep="\n")
    return case, tg.Pipeline(*case.steps).compile(case.schema)


@pytest.mark.parametrize(("name", "seed"), CALLS)
def test_calls_and_both_halves(name, seed, tmp_path):
    case, prep = compiled_case(name, seed)
    check(case, [prep(case.serialized)])
    check(case, [prep.device(prep.host(case.serialized))])
    check(case, [prep(tg.Pipeline().compile(case.schema)(case.serialized))])
    if seed < 3:
        prep.save(tmp_path / "saved")
        check(case, [tg.load(tmp_path / "saved")(case.serialized)])
    if case.histograms:
        with tg.Monitor(tmp_path) as monitor:
            check(case, [prep.monitored(monitor)(case.serialized)])
        check_histograms(case, monitor.histograms())


@pytest.mark.parametrize(("name", "seed"), DATASETS)
def test_datasets(name, seed, tmp_path):
    case, prep = compiled_case(name, seed)
    source = tg.read(write(tmp_path / "data", case.serialized), schema=case.schema)
    if any(isinstance(step, tg.TargetEncode) for step in case.steps):
        # It was fitted on no source, so it can only be evaluated, and that keeps the order.
        prep, case.bucket_of = prep.for_evaluation(), None
    with tg.Monitor(tmp_path / "logs") as monitor:
        check(case, list(prep.dataset(source, batch_size=2, monitor=monitor)), 2)
    check_histograms(case, monitor.histograms())
    deferred = prep.dataset(source, batch_size=2, device="defer", cache=tmp_path / "cache")
    check(case, list(deferred.map(prep.device)), 2)


@pytest.mark.parametrize(("name", "seed"), EXPORTS)
def test_graph_functions_and_exports(name, seed, tmp_path):
    case, prep = compiled_case(name, seed, servable=True)
    records = tf.constant(case.serialized)
    results = tf.nest.flatten(prep.graph_function(records))
    check(case, [dict(zip(sorted(prep.output_spec), results, strict=True))])

    prep.export(tmp_path / "model")
    model = tf.saved_model.load(tmp_path / "model")
    check_served(case, model.signatures["serving_default"](examples=records))
    serve, tensors = model.signatures["serve_tensors"], request(case)
    check_served(case, serve(**{key: tensors[key] for key in serve.structured_input_signature[1]}))
