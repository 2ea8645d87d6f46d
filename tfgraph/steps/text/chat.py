"""Chat."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from tfgraph import storage
from tfgraph.columns.checks import no_problem
from tfgraph.columns.column import Column, splits_of
from tfgraph.compiler.analyzers import Facts
from tfgraph.compiler.op import ROW_WISE, Columns, Context, Op, Results
from tfgraph.compiler.scope import Scope
from tfgraph.compiler.step import Forecast, Step, register, storable
from tfgraph.compiler.values import Value
from tfgraph.errors import SchemaError, printable, quote
from tfgraph.graph.traced import VOUCHED
from tfgraph.schema import Feature, keys_under
from tfgraph.steps.selection._conditions import require_host
from tfgraph.steps.sequence._labels import count_unlabelled
from tfgraph.steps.sequence._lists import check_new_name
from tfgraph.steps.text._labels import keep_in_line
from tfgraph.text import chat_folder
from tfgraph.text.base import IGNORED
from tfgraph.text.chat import ChatEncoder
from tfgraph.text.chat_template import ChatError

_TOOLS = "tools"
# The fields by which data sets commonly leave a turn out.
_USUAL_FLAGS = "loss", "weight", "train"


@storable
@dataclass(frozen=True, repr=False)
class ModelFolder:
    """Its small files are read once, so that nothing later needs the path."""

    name: str
    files: Mapping[str, bytes]

    def __repr__(self) -> str:
        return repr(self.name)


@register
@dataclass(frozen=True, repr=False)
class Chat(Step):
    """Renders a list of messages with a model's chat template, and gives its ids and labels. Exports refuse it.

    Args:
        key: A column of lists of messages, or of their JSON text. It is dropped.
        model: A folder with the model's `tokenizer.json` and chat template. It needs the extra `text`.
        into: The name of the int64 ids.
        labels: The name of their copy that holds -100 outside the chosen turns, and is padded with it.
        train_on: The roles whose turns are chosen, each with its end-of-turn token.
        flag: A field of the messages that leaves a turn out when it is false or 0.
        template: Jinja text to use in the place of the model's template, or the name of another that it has.
        tools: The column of the tools that each chat offers, which is dropped too. `"tools"` need not exist.

    >>> import json, os
    >>> os.mkdir("model")
    >>> with open("model/tokenizer.json", "w") as file:
    ...     letters = {"type": "BPE", "vocab": {"a": 0, "b": 1, "u": 2, ":": 3, ".": 4}, "merges": []}
    ...     json.dump({"version": "1.0", "model": letters}, file)
    >>> template = "{% for m in messages %}{{ m.role[0] }}:{{ m.content }}.{% endfor %}"
    >>> chats = {"chat": [[{"role": "user", "content": "b"}, {"role": "assistant", "content": "bb"}]]}
    >>> prep = tg.Pipeline(tg.Chat("chat", "model", template=template)).compile(tg.read(chats).schema)
    >>> for key, each in prep(chats).items():
    ...     print(key, each.shape, each.to_list())
    input_ids (1, None) [[2, 3, 1, 4, 0, 3, 1, 1, 4]]
    labels (1, None) [[-100, -100, -100, -100, -100, -100, 1, 1, 4]]
    """

    key: str
    model: storage.PathLike | ModelFolder
    _: KW_ONLY
    into: str = "input_ids"
    labels: str = "labels"
    train_on: str | Sequence[str] = ("assistant",)
    flag: str | None = None
    template: str | None = None
    tools: str | None = _TOOLS

    def __post_init__(self) -> None:
        for name in "key", "into", "labels", "flag", "template", "tools":
            value = getattr(self, name)
            if not isinstance(value, str) and (value is not None or name in ("key", "into", "labels")):
                raise SchemaError(f"Chat: {name} takes a string, not {value!r:.100}.")
        if self.into == self.labels:
            raise SchemaError(f"Chat: into and labels are both {quote(self.into)}. Give each its own name.")
        roles: Any = self.train_on if isinstance(self.train_on, list | tuple | set) else [self.train_on]
        if not roles or not all(isinstance(each, str) for each in roles):
            raise SchemaError(f'Chat: train_on takes roles such as ["assistant"], not {self.train_on!r}.')
        self._set("train_on", tuple(sorted(roles)))
        if isinstance(self.model, str | os.PathLike):
            name = storage.split(os.fspath(self.model).rstrip("/"))[1]
            self._set("model", ModelFolder(name, chat_folder.read(self.model)))
            # A bad file or template fails on the user's line.
            self._encoder()
        elif not isinstance(self.model, ModelFolder):
            raise SchemaError(
                f"Chat takes the path of a model's folder, not a {type(self.model).__name__}. For a tokenizer of "
                "Hugging Face's, call its save_pretrained(folder), and give that folder."
            )

    def _encoder(self) -> ChatEncoder:
        assert isinstance(self.model, ModelFolder)
        return ChatEncoder(self.model.files, self.template, self.train_on, self.flag)

    def forecast(self, forecast: Forecast) -> None:
        for name in filter(None, [self.key, self.tools]):
            forecast.whole(name)
        forecast.adds(self.into)
        forecast.adds(self.labels)

    def plan(self, scope: Scope) -> None:
        require_host(scope, "Chat")
        encoder, names = self._encoder(), [self.key]
        if self.tools is not None and (self.tools != _TOOLS or self.tools in scope.features):
            names.append(self.tools)
        elif self.tools and encoder.reads_tools and keys_under(self.tools, scope.schema):
            raise SchemaError(
                f"An earlier step has dropped {quote(self.tools)}, which the template writes into the chat. Keep "
                "it, or pass tools=None."
            )
        self._check_flag(scope)
        inputs = [
            _text(scope, name) for name in names if name == self.key or name != _TOOLS or encoder.reads_tools
        ]
        for key in [key for name in names for key in keys_under(name, scope.features)]:
            scope.features.pop(key, None)
        for name, pad_with in (self.into, None), (self.labels, IGNORED):
            check_new_name(scope, name)
            scope[name] = scope.new(name, Feature(tf.int64, (None,)), pad_with=pad_with)
            scope.facts[name] = Facts(encoder.num_ids)
        scope.emit(ChatOp(encoder), inputs, [scope[self.into], scope[self.labels]])
        count_unlabelled(scope, self.labels)
        keep_in_line(scope, self.into, self.labels)

    def _check_flag(self, scope: Scope) -> None:
        fields = {key.removeprefix(f"{self.key}.") for key in keys_under(self.key, scope.schema)} - {self.key}
        if self.flag is None and (usual := [each for each in _USUAL_FLAGS if each in fields]):
            scope.warn(
                f'Some messages have the field "{usual[0]}", but all turns get labels. To leave out those where it '
                f'is false or 0, pass flag="{usual[0]}".'
            )
        elif self.flag is not None and fields and self.flag not in fields:
            scope.warn(
                f"No message has the field {quote(self.flag)}, so flag= leaves no turn out. Check its name."
            )


def _text(scope: Scope, name: str) -> Value:
    """A column's JSON text."""
    value, made = scope[name], {each for node in scope.nodes for each in node.outputs}
    if value.feature.dtype != tf.string or value.feature.shape:
        raise SchemaError(
            f"{quote(name)} is {value.feature}. Name a column of lists of objects, or of JSON text."
        )
    for key in keys_under(name, scope.features):
        if key != name and scope[key] in made:
            raise SchemaError(
                f"An earlier step has changed {quote(key)}, but Chat reads {quote(name)} as it is stored. Make that "
                "change in the data, or in a template=."
            )
    return value


@dataclass(frozen=True)
class ChatOp(Op):
    """From the text of the messages, and of any tools, to the ids and the labels."""

    encoder: ChatEncoder

    traits = ROW_WISE
    remark = "in Python: cannot be exported"
    python_fix = (
        "Store its ids and labels first with prep.write, and go on from those. To serve, render the prompt in the "
        "client, and export a Tokenize of that text."
    )

    @property
    def learnt(self) -> str:
        return f"{self.encoder.num_ids} ids"

    def lower(self, inputs: Columns, context: Context) -> Results:
        key = context.inputs[0].key

        def encode(_: bytes, chats: np.ndarray, tools: np.ndarray | None = None) -> tuple[object, ...]:
            try:
                return b"", *self.encoder(
                    chats.tolist(), [b""] * len(chats) if tools is None else tools.tolist()
                )
            except ChatError as error:
                return printable(f"{quote(key)} {error}.").encode(), *[np.zeros(0, np.int64)] * 3

        # The digest stands in the graph for the files and the options, which a cache's key must cover.
        given = [self.encoder.digest, *(each.solid().values for each in inputs.values())]
        problem, *made = tf.numpy_function(
            encode, given, [tf.string, *[tf.int64] * 3], stateful=False, name=VOUCHED
        )
        problem = tf.ensure_shape(problem, [])
        with tf.control_dependencies([no_problem(problem)]):
            ids, labels, lengths = (tf.ensure_shape(each, [None]) for each in made)
        splits = (splits_of(lengths),)
        return [Column(ids, splits), Column(labels, splits)]
