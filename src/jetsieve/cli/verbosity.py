"""`-v` and `-vv`, which every command takes."""

import click

_COUNT = "jetsieve.verbosity"


def _log_more(context: click.Context, _: click.Parameter, count: int) -> None:
    if not count:
        return
    # Imported late, so that --help stays instant.
    from jetsieve.progress import logging_to_stderr

    # A command shares `meta` with its groups, so a -v before its name and one after add up.
    context.meta[_COUNT] = context.meta.get(_COUNT, 0) + count
    level = "INFO" if context.meta[_COUNT] == 1 else "DEBUG"
    context.find_root().with_resource(logging_to_stderr(level))


_OPTION = click.Option(
    ["-v", "--verbose"],
    count=True,
    expose_value=False,
    callback=_log_more,
    help="Say what is being done, on stderr. With -vv, in detail.",
)


def add_verbose_option(command: click.Command) -> None:
    """Give the option to a command, and to all of its subcommands."""
    if _OPTION not in command.params:
        command.params.append(_OPTION)
    if isinstance(command, click.Group):
        for subcommand in command.commands.values():
            add_verbose_option(subcommand)
