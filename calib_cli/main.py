"""The `calib` command: its table of subcommands, and the one place where errors become exit codes."""

import gc
import os
import signal
import sys
import traceback
from collections.abc import Callable, Sequence
from functools import wraps
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from . import __version__
from .commands.common import with_groups_expanded
from .commands.headings import GroupedHelp
from .commands.logging import say, talking_on_stderr
from .errors import CalibError
from .notices import without_secrets

# These modules import nothing heavy until their command runs.
COMMANDS = {
    "train": "calib_trainers.command:train",
    "import": "calib_cli.commands.import_:import_",
    "apply": "calib_cli.commands.apply:apply",
    "report": "calib_cli.commands.report:report",
    "compare": "calib_cli.commands.compare:compare",
    "fit": "calib_cli.commands.fit:fit",
    "export": "calib_cli.commands.export:export",
    "convert": "calib_cli.commands.convert:convert",
    "inspect": "calib_cli.commands.inspect:inspect",
    "sweep": "calib_trainers.sweep.command:sweep",
    "methods": "calib_cli.commands.methods:methods",
}
HELP = """Fix and measure the bias and overconfidence of a classifier, without retraining it.

\b
Examples:
  calib report scores.csv --holdout 0.5 --methods raw,auto
  calib fit val.csv --coverage 0.9 -o cal.json
  calib train --learner ft --dataset digits | calib apply -m raw,th,ts+rc | calib report --tables

Results go to stdout and everything else to stderr. Exit codes: 0 success, 1 failure, 2 bad usage or input,
3 a missed gate, 130 interrupted.
"""
INTERRUPTED = 130


def _show_version(asked: bool) -> None:
    if asked:
        print(f"calib {__version__}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
    debug: Annotated[bool, typer.Option("--debug", help="Show the traceback of an error.")] = False,
) -> None:
    """Only declares the options: `run` reads --debug itself, so that it may stand anywhere."""


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        """A usage error quotes the arguments, and an address among them may hold a password."""
        try:
            return super().invoke(ctx)
        except Exception as error:
            if isinstance(message := getattr(error, "message", None), str):
                vars(error)["message"] = without_secrets(message)
            raise


def build_app() -> typer.Typer:
    app = typer.Typer(
        cls=_Commands,
        help=HELP,
        callback=_options,
        no_args_is_help=True,
        rich_markup_mode=None,  # importing rich would double the time that --help takes
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    for name, home in COMMANDS.items():
        module, function = home.split(":")
        command = with_groups_expanded(getattr(import_module(module), function))
        app.command(name, cls=GroupedHelp)(_ending_quietly(command))
    return app


def _ending_quietly(command: Callable[..., None]) -> Callable[..., None]:
    """Deal with Ctrl-C and a closed pipe before Typer can, whose exit codes differ from calib's."""

    @wraps(command)
    def wrapper(**arguments: Any) -> None:
        try:
            command(**arguments)
            sys.stdout.flush()
        except KeyboardInterrupt:
            say("Interrupted.")
            raise typer.Exit(INTERRUPTED) from None
        except BrokenPipeError:
            # Python flushes stdout once more as it exits, and would complain.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())

    return wrapper


def run(arguments: Sequence[str]) -> int:
    """Run one command line and return its exit code."""
    debug = "--debug" in arguments
    try:
        with talking_on_stderr():
            build_app()([argument for argument in arguments if argument != "--debug"], prog_name="calib")
    except SystemExit as stop:
        return stop.code if isinstance(stop.code, int) else int(stop.code is not None)
    except KeyboardInterrupt:
        return INTERRUPTED
    except Exception as error:
        if debug:
            say(traceback.format_exc().rstrip())
        say(f"error: {_explain(error)}")
        return error.exit_code if isinstance(error, CalibError) else 1
    return 0


def _explain(error: Exception) -> str:
    if isinstance(error, CalibError):
        return str(error)
    if isinstance(error, MemoryError):
        return "out of memory. Use fewer rows or a lighter method, or a larger machine."
    if isinstance(error, OSError):
        return f"{error.filename or 'input or output failed'}: {error.strerror or error}."
    return f"unexpected {type(error).__name__}: {error}. Run again with --debug to see where."


def main() -> None:
    # Unwinding on these, as on Ctrl-C, removes half-written temporary files. nohup's choice stands.
    for name in ("SIGTERM", "SIGHUP", "SIGQUIT"):
        if (stop := getattr(signal, name, None)) and signal.getsignal(stop) != signal.SIG_IGN:
            signal.signal(stop, lambda number, _: sys.exit(128 + number))
    gc.set_threshold(50_000)  # or loading the libraries sets off hundreds of searches for garbage
    code = run(sys.argv[1:])
    gc.freeze()  # spares the exit a search for garbage, which takes as long as a small report
    sys.exit(code)
