import pytest
import tensorflow as tf

import tfgraph as tg
from tests.support import GraphError, both_forms, compiled, plain, rows


def doubler():
    builder = tg.FunctionBuilder("double")
    x = builder.add_input("x", "int64")
    builder.add_output("y", builder.add_node("AddV2", [x, x], name="add"))
    return builder


def three_ways(function, tmp_path):
    module = tf.Module()
    module.call = tf.function(lambda x: function(x), input_signature=[tf.TensorSpec([], tf.int64)])
    tf.saved_model.save(module, tmp_path / "model")
    return (
        function,
        lambda x: next(iter(tf.data.Dataset.from_tensors(x).map(function))),
        tf.saved_model.load(tmp_path / "model").call,
    )


def test_an_assert_fires_everywhere(tmp_path):
    builder = doubler()
    positive = builder.add_node("Greater", ["x", builder.add_node("Const", value=0, dtype="int64")])
    builder.add_control_output(
        "check", builder.add_node("Assert", [positive, [builder.add_node("Const", value="too small")]])
    )
    for call in three_ways(builder.build(), tmp_path):
        assert call(tf.constant(2, tf.int64)) == 4
        with pytest.raises(GraphError, match="too small"):
            call(tf.constant(0, tf.int64))


@pytest.mark.parametrize("suffix", ["pb", "pbtxt"])
def test_tensorflow_s_own_functions_round_trip(tmp_path, suffix):
    @tf.function
    def step(n):
        return tf.cond(n % 2 == 0, lambda: n // 2, lambda: 3 * n + 1)

    @tf.function
    def collatz(n):
        return tf.while_loop(lambda n, _: n > 1, lambda n, count: (step(n), count + 1), (n, 0))[1]

    traced = collatz.get_concrete_function(tf.TensorSpec([], tf.int64))
    original = tg.GraphFunction(traced.function_def, traced.graph.as_graph_def().library)
    original.to_builder().build().save(tmp_path / f"f.{suffix}")
    loaded = tg.GraphFunction.load(tmp_path / f"f.{suffix}")
    assert (loaded.function_def, loaded.library) == (original.function_def, original.library)
    assert [int(call(tf.constant(27, tf.int64))) for call in three_ways(loaded, tmp_path)] == [111] * 3


def test_editing_every_field():
    original = doubler().build()
    builder = original.to_builder()
    builder.remove_node("add")
    builder.add_output("y", builder.add_node("Mul", ["x", builder.add_input("factor", "int64")], name="add"))
    builder.set_attr("_noinline", True)
    builder.set_arg_attr("factor", "_user_specified_name", "k")
    builder.set_node_attr("add", "_note", 3)
    edited = builder.build()
    assert (edited(3, 5), original(3)) == (15, 6)
    assert original.function_def == doubler().build().function_def
    assert [node.attr["_note"].i for node in edited.function_def.node_def] == [3]
    assert (
        edited.function_def.attr["_noinline"].b
        and edited.function_def.arg_attr[1].attr["_user_specified_name"].s == b"k"
    )
    builder.set_node_inputs("add", ["factor", "factor"])
    builder.remove_input("x")
    builder.add_output("twice", builder.add_node(builder.add_function(doubler().build()), ["factor"]))
    builder.add_control_output("run", "add")
    assert (builder.build()(4), dict(builder.function_def.control_ret)) == ((16, 8), {"run": "add"})
    builder.remove_control_output("run")
    assert not builder.function_def.control_ret
    builder.remove_output("y")
    assert builder.build()(4) == 8 and list(builder.function_def.arg_attr) == [0]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda node: setattr(node, "op", "Plus"), "neither a registered op nor a library function"),
        (lambda node: node.input.__setitem__(0, "gone:z:0"), "does not exist"),
        (lambda node: node.input.__setitem__(0, "add:z:0"), "cycle"),
        (lambda node: setattr(node.attr["T"], "type", tf.float32.as_datatype_enum), "needs float32"),
        (lambda node: setattr(node.attr["_f"].func, "name", "absent"), "library lacks"),
    ],
)
def test_faults_name_the_node(spoil, message):
    function = doubler().build().function_def
    spoil(function.node_def[0])
    with pytest.raises(tg.SchemaError, match=f"`add`.*{message}"):
        tg.GraphFunction(function)


def test_a_file_that_is_no_function(tmp_path):
    (tmp_path / "f.pbtxt").write_text("function {\n  signatur {}\n}")
    with pytest.raises(tg.DataError, match="f.pbtxt` is not a function file.*signatur"):
        tg.GraphFunction.load(tmp_path / "f.pbtxt")


def test_the_call_step():
    prep = compiled(tg.Pad("x", tg.FixedLength(2)), tg.Call(doubler().build(), inputs=["x"], outputs=["y"]))
    assert both_forms(prep, rows([1, 2], [3]))["y"] == [[2, 4], [6, 0]]
    assert prep.output_spec["y"].shape.as_list() == [None, 2]


def test_a_pipeline_s_function():
    function = compiled(tg.Truncate("x", 2)).graph_function
    assert [arg.name for arg in function.function_def.signature.output_arg] == ["x_values", "x_row_splits_0"]
    (result,) = tf.data.Dataset.from_tensors(rows([1, 2, 3], [4])).map(function)
    assert list(map(plain, result)) == [[1, 2, 4], [0, 2, 3]]
    assert plain(compiled(tg.Pack("x", 3)).graph_function(rows([1, 2], [3]))[0]) == [[1, 2, 3]]


@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_text_as_other_systems_save_it(tmp_path, newline):
    path = tmp_path / "F.PBTXT"
    doubler().build().save(path)
    path.write_text("# Légende\n" + path.read_text(), "utf-8-sig", newline=newline)
    assert tg.GraphFunction.load(path)(2) == 4
