"""Strings the entries together."""

import random

from tests.reference import augmenting, chats, clips, files, images, labels, lists, tables, values  # noqa: F401 (they add their entries)
from tests.reference.steps import REFERENCES, pad
from tests.reference.stored import new_case

# These end what most other steps can do, so they are drawn at set places.
PADDING = ("Pad", "Pack")


def random_case(rng, servable):
    case, others = new_case(rng, servable), [name for name in REFERENCES if name not in PADDING]
    case.servable = servable
    names = [
        *rng.choices(others, k=rng.randint(1, 6)),
        *rng.choice([["Pad"], ["Pad"], ["Pad"], ["Pack", "Pad"], []]),
        *rng.choices(others, k=rng.randint(0, 4)),
    ]
    for name in names:
        if step := REFERENCES[name](rng, case):
            case.steps.append(step)
    if (servable or rng.random() < 0.6) and (step := pad(rng, case, everything=True)):
        case.steps.append(step)
    return case


def exercises(case, name):
    """`name` is a step, or one form of it such as "Pad Buckets"."""
    return any(name in (form, form.split()[0]) for form in case.exercised)


def covering(names, seed, servable=False):
    """The names and seeds of a few draws that together exercise all `names`."""
    cases = {}
    for name in names:
        if not any(exercises(case, name) for case in cases.values()):
            cases[name, seed] = draw(name, seed, servable)
    return list(cases)


def draw(name, seed, servable=False):
    """A case whose answer depends on the step `name`, or any case for `None`. A servable one has dense outputs only."""
    rng = random.Random(f"{name} {seed}")
    for _ in range(20_000):
        case = random_case(rng, servable)
        if name is None or exercises(case, name):
            return case
    raise AssertionError(f"No draw exercises {name}.")
