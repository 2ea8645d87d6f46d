"""Where the results of a Map are absent.

A result is absent where an optional feature that it is computed from is, unless it is also computed from that mask.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from tfgraph.compiler.scope import Scope
from tfgraph.compiler.user_code import UserCode
from tfgraph.compiler.values import MASK, PRESENCE_SPEC, Port, Value
from tfgraph.errors import SchemaError, quote
from tfgraph.tensors import AnySpec


@dataclass(frozen=True)
class Absence:
    """A result is present where all the `inputs` are, and where the result named `mask` is true."""

    inputs: tuple[Value, ...] = ()
    mask: str | None = None
    is_filled: bool = False  # Its absent rows keep what the function gave them.
    masks_read: frozenset[Value] = frozenset()
    is_combined: bool = False  # A feature goes into it that may be there where it is absent.

    def applied(self, value: Value, before: Value | None) -> Value:
        """`before` is the feature that it replaces."""
        if value.padded and (others := [each.key for each in self.inputs if each is not before]):
            key = others[0]
            raise SchemaError(
                f"{quote(value.key)} is padded, so it cannot be absent where {quote(key)} is, from which it is "
                f"computed. Fill {quote(key)} first, or compute it from {quote(key + MASK)} too."
            )
        gaps = () if self.mask else tuple(dict.fromkeys(gap for each in self.inputs for gap in each.gaps))
        feature = replace(value.feature, optional=bool(self.inputs or self.mask))
        return replace(value, feature=feature, absent_with=gaps, masks_read=self.masks_read)


def of_results(
    scope: Scope, ports: Mapping[str, Port], code: UserCode, specs: Mapping[str, AnySpec]
) -> dict[str, Absence]:
    """By the name of each feature that the function changes. The mask of an optional one is a part of it."""
    rule = _Rule(scope, ports, code, specs)
    masked = [name.removesuffix(MASK) for name in specs if name in ports and ports[name].presence]
    found = {key: rule(key) for key in dict.fromkeys([*specs, *masked])}
    masks = {each.mask for each in found.values() if each.mask} | {key + MASK for key in masked}
    for name in masks:
        if not PRESENCE_SPEC.is_compatible_with(specs[name]):
            raise SchemaError(f"{quote(name)} must stay one bool for each record. Use another name.")
    return {key: each for key, each in found.items() if key not in masks}


@dataclass(frozen=True)
class _Rule:
    scope: Scope
    ports: Mapping[str, Port]
    code: UserCode
    specs: Mapping[str, AnySpec]

    def __call__(self, key: str) -> Absence:
        mask = key + MASK if key + MASK in self.specs else None
        if key not in self.specs:
            return Absence(mask=mask)
        port = self.ports.get(key)
        is_fixed = self.specs[key].shape[1:].is_fully_defined()
        # The optional feature that it replaces, whose mask then goes on.
        own = port.value if port and not port.presence and port.value.shows_presence and is_fixed else None
        if self.scope.revision == 1:
            # Only that could make it absent.
            is_filled = key + MASK in self.code.reads[key] or own in self.scope.filled
            return Absence(() if mask else (own,), mask, is_filled) if own else Absence()
        told, values = self._told(key), self._values(key)
        gaps = self._gaps(values, told)
        if mask and (own or (gaps and is_fixed)):
            # The function's own mask settles the gaps that it knows of.
            others = self._gaps([each for each in values if each is not own], told | self._told(mask))
            is_filled = not gaps and own is not None and self._fills(own, values, told)
            return Absence(others, mask, is_filled, told)
        if not gaps and own and self._fills(own, values, told):
            return Absence((own,), is_filled=True, masks_read=told)
        absent_with = {gap for each in gaps for gap in each.gaps}
        is_combined = any(not absent_with.issubset(each.gaps) for each in values)
        return Absence(gaps, masks_read=told, is_combined=is_combined)

    def _sources(self, result: str) -> list[Port]:
        return [self.ports[name] for name in sorted(self.code.computed_from[result])]

    def _values(self, result: str) -> list[Value]:
        return [port.value for port in self._sources(result) if not port.presence]

    def _told(self, result: str) -> frozenset[Value]:
        return frozenset[Value]().union(*(port.told_gaps for port in self._sources(result)))

    def _gaps(self, values: list[Value], told: frozenset[Value]) -> tuple[Value, ...]:
        """An absent list is just an empty one, and a filled value is a value."""
        return tuple(
            each
            for each in values
            if each.shows_presence and each not in self.scope.filled and not told.issuperset(each.gaps)
        )

    def _fills(self, own: Value, values: list[Value], told: frozenset[Value]) -> bool:
        return told.issuperset(own.gaps) or (own in self.scope.filled and own in values)
