"""Notices a Map or Call that changes the width of a padded feature, which its mask must then follow."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass

import tensorflow as tf

from tfgraph.columns.checks import checked
from tfgraph.columns.column import Column
from tfgraph.columns.densify import Kernels
from tfgraph.compiler.op import ROW_WISE, Columns, Context, Op, Results
from tfgraph.compiler.scope import Scope
from tfgraph.compiler.user_code import UserCode
from tfgraph.compiler.values import LENGTH, MASK, Value
from tfgraph.errors import quote, quote_all
from tfgraph.schema import Shape
from tfgraph.tensors import AnyTensor

# Stand-ins for a width that the batch decides. Both divide evenly in many ways. The first shows a cut such
# as [:, :512]; the second serves code that fails on so wide a batch.
_STAND_INS = (6720, 24)


def review(
    scope: Scope, fn: Callable[..., Mapping[str, AnyTensor]], code: UserCode, made: Mapping[str, Value]
) -> dict[str, Value]:
    """Refuses to leave outputs behind. Gives each resized feature the mask that now fits it."""
    # By padded feature: the names that share its leading axes, and those axes.
    families = {
        key: ([key, *_followers(scope, key)], value.mask.feature.shape)
        for key, value in scope.features.items()
        if value.mask
    }
    axes = {
        name: leading
        for names, leading in families.values()
        for name in names
        if name in code.results and scope[name].padded
    }
    code.resized |= _resized(scope, fn, code, axes)
    resized = code.resized
    corrected = {}
    for key, (names, leading) in families.items():
        if not (changed := [name for name in names if name in resized]):
            continue
        if stale := [name for name in names if name not in code.results]:
            how = "cut in the same way" if key + LENGTH not in stale else "changed to match"
            scope.refuse(
                f"It changes the padded shape of {quote_all(changed)} but not {quote_all(stale)}, so they no "
                f"longer line up. Return {quote_all(stale)} too, {how}, or give the result another name "
                f"than {quote(changed[0])}. A Pad with mask=False adds no mask."
            )
        if key in resized:
            mask = next((made.get(name) for name in names[1:] if name.endswith(MASK)), None)
            shape = made[key].feature.shape[: len(leading)]
            fits = mask is not None and mask.feature.dtype == tf.bool and mask.feature.shape == shape != ()
            corrected[key] = scope.derive(made[key], mask=mask if fits else None, unpadded=None)
    return corrected


def check_at_run_time(scope: Scope, code: UserCode, replaced: Mapping[str, Value]) -> None:
    """For widths that depend on the values, which no trace shows. `replaced` has the features before the Map."""
    for key, before in replaced.items():
        stale = [name for name in _followers(scope, key) if name not in code.results]
        if scope.revision > 1 and stale and before.mask and key in code.reads and scope[key].padded:
            axes = len(before.mask.feature.shape)
            if None in scope[key].feature.shape[:axes]:
                scope.update(key, _SameWidthOp(axes, tuple(stale)), before)


@dataclass(frozen=True)
class _SameWidthOp(Op):
    """Gives the first input, once its leading axes are known to be those of the second."""

    axes: int
    stale: tuple[str, ...]

    traits = ROW_WISE

    def lower(self, inputs: Columns, context: Context) -> Results:
        after, before = (column.solid().values for column in inputs.values())
        sizes, wanted = tf.shape(after), tf.shape(before)[: self.axes + 1]
        if context.kernels is Kernels.GPU:
            # An assert would keep the device half off the GPU. A reshape fails there too, and costs nothing.
            same = tf.reshape(after, tf.concat([wanted, sizes[self.axes + 1 :]], 0))
            same.set_shape(after.shape)
            return [Column(same)]
        message = (
            f"Step {context.step + 1} changes the padded shape of {quote(context.made.key)} but not "
            f"{quote_all(self.stale)}, so they no longer line up. Return those too, or give the result another name."
        )
        return [Column(checked(after, tf.equal(sizes[: self.axes + 1], wanted), message))]


def _followers(scope: Scope, key: str) -> list[str]:
    shared = [name for name in scope.shared_companions.get(key, ()) if name in scope.features]
    return [*(key + suffix for suffix in scope.companions.get(key, ())), *shared]


def _resized(
    scope: Scope, fn: Callable[..., Mapping[str, AnyTensor]], code: UserCode, axes: Mapping[str, Shape]
) -> set[str]:
    """The results whose leading `axes` are sure to differ from what they were."""

    def differing(shapes: Mapping[str, tf.TensorShape], width: int | None) -> set[str]:
        return {
            name
            for name, leading in axes.items()
            if not shapes[name][1 : len(leading) + 1].is_compatible_with(_with_width(leading, width))
        }

    found = differing({name: spec.shape for name, spec in code.results.items()}, None)
    if any(None in leading for name, leading in axes.items() if name not in found):
        for width in _STAND_INS:
            # The function has traced with the real shapes, so a failure here only means that this width is unreadable.
            with suppress(Exception):
                return found | differing(_result_shapes(scope, fn, code.seeded, width), width)
    return found


def _with_width(shape: Shape, width: int | None) -> Shape:
    return tuple(width if size is None else size for size in shape)


def _result_shapes(
    scope: Scope, fn: Callable[..., Mapping[str, AnyTensor]], seeded: bool, width: int
) -> dict[str, tf.TensorShape]:
    """Traces `fn` as if every width that the batch decides were `width`. Nothing is run."""
    specs = {
        name: tf.TensorSpec([None, *_with_width(port.value.feature.shape, width)], port.spec.dtype)
        if port.value.padded and not port.presence
        else port.spec
        for name, port in scope.ports().items()
    }
    results = UserCode(fn, specs, seeded).results
    return {name: spec.shape for name, spec in (specs | results).items()}
