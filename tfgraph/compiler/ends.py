"""What is known of the constants, such as an end token, that a list starts or ends with."""

from dataclasses import dataclass, field


@dataclass(eq=False)
class Siblings:
    """Lists that line up item by item: a joined one, its marks and their shifted copies."""

    # The names of those that a Truncate has cut: exact ones without `keep`, and the others with it.
    cut_by_default: list[str] = field(default_factory=list)
    cut_as_told: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Ends:
    opening: int = 0
    closing: int = 0
    # The constants are the list's own outermost items. In marks, a shifted copy or a Map's result they need not be.
    are_exact: bool = True
    siblings: Siblings = field(default_factory=Siblings)
