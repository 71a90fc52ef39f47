"""Writes docs/reference.md from the commands themselves: python -m tests.release.reference"""

import inspect
from collections import Counter
from pathlib import Path

import typer

from calib_cli.commands.headings import EVERYDAY, LONG_COMMANDS, SHARED, by_heading
from calib_cli.main import build_app

PAGE = Path(__file__).parents[2] / "docs" / "reference.md"
INTRODUCTION = """# Commands

What `calib COMMAND --help` says, with [shared options](#shared-options) listed once. All take `--debug`.
Input files may be `-` for data on stdin. Without any, a command reads the paths that are piped in.
"""


def commands():
    return typer.main.get_command(build_app()).commands


def render():
    every = commands()
    shared = _shared(every[name] for name in LONG_COMMANDS)
    sections = [INTRODUCTION, *(_command(name, command, shared) for name, command in every.items())]
    topics = [f"### {heading}\n\n{_list(options)}\n" for heading, options in shared.items()]
    return "\n".join([*sections, "## Shared options\n", *topics])


def _shared(every):
    """By heading, the options that several long commands have word for word."""
    options = [option for command in every for own in command.sections().values() for option in own]
    uses = Counter(map(_entry, options))
    return by_heading([option for option in options if uses[_entry(option)] > 1], SHARED)


def _command(name, command, shared):
    summary, example, *rest = inspect.cleandoc(command.help).split("\n\n")
    first = example.splitlines()[2].strip()
    parts = [f"## calib {name}", summary, f"```text\n{first}\n```", *rest]
    elsewhere = {_entry(option) for options in shared.values() for option in options}
    arguments = [p for p in command.params if p.param_type_name == "argument" and "stdin" not in p.help]
    for heading, options in command.sections().items():
        own = [option for option in options if _entry(option) not in elsewhere]
        if heading == EVERYDAY:
            parts.append(_list(arguments + own))
        elif own:
            parts += [f"**{heading}**", _list(own)]
    entries, taken = set(map(_entry, command.params)), []
    for heading, options in shared.items():
        flags = [f"`{option.opts[0]}`" for option in options if _entry(option) in entries]
        link = f"[{heading}](#{heading.lower().replace(' ', '-')})"
        taken += [link] if len(flags) == len(options) else flags
    if taken:
        parts.append(f"Shared: {', '.join(taken)}.")
    return "\n\n".join(filter(None, parts)) + "\n"


def _list(parameters):
    return "\n".join(map(_entry, parameters))


def _entry(parameter):
    default = (
        ""
        if parameter.default in (None, "") or parameter.default is False
        else f" Default: `{parameter.default}`."
    )
    return f"- `{_usage(parameter)}`: {parameter.help}{default}"


def _usage(parameter):
    if parameter.param_type_name == "argument":
        return parameter.metavar or parameter.name.upper()
    names = ", ".join([*parameter.opts, *parameter.secondary_opts])
    return names if parameter.is_flag else f"{names} {parameter.metavar or 'VALUE'}"


if __name__ == "__main__":
    PAGE.write_text(render())
