"""An option that is given twice is refused. Click would keep the last, without a word."""

from collections import Counter

import click

from jetsieve.errors import InputError


def refuse_repeats(command: click.Command, arguments: list[str], parent: click.Context) -> None:
    """Check the `arguments` of a command, and those of any subcommand that they name."""
    # Any other mistake is left for the real parse to report.
    context = click.Context(command, parent, resilient_parsing=True)
    _, rest, given = command.make_parser(context).parse_args(list(arguments))
    for option, times in Counter(given).items():
        if times > 1 and isinstance(option, click.Option) and _holds_one_value(option):
            spellings = "/".join([*option.opts, *option.secondary_opts])
            how_often = "twice" if times == 2 else f"{times} times"
            raise InputError(f"{spellings} is given {how_often}, but takes one value. Keep one.")
    if isinstance(command, click.Group) and rest:
        subcommand = command.get_command(context, rest[0])
        if subcommand:
            refuse_repeats(subcommand, rest[1:], context)


def _holds_one_value(option: click.Option) -> bool:
    if option.is_flag:
        # Only a pair such as --figures and --no-figures can contradict itself.
        return bool(option.secondary_opts)
    return not (option.multiple or option.count)
