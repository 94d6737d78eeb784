"""The command line. A command loads, validates and calls the library."""

import gc
import importlib
import io
import signal
import sys
import threading

import click

from jetsieve.cli.repeats import refuse_repeats
from jetsieve.cli.verbosity import add_verbose_option
from jetsieve.errors import JetsieveError

_COMMANDS = {
    "demo": ("demo:demo", "Run both jobs on small shipped samples."),
    "inspect": ("inspect:inspect", "Say what a file is, and which jobs and models it can feed."),
    "simulate": ("simulate:simulate", "Make a sample with Pythia 8 and a parametric detector."),
    "train": ("train:train", "Fit a model."),
    "run": ("run:run", "Run a job over files, and write its result, figures and report."),
    "plot": ("results:plot", "Redraw the figures and the report of a stored result."),
    "merge": ("results:merge", "Add the results of runs over different events."),
    "compare": ("results:compare", "Put results side by side, with their ratios."),
    "limits": ("results:limits", "Work out expected limits and spurious signals, with pyhf."),
    "export": ("results:export", "Write a result for ROOT, pyhf or Combine, or as friends."),
    "model": ("model:model", "Import and export models: lwtnn, ONNX, correctionlib."),
    "condor": ("condor:condor", "Run as HTCondor jobs, so that you can log out."),
}


class _LateGroup(click.Group):
    """Imports a command's module only to run it, so that --help is instant."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module, name = _COMMANDS[cmd_name][0].split(":")
        # The libraries leave many objects for good, and need not be searched for garbage.
        gc.disable()
        command: click.Command = getattr(importlib.import_module(f"{__name__}.{module}"), name)
        gc.freeze()
        gc.enable()
        add_verbose_option(command)
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, arguments = super().resolve_command(ctx, args)
        if command and not ctx.resilient_parsing:
            refuse_repeats(command, arguments, ctx)
        return name, command, arguments

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, words) for name, (_, words) in _COMMANDS.items()])

    def invoke(self, ctx: click.Context) -> object:
        if isinstance(sys.stdout, io.TextIOWrapper):
            # A batch node's locale may have no ± or σ.
            sys.stdout.reconfigure(errors="backslashreplace")
        # Asked to stop, we do as for Ctrl-C: keep the finished work, and take our jobs with us.
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            return super().invoke(ctx)
        except JetsieveError as error:
            raise click.ClickException(str(error)) from None
        except OSError as error:
            where = f" ({error.filename})" if error.filename else ""
            raise click.ClickException(
                f"{error.strerror or error}{where}. Put that right and repeat the command: "
                "finished work is kept."
            ) from None
        except KeyboardInterrupt:
            click.echo("\nInterrupted. The same command again does only what is left.", err=True)
            sys.exit(130)


@click.group(
    cls=_LateGroup,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="jetsieve")
def main() -> None:
    """Pile-up rejection and mass-decorrelated jet tagging, from event files to figures."""


add_verbose_option(main)
