"""Checks, once all steps are planned, that a random crop or flip leaves each mask in line with its image."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from tfgraph.compiler.program import ancestors
from tfgraph.compiler.scope import Scope
from tfgraph.compiler.values import Value
from tfgraph.errors import quote
from tfgraph.steps.image._annotations import (
    Descent,
    computations,
    descents,
    has_channels,
    has_pixels,
    is_named_as_points,
)

_Descents = Mapping[Value, Descent]


def check_alignment(scope: Scope) -> None:
    """For `Scope.reviews`. Of several steps that part a mask from its image, the first gets the error."""
    found = descents(scope)
    for mask, image, moves in _misaligned(scope, found):
        if min(moves) == scope.step:
            scope.refuse(
                f"It moves only one of the image {quote(image)} and the mask {quote(mask)}, so they will not line "
                "up. Name both in this step, after their Decode, or leave the mask out with Select. If it "
                "belongs to another image, name it with that one in a Resize, a crop or a flip."
            )
            return
    # Many records for classification carry boxes that nobody uses, so only asking for them is an error.
    for number, name in enumerate(_points_left_behind(scope)):
        message = (
            f"It does not move {quote(name)}, which seems to hold places in the image. For boxes, put "
            f"Boxes({name!r}, image=...) before this step. For points, move them and the image in one seeded Map "
            "instead. If you do not use them, leave them out with Select."
        )
        if not number:
            scope.warn(message)
        if scope.revision > 1:
            scope.spoilt.setdefault(name, (scope.step, message))


def _points_left_behind(scope: Scope) -> Iterator[str]:
    """A tie answers for its boxes and for what is made from them. The points that follow it are not moved."""
    tied = set[Value]().union(*(tie.lists for tie in scope.ties))
    following = {name for tie in scope.ties for name in tie.follow if len(scope[name].feature.shape) > 1}
    for name, value in scope.features.items():
        if is_named_as_points(value) and (
            name in following or tied.isdisjoint(ancestors(scope.nodes, [value]))
        ):
            yield name


def _misaligned(scope: Scope, found: _Descents) -> Iterator[tuple[str, str, frozenset[int]]]:
    """The names of a mask and of its image, and the steps that have moved only one of them."""
    # They must line up in the outputs, and wherever something is computed from both.
    meetings = [{each.key: each for each in given} for *_, given in computations(scope)]
    for values in (scope.features, *meetings):
        pictures = {name: found[value] for name, value in values.items() if has_pixels(value)}
        for name, mask in pictures.items():
            for origin in _images_of(mask, scope, found) if mask.is_mask else ():
                forms = {key: each.moves for key, each in pictures.items() if origin in each.images}
                # An unmoved copy, kept for display, does not excuse the image itself.
                if not mask.moves and origin.key in forms and any(name == each.key for each in mask.masks):
                    forms = {origin.key: forms[origin.key]}
                if forms and mask.moves not in forms.values():
                    image, moves = next(iter(forms.items()))
                    yield name, image, moves ^ mask.moves


def _images_of(mask: Descent, scope: Scope, found: _Descents) -> list[Value]:
    """Those that a random step names with it; or else those that a Resize does; or else all."""
    named: dict[tuple[int, bool], list[Descent]] = defaultdict(list)
    for step, op, value, _ in computations(scope):
        if op.moves_pixels:
            named[step, op.moves_at_random].append(found[value])
    steps = [(is_random, Descent.joined(keys)) for (_, is_random), keys in named.items()]
    beside = [(is_random, keys) for is_random, keys in steps if keys.masks & mask.masks]
    images = (
        Descent.joined(keys for is_random, keys in beside if is_random).images
        or Descent.joined(keys for _, keys in beside).images
        or Descent.joined(keys for is_random, keys in steps if is_random).images
        or {origin for each in found.values() for origin in each.images if has_channels(origin)}
    )
    return sorted(images, key=lambda value: value.id)
