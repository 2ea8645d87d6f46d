"""What a plan knows of boxes that are tied to an image."""

from dataclasses import dataclass, field

from tfgraph.compiler.values import Value


@dataclass(eq=False)
class Tie:
    """The names are those at this point of the plan. That of a feature which was left out is None."""

    boxes: str | None
    image: str | None
    # The lists that have an item for each box.
    follow: list[str]
    # Whether a box ends in its far corner. Otherwise it ends in its width and height.
    has_corners: bool
    min_visible: float
    # The last step that has seen to the tie itself.
    step: int
    # All the values that the image has had; and likewise for the boxes and the lists that follow them.
    images: set[Value]
    lists: set[Value]
    # What the last crop, flip or resize of the image made of those lists. None before the first.
    moved: set[Value] | None = None
    # How much of each box is still seen, where that counts and a step may have clipped it.
    shares: Value | None = None
    # By name: how each list has been cut so far.
    cuts: dict[str, tuple[object, ...]] = field(default_factory=dict)
    # Why the numbers may no longer be places in the image, if a step has given cause.
    doubt: str = ""

    @property
    def names(self) -> list[str]:
        """Of the lists that must stay in line."""
        return [self.boxes, *self.follow] if self.boxes else self.follow
