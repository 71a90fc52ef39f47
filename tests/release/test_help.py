"""`--help` groups every flag, and the reference has the same ones."""

import re

import pytest

from calib_cli.commands.headings import OTHER
from tests.release import reference

COMMANDS = reference.commands()


def flags_in(pattern, text):
    return re.findall(r"--[\w-]+", " ".join(re.findall(pattern, text, re.MULTILINE)))


def section(heading):
    return reference.PAGE.read_text().partition(f"# {heading}\n")[2].partition("\n##")[0]


@pytest.mark.parametrize("name", COMMANDS)
def test_help_opens_with_an_example_and_lists_each_flag_once_under_a_heading(calib, name):
    text = calib(name, "--help").out
    assert re.search(rf"Examples?:\n\s+calib .*{name}", text.partition("Options:")[0])
    options = [p for p in COMMANDS[name].params if p.param_type_name == "option"]
    taken = [flag for p in options for flag in (*p.opts, *p.secondary_opts) if flag.startswith("--")]
    assert sorted(flags_in(r"^  (-\S.*?)(?:  |$)", text)) == sorted([*taken, "--help"])
    sections = COMMANDS[name].sections()
    assert OTHER not in sections, "give the new flag a heading in commands/headings.py"
    assert max(map(len, sections.values())) <= 12


@pytest.mark.parametrize("name", COMMANDS)
def test_the_reference_lists_what_help_does(calib, name):
    own = section(f"calib {name}")
    shared = own.partition("\nShared: ")[2]
    linked = "".join(section(heading) for heading in re.findall(r"\[(.*?)\]", shared))
    documented = flags_in(r"^- `(.*?)`", own + linked) + flags_in("`(.*?)`", shared)
    assert set(flags_in(r"^  (-\S.*?)(?:  |$)", calib(name, "--help").out)) == {*documented, "--help"}
