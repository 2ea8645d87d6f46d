"""Notices a Map or Call that changes the width of a padded feature, which its mask must then follow."""

from collections.abc import Callable, Mapping
from contextlib import suppress

import tensorflow as tf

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
    """Warns of the outputs that `fn` leaves behind. Gives each resized feature the mask that now fits it."""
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
            scope.warn(
                f"It changes the padded shape of {quote_all(changed)} but not {quote_all(stale)}, so they no "
                f"longer line up. Return {quote_all(stale)} too, {how}, or give the result another name "
                f"than {quote(changed[0])}."
            )
        if key in resized:
            mask = next((made.get(name) for name in names[1:] if name.endswith(MASK)), None)
            shape = made[key].feature.shape[: len(leading)]
            fits = mask is not None and mask.feature.dtype == tf.bool and mask.feature.shape == shape != ()
            corrected[key] = scope.derive(made[key], mask=mask if fits else None, unpadded=None)
    return corrected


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
            # The function has traced with the real shapes, so a failure here only means that this width is unfit.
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
