"""A traced TensorFlow function as a self-contained GraphFunction."""

import re
from collections.abc import Sequence

import tensorflow as tf

from tfgraph.graph import defs
from tfgraph.graph.function import FunctionBuilder, GraphFunction
from tfgraph.tensors import ConcreteFunction

# AutoGraph only slows the tracing of tfgraph's own code.
no_autograph = tf.autograph.experimental.do_not_convert

# The name of a call into Python whose inputs alone decide its result, so that a cache's key covers it.
VOUCHED = "tfgraph_pure_python"


def uses_resources(concrete: ConcreteFunction) -> bool:
    """Whether it reads a table or a variable."""
    return any(capture.dtype == tf.resource for capture in concrete.captured_inputs)


def to_graph_function(concrete: ConcreteFunction, name: str, outputs: Sequence[str] = ()) -> GraphFunction:
    """Captured tensors become constants, and the name ends in a hash of the content."""
    builder = FunctionBuilder(name)
    function = builder.function_def = defs.copy_of(concrete.function_def)
    function.signature.name = name
    captured = [arg.name for arg in function.signature.input_arg][
        len(concrete.inputs) - len(concrete.captured_inputs) :
    ]
    for arg, value in zip(captured, concrete.captured_inputs, strict=True):
        builder.remove_input(arg)
        constant = builder.add_node("Const", name=arg, value=value.numpy(), dtype=value.dtype)
        for node in function.node_def:
            node.input[:] = [constant if reference == arg else reference for reference in node.input]
    if outputs:
        results = [function.ret[arg.name] for arg in function.signature.output_arg]
        function.ClearField("ret")
        taken = {arg.name for arg in function.signature.input_arg}
        for arg, key, result in zip(function.signature.output_arg, outputs, results, strict=True):
            arg.name = _argument_name(key, taken)
            function.ret[arg.name] = result
    main, callees = defs.content_named(function, defs.by_name(concrete.graph.as_graph_def().library.function))
    return GraphFunction(main, callees.values())


def _argument_name(key: str, taken: set[str]) -> str:
    """An OpDef allows only [a-z][a-z0-9_]*."""
    name = re.sub(r"[^a-z0-9_]", "_", key.lower())
    name = name if name[:1].isalpha() else f"output_{name}"
    while name in taken:
        name += "_"
    taken.add(name)
    return name
