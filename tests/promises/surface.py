"""The public names, signatures and flags, as one fact a line.

python -m tests.promises.surface   records a release's facts in surface.txt
"""

import argparse
import inspect
import re
from pathlib import Path

import xarray as xr

import tmi_xr
from _tmi_cli.parser import PARSER

SNAPSHOT = Path(__file__).with_name("surface.txt")


def signature_facts(name, function):
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    # A new required argument would break every existing call, so these make one fact.
    required = [p.name for p in parameters if p.default is p.empty]
    yield f"{name} requires ({', '.join(required)})"
    for position, parameter in enumerate(parameters):
        if parameter.kind is not parameter.KEYWORD_ONLY:
            yield f"{name} takes {parameter.name} at position {position}"
        if parameter.default is not parameter.empty:
            yield f"{name} takes {parameter.name}={parameter.default!r}"


def member_facts(prefix, owner):
    for name in (name for name in dir(owner) if not name.startswith("_")):
        member = inspect.getattr_static(owner, name)
        if inspect.isfunction(member):
            yield from signature_facts(f"{prefix}.{name}", member)
        else:
            yield f"{prefix}.{name} exists"


def python_facts():
    for name in tmi_xr.__all__:
        value = getattr(tmi_xr, name)
        yield f"tmi_xr.{name} exists"
        if inspect.isfunction(value) or value in (tmi_xr.Dynamics, tmi_xr.TMI):
            yield from signature_facts(f"tmi_xr.{name}", value)
        elif inspect.isclass(value) and issubclass(value, Exception):
            yield from (f"tmi_xr.{name} is a {base.__name__}" for base in value.__bases__)
    yield from member_facts("tmi_xr.Dynamics", tmi_xr.Dynamics)
    # What it inherits is scikit-learn's to keep, and differs between its versions.
    for name in ("fit", "fit_transform", "transform", "inverse_transform", "score"):
        yield from signature_facts(f"tmi_xr.TMI.{name}", getattr(tmi_xr.TMI, name))
    for labelled in xr.Dataset(), xr.DataArray(0):
        yield from member_facts(".tmi", labelled.tmi)
        yield from member_facts(".tmi.plot", labelled.tmi.plot)


def command_facts(parser):
    required = [action.dest for action in parser._actions if action.required]
    yield f"{parser.prog} requires ({', '.join(required)})"
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for command in action.choices.values():
                yield from command_facts(command)
            continue
        for flag in action.option_strings:
            yield f"{parser.prog} {flag} takes {1 if action.nargs is None else action.nargs}"
            yield from (f"{parser.prog} {flag} accepts {each}" for each in action.choices or ())


def current():
    return {*python_facts(), *command_facts(PARSER)}


def recorded():
    return set(SNAPSHOT.read_text(encoding="utf-8").splitlines())


def unexplained(lost, changelog):
    """Return the lost facts whose names no single entry of the changelog gives as code."""
    entries = [" ".join(re.findall("`[^`]+`", entry)) for entry in changelog.split("\n- ")]

    def names(fact):
        subject, verb, rest = re.split(" (takes|requires|exists|accepts|is a) ?", fact, maxsplit=1)
        argument = re.findall("^[a-z_]+", rest) if verb in ("takes", "accepts") else []
        return [re.split("[. ]", subject)[-1], *argument]

    return sorted(
        fact
        for fact in lost
        if not any(set(names(fact)) <= set(re.findall(r"[\w-]+", entry)) for entry in entries)
    )


if __name__ == "__main__":
    facts = sorted(current())
    SNAPSHOT.write_text("".join(f"{fact}\n" for fact in facts), encoding="utf-8")
