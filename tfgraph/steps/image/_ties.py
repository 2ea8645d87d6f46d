"""Follows tied boxes through the steps that know nothing of them, and refuses those that would part them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import tensorflow as tf

from tfgraph.columns.checks import checked, first_bad
from tfgraph.columns.column import Column
from tfgraph.columns.densify import Kernels
from tfgraph.compiler.op import ROW_WISE, Columns, Context, Op, Results
from tfgraph.compiler.plan import Node
from tfgraph.compiler.program import ancestors
from tfgraph.compiler.scope import Refusal, Scope
from tfgraph.compiler.ties import Tie
from tfgraph.compiler.values import Value
from tfgraph.errors import SchemaError, quote, quote_all
from tfgraph.steps.image._annotations import has_channels, has_pixels, holds_points
from tfgraph.steps.image._geometry import lists_of, sizes_of
from tfgraph.steps.image._map_moves import moves_pixels

# The names that data sets give to lists with an item for each box, in lower case.
_LIST_NAME = re.compile(
    r"(.*[/._])?(labels?|class(es)?|categor(y|ies)|(is_?)?crowd|areas?|difficult)(_ids?)?"
)
_WITH_BOXES = "Use Resize, a crop or a flip, which move the boxes, or return both from one Map."


def holds_boxes(value: Value) -> bool:
    feature = value.feature
    return feature.shape[1:] in ((4,), (None,)) and (feature.dtype.is_floating or feature.dtype.is_integer)


def moving_steps(scope: Scope, image: Value) -> set[int]:
    """Those that have put its pixels in other places."""
    made = ancestors(scope.nodes, [image])
    return {
        node.step
        for node in scope.nodes
        if node.op.moves_pixels or node.op.rearranges
        if any(each in made and has_pixels(each) and not holds_points(each) for each in node.outputs)
    }


def follow_step(tie: Tie, scope: Scope, before: Mapping[str, Value]) -> None:
    """For `Scope.watchers`. `before` has the features that the step found."""
    if tie not in scope.ties or tie.step == scope.step:
        return
    old = {name: before[name] for name in (*tie.names, tie.image) if name}
    names = {name: _name_now(scope, name, value) for name, value in old.items()}
    image = old.get(tie.image or "")
    tie.boxes, tie.image = names.get(tie.boxes or ""), names.get(tie.image or "")
    tie.follow = [new for name in tie.follow if (new := names[name]) and scope[new].feature.shape]
    tie.cuts = {new: tie.cuts.get(name, ()) for name, new in names.items() if new and new in tie.names}
    changed = {new: old[name] for name, new in names.items() if new and scope[new] is not old[name]}
    doubtful = [
        name for name in tie.names if name in changed and _follow_list(scope, tie, name, changed[name])
    ]
    for name in doubtful:
        _check_lengths(scope, tie, name)
    tie.lists.update(scope[name] for name in tie.names)
    # A Map that returns both answers for them itself.
    if image and tie.boxes and (tie.boxes not in changed or _is_built_in(scope, tie.boxes)):
        tie.image = tie.image or (None if tie.doubt else _heir(scope, tie, image))
        if tie.image and scope[tie.image] is not image:
            _follow_image(scope, tie, tie.image, image)
    if tie.image:
        tie.images.add(scope[tie.image])


def _own_nodes(scope: Scope, name: str) -> list[Node]:
    """Those with which this step makes the feature."""
    return [
        node
        for node in scope.nodes
        if node.step == scope.step and any(each.key == name for each in node.outputs)
    ]


def _is_built_in(scope: Scope, name: str) -> bool:
    return all(node.op.traits.pure or node.op.rearranges for node in _own_nodes(scope, name))


def _name_now(scope: Scope, name: str, value: Value) -> str | None:
    for each in (name, *scope.features):
        if scope.features.get(each) is value:
            return each
    if name in scope.features:
        return name
    for node in scope.nodes:
        for made in node.outputs if node.step == scope.step and value in node.inputs else ():
            if not made.hidden:
                raise Refusal(
                    f"It merges {quote(name)}, which Boxes has tied, into {quote(made.key)}. Put it before Boxes."
                )
    return None


def _follow_list(scope: Scope, tie: Tie, name: str, old: Value) -> bool:
    """Notes what the step has done to it. Gives whether only the records can show that it has kept its length."""
    ops, new = [node.op for node in _own_nodes(scope, name)], scope[name]
    # Lists that are cut to one length line up, whichever step does it.
    cuts = tuple(op if op.only_cuts else scope.step for op in ops if op.rearranges)
    tie.cuts[name] += cuts
    is_known = bool(cuts) or new.is_only_padded(old) or all(op.carries(0) == (0, None) for op in ops)
    if name == tie.boxes:
        tie.shares = tie.shares if is_known and not cuts else None
        if not (is_known and holds_boxes(new)):
            tie.doubt = f"Step {scope.step + 1} has changed the numbers of {quote(name)}"
        if not (is_known or new.padded or new.feature.shape[:1] == (None,)):
            # They have become something else, such as a target for each anchor.
            check_cuts(tie)
            tie.follow = []
    return not is_known and (new.feature != old.feature or not _is_built_in(scope, name))


def _check_lengths(scope: Scope, tie: Tie, name: str) -> None:
    others = [
        each
        for each in tie.names
        if each != name and tie.cuts[each] == tie.cuts[name] and not scope[each].late
    ]
    if others and name in tie.names and scope[name].feature.shape[:1] == (None,) and not scope[name].late:
        scope.update(
            name, _SameLengthOp(), *(scope[each] for each in others[: None if name == tie.boxes else 1])
        )


def check_cuts(tie: Tie) -> None:
    if len({tie.cuts.get(name, ()) for name in tie.names}) > 1:
        raise Refusal(
            f"Steps after Boxes cut or shift {quote_all(tie.names)} in different ways, so their items would no "
            "longer line up. Name all of them in each such step."
        )


def _heir(scope: Scope, tie: Tie, image: Value) -> str | None:
    """Once the image is left out: a picture that was made from it, which the boxes then belong to."""
    heirs = [
        name
        for name, value in scope.features.items()
        if has_channels(value) or value.feature == image.feature
        if not tie.images.isdisjoint(ancestors(scope.nodes, [value]))
    ]
    moves = moving_steps(scope, image)
    found = next((name for name in heirs if moving_steps(scope, scope[name]) == moves), None)
    if heirs and not found:
        raise Refusal(
            f"It leaves out {quote(image.key)}, whose boxes are {quote(tie.boxes)}, and keeps {quote(heirs[0])}, "
            f"which has had other crops, flips or resizes. Pass image={heirs[0]!r} to Boxes, after its Copy."
        )
    return found


def _follow_image(scope: Scope, tie: Tie, name: str, old: Value) -> None:
    new = scope[name]
    since = ancestors(scope.nodes, [new]) - ancestors(scope.nodes, [old])
    nodes = [node for node in scope.nodes if any(each in since and each.key == name for each in node.outputs)]
    ops, steps = [node.op for node in nodes], {node.step for node in nodes}
    codes = [
        each for (step, _), own in scope.code.items() if step in steps for each in own if name in each.results
    ]
    before, after, is_pure = old.feature.shape, new.feature.shape, all(op.traits.pure for op in ops)
    subject = f"{quote(name)}, and leaves its boxes {quote(tie.boxes)} as they are."
    if any(op.rearranges for op in ops):
        raise Refusal(f"It cuts or shifts the pixels of {subject} {_WITH_BOXES}")
    if any(moves_pixels(each, name, len(after) > 2) for each in codes):
        raise Refusal(f"It mirrors, turns or warps {subject} {_WITH_BOXES}")
    if old.feature.dtype == tf.string:
        if not (is_pure or new.feature.dtype == tf.string):
            raise Refusal(f"It may give any size to {subject} Put Boxes after it.")
    elif len(before) == 3 and before != after == (before[2], *before[:2]):
        tie.doubt = f"Step {scope.step + 1} has put the channels of {quote(name)} first"
    elif new.is_only_padded(old) or (new.padded and not old.padded):
        return
    elif len(after) not in (2, 3) or any(a and b and a != b for a, b in zip(before[:2], after, strict=False)):
        raise Refusal(f"It changes the size of {subject} {_WITH_BOXES}")
    elif None in before[:2] + after[:2] and (
        before[:2] != after[:2] or not is_pure or any(op.only_cuts for op in ops)
    ):
        scope.update(name, _SameSizeOp(f"{subject} {_WITH_BOXES}"), old)


def review_tie(tie: Tie, scope: Scope) -> None:
    """For `Scope.reviews`: looks for lists that the crops, flips and resizes have left behind."""
    if tie not in scope.ties:
        return
    check_cuts(tie)
    if tie.moved is None:
        return
    tied, copies, named = {name for each in scope.ties for name in each.names}, {}, []
    for name, value in scope.features.items():
        listed, made = value.unpadded or value, ancestors(scope.nodes, [value])
        if name in tied or name == tie.image or listed.feature.shape[:1] != (None,) or made & tie.moved:
            continue
        if made & tie.lists and not has_channels(listed):
            copies[name] = holds_boxes(listed) and listed.feature.shape[1] == 4
        elif _LIST_NAME.fullmatch(name.lower()):
            named.append(name)
    if not tie.boxes and not tie.moved:
        for name in filter(copies.get, copies):
            raise SchemaError(
                f"The boxes are left out before their image is moved, and their copy {quote(name)} is not tied. "
                "Use Rename instead of Copy, or name the copy in Boxes."
            )
    # Beside a copy of the boxes as they were, other lists may well belong to that.
    elif not any(copies.values()):
        _report(scope, list(copies), named)


def _report(scope: Scope, copies: list[str], named: list[str]) -> None:
    fix = "Add it to follow, or leave it out with Select."
    for name in copies:
        raise SchemaError(
            f"{quote(name)} is made from the boxes or their items before a step that may drop some, so it would "
            f"no longer line up with them. Make it after the last crop, flip or resize. Or make it before Boxes, "
            "and add it to follow."
        )
    for name in named:
        message = (
            f"{quote(name)} seems to have an item for each box, which would stay when a later step drops that box. "
            f"{fix} If it describes the whole image, give it another name."
        )
        scope.warn(message)
        scope.spoilt.setdefault(name, (scope.step, message))


class _SameLengthOp(Op):
    """Gives the first list, once the others are known to be as long."""

    traits = ROW_WISE

    def lower(self, inputs: Columns, context: Context) -> Results:
        return [lists_of(inputs, context.inputs)[0]]


@dataclass(frozen=True)
class _SameSizeOp(Op):
    """Gives the first image, once it is known to have the height and the width of the second."""

    message: str

    traits = ROW_WISE

    def lower(self, inputs: Columns, context: Context) -> Results:
        after, before = (column.solid() for column in inputs.values())
        if context.kernels is Kernels.GPU:
            # An assert would keep the device half off the GPU. A reshape fails there too.
            shape = tf.concat([tf.shape(before.values)[:3], tf.shape(after.values)[3:]], 0)
            same = tf.reshape(after.values, shape)
            same.set_shape(after.values.shape)
            return [Column(same, present=after.present)]
        new, old = (sizes_of(each, context.made.key) for each in (after, before))
        ok = tf.reduce_all(tf.equal(new, old), axis=1) | tf.equal(new[:, 0] * old[:, 0], 0)
        sizes = "The size goes from ", first_bad(old, ok), " to ", first_bad(new, ok), " in a record: "
        check = checked(ok, ok, *sizes, f"step {context.step + 1} changes the size of {self.message}")
        with tf.control_dependencies([check]):
            return [tf.nest.map_structure(tf.identity, after)]
