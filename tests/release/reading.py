"""Following a page of the docs as its reader would, in this process."""

import re
import shlex
from pathlib import Path
from types import SimpleNamespace

from tests.conftest import run_calib

# These need a data set, a cluster, an installation or many processes, so only their flags are checked.
NOT_RUN = re.compile(r"ilsvrc|--download|torchrun|sbatch|dask |--scheduler|--jobs|pip |make ")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def lines_of(block):
    return block.replace("\\\n", " ").splitlines()


def command_lines(page):
    return [line for block in blocks(page, "sh") for line in lines_of(block)]


def expanded(word):
    """As a shell would, unless the pattern has a dot: the docs quote those."""
    return sorted(Path().glob(word)) if "*" in word and "." not in word else [word]


def run_line(line):
    """A pipeline of calib's commands, perhaps into a file. Returns what the last one printed."""
    pipeline, _, target = line.partition("  #")[0].partition(" > ")
    piped = None
    for command in pipeline.split(" | "):
        program, *words = shlex.split(command)
        result = run_calib(*(part for word in words for part in expanded(word)), stdin=piped)
        assert (program, result.code) == ("calib", 0), f"{command}\n{result.err}"
        piped = result.raw
    if target:
        Path(target).write_bytes(piped)
    return piped.decode(errors="replace")


def follow(page, **names):
    """Run its code in order, with those `names` defined. A block after "Save this as" is saved instead."""
    printed, steps = [], 0
    pattern = r"(?:Save this as `(\S+)`[^\n]*\n\n)?^```(sh|python)\n(.*?)^```"
    for file, language, code in re.findall(pattern, page.read_text("utf-8"), re.DOTALL | re.MULTILINE):
        if file:
            Path(file).write_text(code)
        elif language == "python":
            exec(code, names)
            steps += 1
        else:
            printed += [run_line(line) for line in lines_of(code) if not NOT_RUN.search(line)]
    return SimpleNamespace(names=names, printed=printed, steps=steps + len(printed))
