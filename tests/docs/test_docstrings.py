"""Every public name explains itself and each of its parameters."""

import doctest
import inspect
import re

import numpy as np
import pytest

import tfgraph as tg
from tfgraph.compiler.step import STEPS
from tfgraph.profiling.advice import Advice
from tfgraph.profiling.drift import Change, Comparison
from tfgraph.profiling.stats import FeatureProfile
from tfgraph.writing.convert import Converted
from tfgraph.writing.output import Written

# Users get these as results, without ever naming them.
RESULTS = [Advice, Change, Comparison, Converted, FeatureProfile, Written]
# What a step offers the compiler, and not users.
STEP_HOOKS = (
    "plan",
    "forecast",
    "value_keys",
    "for_evaluation",
    "state",
    "with_state",
    "revision",
    "with_revision",
    "learn",
    "numeric_names",
    "from_fields",
    "with_attribute",
    "learnt",
    "analyze",
    "for_fitting",
    "on_fitted_source",
)


def public_members(cls):
    """Its methods and properties, with those that it inherits from tfgraph's own classes."""
    members = {}
    for base in reversed(cls.__mro__):
        if base.__module__.startswith("tfgraph."):
            members |= vars(base)
    for name, member in members.items():
        if name == "padding_size" and cls is not tg.PaddingStrategy:
            continue
        if name in STEP_HOOKS and cls in STEPS.values():
            continue
        if name == "__call__" or not name.startswith("_"):
            if isinstance(member, classmethod | staticmethod):
                yield name, member.__func__
            elif inspect.isfunction(member) or isinstance(member, property):
                yield name, member


def public_names():
    found = {name: getattr(tg, name) for name in tg.__all__} | {cls.__name__: cls for cls in RESULTS}
    for owner, cls in list(found.items()):
        if inspect.isclass(cls):
            found |= {f"{owner}.{name}": member for name, member in public_members(cls)}
    return found


def parameters(thing):
    function = thing.__init__ if inspect.isclass(thing) else thing
    if not inspect.isfunction(inspect.unwrap(function)):
        return set()
    return set(inspect.signature(function).parameters) - {"self", "cls"}


def explained(docstring):
    section = re.search(r"^Args:\n((?: .*\n?)+)", docstring, re.MULTILINE)
    return set(re.findall(r"^    \*{0,2}(\w+): \S", section[1], re.MULTILINE)) if section else set()


NAMES = public_names()


@pytest.mark.parametrize("name", NAMES)
def test_a_docstring_explains_each_parameter(name):
    thing = NAMES[name]
    docstring = inspect.cleandoc(thing.__doc__ or "")
    # A dataclass without a docstring gets its signature for one.
    assert docstring and not docstring.startswith(f"{name}(")
    assert explained(docstring) == parameters(thing)


@pytest.mark.parametrize("name", STEPS)
def test_each_step_has_an_example_with_shapes_that_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    docstring = getattr(tg, name).__doc__
    example = doctest.DocTestParser().get_doctest(docstring, {"tg": tg, "np": np}, name, None, 0)
    assert any("shape" in (each.source + each.want).lower() for each in example.examples)
    assert doctest.DocTestRunner().run(example).failed == 0
