"""GraphFunction and FunctionBuilder. Each makes the other, so they share a module."""

import re
from collections.abc import Iterable, MutableMapping, Sequence
from typing import Any

import tensorflow as tf
from google.protobuf.message import DecodeError, EncodeError

from tfgraph import storage
from tfgraph.errors import DataError, SchemaError, quote, quote_all, suggest
from tfgraph.graph import defs, files
from tfgraph.graph.attrs import AttrValue, to_attr
from tfgraph.graph.check import check_function
from tfgraph.graph.importer import import_function
from tfgraph.graph.nodes import Input, make_node
from tfgraph.private_tf import ArgDef, FunctionDef, FunctionDefLibrary
from tfgraph.schema import DTypeLike
from tfgraph.tensors import ConcreteFunction


def _as_library(library: FunctionDefLibrary | Iterable[FunctionDef] | None) -> FunctionDefLibrary:
    if isinstance(library, FunctionDefLibrary):
        return defs.copy_of(library)
    return FunctionDefLibrary(function=list(library or ()))


class GraphFunction:
    """A checked FunctionDef that can be called eagerly, in `Dataset.map` and in a SavedModel.

    Args:
        function_def: The function, from any producer. It is copied.
        library: The functions that it calls, as a FunctionDefLibrary or as FunctionDefs.
    """

    def __init__(
        self, function_def: FunctionDef, library: FunctionDefLibrary | Iterable[FunctionDef] | None = None
    ) -> None:
        if not isinstance(function_def, FunctionDef):
            raise SchemaError(
                f"GraphFunction needs a FunctionDef, not a {type(function_def).__name__}. "
                "For a concrete function, pass its .function_def and .graph.as_graph_def().library."
            )
        self._function = defs.copy_of(function_def)
        self._library = _as_library(library)
        for index in reversed(range(len(self._library.function))):
            if self._library.function[index] == self._function:
                del self._library.function[index]
        functions = defs.by_name(self._library.function)
        check_function(self._function, functions)
        self._renamed = defs.content_named(self._function, functions)
        self._imported: dict[str, ConcreteFunction] = {}

    @property
    def function_def(self) -> FunctionDef:
        """A copy of the FunctionDef. To edit, use `to_builder`."""
        return defs.copy_of(self._function)

    @property
    def library(self) -> FunctionDefLibrary:
        """A copy of the FunctionDefLibrary with the functions that it calls."""
        return defs.copy_of(self._library)

    def __call__(self, *arguments: tf.types.experimental.TensorLike) -> tf.Tensor | tuple[tf.Tensor, ...]:
        """Runs the function.

        Args:
            *arguments: A dense tensor, or what converts to one, for each input in order.

        Returns:
            The only output, or else a tuple of the outputs in order.
        """
        signature = self._function.signature
        if len(arguments) != len(signature.input_arg):
            raise SchemaError(
                f"{quote(signature.name)} takes {len(signature.input_arg)} arguments "
                f"({quote_all(arg.name for arg in signature.input_arg)}), but got {len(arguments)}."
            )
        tensors = list(map(self._as_argument, signature.input_arg, arguments))
        # Shapes only matter while tracing; eager calls share one import.
        shapes = [tf.TensorShape(None) if tf.executing_eagerly() else tensor.shape for tensor in tensors]
        if str(shapes) not in self._imported:
            with tf.init_scope():
                self._imported[str(shapes)] = import_function(*self._renamed, shapes)
        results = self._imported[str(shapes)](*tensors)[: len(signature.output_arg)]
        return results[0] if len(results) == 1 else tuple(results)

    def _as_argument(self, arg: ArgDef, value: object) -> tf.Tensor:
        dtype = tf.as_dtype(arg.type)
        try:
            tensor = tf.convert_to_tensor(value, dtype_hint=dtype)
            found = tensor.dtype.name
        except (TypeError, ValueError):
            found = f"a {type(value).__name__}"
        if found != dtype.name:
            raise SchemaError(
                f"The argument {quote(arg.name)} of {quote(self._function.signature.name)} is a dense "
                f"{dtype.name} tensor, but got {found}. Cast or pad it first."
            )
        return tensor

    def save(self, path: storage.PathLike) -> None:
        """Writes the function and its library to one file.

        Args:
            path: Ends in `.pb` for binary, or in `.pbtxt` for text. A file there is replaced.
        """
        files.write(path, self._function, self._library)

    @classmethod
    def load(cls, path: storage.PathLike) -> "GraphFunction":
        """Reads and checks a function file.

        Args:
            path: A FunctionDefLibrary or a FunctionDef: text if the name ends in `.pbtxt`, else binary.
        """
        try:
            return cls(*files.read(path))
        except SchemaError as error:
            raise SchemaError(f"{quote(path)}: {error}") from None
        except (RecursionError, DecodeError, EncodeError):
            # Text can nest deeper than protobuf will copy, so the fault may show only after parsing.
            raise DataError(
                f"{quote(path)} nests its attrs or calls too deeply to be read. Write it again with fewer levels."
            ) from None

    def to_builder(self) -> "FunctionBuilder":
        """A builder that starts from a copy of this function."""
        builder = FunctionBuilder(self._function.signature.name)
        builder.function_def, builder.library = self.function_def, self.library
        return builder

    def __repr__(self) -> str:
        signature = self._function.signature
        inputs, outputs = (
            ", ".join(f"{arg.name}: {tf.as_dtype(arg.type).name}" for arg in args)
            for args in (signature.input_arg, signature.output_arg)
        )
        return f"<GraphFunction {signature.name}({inputs}) -> ({outputs})>"


class FunctionBuilder:
    """Builds or edits a FunctionDef.

    `function_def` and `library` are the live protos, and `build` checks them. A reference is an
    argument's name, `node:output_name:index`, or `^node` for a control input.

    Args:
        name: The function's name.
    """

    def __init__(self, name: str) -> None:
        self.function_def = FunctionDef()
        self.function_def.signature.name = name
        self.library = FunctionDefLibrary()
        self._dtypes: dict[str, int] = {}

    def add_input(self, name: str, dtype: DTypeLike) -> str:
        """Adds an argument after the others.

        Args:
            name: A name that no argument or node has.
            dtype: Its type, such as "int64" or `tf.string`.

        Returns:
            Its reference.
        """
        self._claim(name)
        self.function_def.signature.input_arg.add(name=name, type=to_attr(dtype, "type").type)
        return name

    def add_node(
        self,
        op: str,
        inputs: Sequence[Input] = (),
        *,
        name: str | None = None,
        device: str = "",
        **attrs: object,
    ) -> Any:
        """Adds a node, and infers its type attrs from its inputs.

        Args:
            op: A registered op such as "Mul", or a name from `add_function`.
            inputs: A reference for each of the op's arguments. A list among them fills a list
                argument, and `^name` waits for a node.
            name: The node's name. The default is the op's name and a number.
            device: Where the node must run, such as "/CPU:0". The default leaves that open.
            **attrs: The op's attrs, as Python values or AttrValues. A GraphFunction fills a `func` attr.

        Returns:
            The output's reference, a tuple of them for several outputs, or `^name` for none.
        """
        name = self._unused(op) if name is None else name
        self._claim(name)
        attrs = {
            key: self.add_function(value) if isinstance(value, GraphFunction) else value
            for key, value in attrs.items()
        }
        library = defs.by_name(self.library.function)
        node = make_node(name, op, inputs, attrs, library, self._dtype_of)
        node.device = device
        outputs = defs.outputs_of(node, library)
        self._dtypes.update(outputs)
        self.function_def.node_def.append(node)
        if defs.signature_of(op, library).is_stateful:
            self.function_def.signature.is_stateful = True
        references = tuple(outputs) or (f"^{name}",)
        return references[0] if len(references) == 1 else references

    def add_function(self, function: GraphFunction) -> str:
        """Puts a function in the library.

        Args:
            function: It is added with all that it calls.

        Returns:
            A name that serves as an op or as a `func` attr.
        """
        main, callees = function._renamed
        known = defs.by_name(self.library.function)
        self.library.function.extend(
            each for each in (main, *callees.values()) if each.signature.name not in known
        )
        return str(main.signature.name)

    def add_output(self, name: str, ref: str) -> None:
        """Makes the function return a tensor.

        Args:
            name: The output's name. An output of that name keeps its place and gets the new value.
            ref: A reference from `add_input` or `add_node`.
        """
        dtype = self._dtype_of(ref, f"The output {quote(name)}")
        outputs = self.function_def.signature.output_arg
        arg = next((arg for arg in outputs if arg.name == name), None) or outputs.add(name=name)
        arg.type = dtype
        self.function_def.ret[name] = ref

    def add_control_output(self, name: str, node: str) -> None:
        """Makes a node run on every call, although no output reads it.

        Args:
            name: The control output's name.
            node: The node's name, or a reference to it.
        """
        if name not in self.function_def.signature.control_output:
            self.function_def.signature.control_output.append(name)
        self.function_def.control_ret[name] = defs.producer(node)

    def set_attr(self, key: str, value: object) -> None:
        """Sets an attr of the function.

        Args:
            key: The attr's name.
            value: A Python value or an AttrValue. None removes the attr.
        """
        _set(self.function_def.attr, key, value)

    def set_arg_attr(self, name: str, key: str, value: object) -> None:
        """Sets an attr of an argument.

        Args:
            name: The argument's name.
            key: The attr's name.
            value: A Python value or an AttrValue. None removes the attr.
        """
        index = _position(name, [arg.name for arg in self.function_def.signature.input_arg], "input")
        _set(self.function_def.arg_attr[index].attr, key, value)

    def set_node_attr(self, name: str, key: str, value: object) -> None:
        """Sets an attr of a node.

        Args:
            name: The node's name, or a reference to it.
            key: The attr's name.
            value: A Python value or an AttrValue. None removes the attr.
        """
        node = self.function_def.node_def[self._node_position(name)]
        signature = defs.signature_of(node.op, defs.by_name(self.library.function))
        _set(node.attr, key, value, next((attr.type for attr in signature.attr if attr.name == key), None))
        self._dtypes.clear()

    def set_node_inputs(self, name: str, inputs: Iterable[str]) -> None:
        """Replaces a node's inputs. Its attrs stay as they are.

        Args:
            name: The node's name, or a reference to it.
            inputs: Every reference that it is to read or wait for, in one flat list.
        """
        self.function_def.node_def[self._node_position(name)].input[:] = list(inputs)

    def remove_node(self, name: str) -> None:
        """Removes a node.

        `build` reports what still reads it, so a new node may take its name first.

        Args:
            name: The node's name, or a reference to it.
        """
        del self.function_def.node_def[self._node_position(name)]
        self._dtypes.clear()

    def remove_input(self, name: str) -> None:
        """Removes an argument, with its attrs.

        Args:
            name: The argument's name.
        """
        function = self.function_def
        index = _position(name, [arg.name for arg in function.signature.input_arg], "input")
        del function.signature.input_arg[index]
        # Both maps are keyed by position, so the later entries move up.
        before = defs.copy_of(function)
        function.ClearField("arg_attr")
        function.ClearField("resource_arg_unique_id")
        for old in before.arg_attr.keys() - {index}:
            function.arg_attr[old - (old > index)].CopyFrom(before.arg_attr[old])
        for old in before.resource_arg_unique_id.keys() - {index}:
            function.resource_arg_unique_id[old - (old > index)] = before.resource_arg_unique_id[old]
        function.attr.pop("_input_shapes", None)
        self._dtypes.clear()

    def remove_output(self, name: str) -> None:
        """Removes an output. The node behind it stays.

        Args:
            name: The output's name.
        """
        outputs = self.function_def.signature.output_arg
        del outputs[_position(name, [arg.name for arg in outputs], "output")]
        self.function_def.ret.pop(name, None)

    def remove_control_output(self, name: str) -> None:
        """Removes a control output. The node behind it stays.

        Args:
            name: The control output's name.
        """
        outputs = self.function_def.signature.control_output
        del outputs[_position(name, list(outputs), "control output")]
        self.function_def.control_ret.pop(name, None)

    def build(self) -> GraphFunction:
        """Checks the function and returns a copy of it, which later edits do not change."""
        return GraphFunction(self.function_def, self.library)

    def _node_position(self, name: str) -> int:
        return _position(defs.producer(name), [node.name for node in self.function_def.node_def], "node")

    def _names(self) -> set[str]:
        return {each.name for each in (*self.function_def.signature.input_arg, *self.function_def.node_def)}

    def _unused(self, op: str) -> str:
        taken, stem = self._names(), op.lstrip("_")
        return next(name for n in range(len(taken) + 1) if (name := f"{stem}_{n}") not in taken)

    def _claim(self, name: str) -> None:
        if not re.fullmatch(r"[A-Za-z0-9.][A-Za-z0-9_./>-]*", name):
            raise SchemaError(f"{quote(name)} cannot name a node. Use ASCII letters, digits and _ . / -")
        if name in self._names():
            raise SchemaError(f"A node or input is already named {quote(name)}. Choose another name.")

    def _dtype_of(self, reference: str, reader: str) -> int:
        if isinstance(reference, str) and reference not in self._dtypes:
            library = defs.by_name(self.library.function)
            self._dtypes = {arg.name: arg.type for arg in self.function_def.signature.input_arg}
            for node in self.function_def.node_def:
                self._dtypes.update(defs.outputs_of(node, library))
        if not isinstance(reference, str) or reference not in self._dtypes:
            raise SchemaError(
                f"{reader} reads {quote(reference)}, which is no reference from add_input or add_node. "
                + suggest(str(reference), self._dtypes)
            )
        return self._dtypes[reference]


def _position(name: str, names: list[str], what: str) -> int:
    if name not in names:
        raise SchemaError(f"The function has no {what} named {quote(name)}. {suggest(name, names)}")
    return names.index(name)


def _set(attrs: MutableMapping[str, AttrValue], key: str, value: object, kind: str | None = None) -> None:
    if value is None:
        attrs.pop(key, None)
    else:
        attrs[key].CopyFrom(to_attr(value, kind))
