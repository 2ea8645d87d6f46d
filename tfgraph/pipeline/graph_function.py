"""A program as one self-contained FunctionDef."""

import tensorflow as tf

from tfgraph import seeds
from tfgraph.compiler.program import Program
from tfgraph.errors import SchemaError
from tfgraph.graph.defs import python_ops
from tfgraph.graph.function import GraphFunction
from tfgraph.graph.traced import to_graph_function, uses_resources
from tfgraph.pipeline import call


def graph_function(program: Program) -> GraphFunction:
    program = program.without_python("A graph function cannot hold")
    names: list[str] = []

    def preprocess(examples: tf.Tensor) -> list[tf.Tensor]:
        tensors = []
        for key, output in sorted(call.run(program, examples, drawn=seeds.fixed()).items()):
            if isinstance(output, tf.RaggedTensor):
                tensors += [output.flat_values, *output.nested_row_splits]
                names.extend([f"{key}_values", *(f"{key}_row_splits_{i}" for i in range(output.ragged_rank))])
            else:
                tensors.append(output)
                names.append(key)
        return tensors

    traced = tf.function(preprocess, autograph=False).get_concrete_function(tf.TensorSpec([None], tf.string))
    if uses_resources(traced):
        raise SchemaError(
            "A graph function cannot hold the tables or variables that a Map here uses. Use prep.export."
        )
    if python_ops(traced):
        raise SchemaError(
            "A graph function cannot hold Python, which a ByExampleF, BySampleF or Map here needs. "
            "Use ByKeyValue, ByPredicate and TensorFlow ops."
        )
    return to_graph_function(traced, "preprocess", names)
