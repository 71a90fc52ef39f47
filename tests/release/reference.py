"""Writes docs/reference.md from the commands themselves: python -m tests.release.reference"""

import inspect
from collections import Counter
from pathlib import Path

import typer

from calib_cli.main import build_app

PAGE = Path(__file__).parents[2] / "docs" / "reference.md"
INTRODUCTION = """# Commands

What `calib COMMAND --help` says. `--debug` works with every command; see also [Pipelines](pipelines.md).
"""


def commands():
    return typer.main.get_command(build_app()).commands


def render():
    sections = [INTRODUCTION]
    uses = Counter(_row(p) for command in commands().values() for p in command.params)
    shared = [row for row, count in uses.items() if count > 1 and row.startswith("| `--")]
    for name, command in commands().items():
        summary, example, *rest = inspect.cleandoc(command.help).split("\n\n")
        lines = [line.strip() for line in example.splitlines()[2:]]
        rows = [_row(p) for p in command.params if _row(p) not in shared]
        if names := [p.opts[0] for p in command.params if _row(p) in shared]:
            rows.append(f"| `{', '.join(names)}` | [Shared options](#shared-options) |")
        table = _table(rows)
        block = "\n".join(["```text", *lines, "```"])
        sections.append("\n\n".join([f"## calib {name}", summary, block, *rest, table]) + "\n")
    return "\n".join([*sections, f"## Shared options\n\n{_table(shared)}\n"])


def _table(rows):
    return "\n".join(["| Argument | Meaning |", "| --- | --- |", *rows])


def _row(parameter):
    return f"| `{_usage(parameter)}` | {_meaning(parameter)} |"


def _usage(parameter):
    if parameter.param_type_name == "argument":
        return parameter.metavar or parameter.name.upper()
    names = ", ".join([*parameter.opts, *parameter.secondary_opts])
    value = (parameter.metavar or "VALUE").replace("|", r"\|")
    return names if parameter.is_flag else f"{names} {value}"


def _meaning(parameter):
    silent = parameter.default is None or parameter.default is False
    return (parameter.help + ("" if silent else f" Default: `{parameter.default}`.")).replace("|", r"\|")


if __name__ == "__main__":
    PAGE.write_text(render())
