"""Options made from the settings classes, so that each setting is declared once."""

import functools
import re
import shlex
import sys
import types
import typing
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

import click
from pydantic.fields import FieldInfo

from jetsieve.errors import InputError
from jetsieve.settings import Settings, read_mapping

Decorator = Callable[[Callable[..., None]], Callable[..., None]]
_KEPT_WHOLE = ("mlpl", "llr", "signal", "background", "validation")
"""Other lists may also be typed with commas. These hold commas, or users' names that might."""

inputs = click.argument("inputs", nargs=-1, required=True, metavar="INPUT...")


def output(words: str) -> Decorator:
    return click.option(
        "-o", "--output", required=True, type=click.Path(path_type=Path), help=words
    )


def new_file(words: str) -> Decorator:
    """`-o FILE`, which must not exist without `--overwrite`."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @output(words)
        @click.option("--overwrite", is_flag=True, help="Replace that file.")
        @functools.wraps(command)
        def checked(output: Path, overwrite: bool, **given: Any) -> None:
            if output.is_dir() or (output.exists() and not overwrite):
                raise InputError(
                    f"{output} exists already. Choose another name, or use --overwrite."
                )
            command(output=output, **given)

        return checked

    return decorate


def command_line() -> str:
    return shlex.join(["jetsieve", *sys.argv[1:]])


def settings_options(*kinds: type[Settings], without: Collection[str] = ()) -> Decorator:
    """Add `--config` and an option for each field.

    The command gets what was given, as `settings`.
    """
    fields = {
        name: field
        for kind in kinds
        for name, field in kind.model_fields.items()
        if name not in without
    }

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def gather(config: str | None, **given: Any) -> None:
            settings = _read_config(config, fields) if config else {}
            for name in fields:
                if (value := given.pop(name, None)) not in (None, ()):
                    settings[name] = _parse(name, value, fields[name])
            command(settings=settings, **given)

        for option in reversed(list(_options(fields))):
            option(gather)
        return click.option(
            "--config", metavar="FILE", help="A YAML file of any of these settings."
        )(gather)

    return decorate


def _read_config(path: str, fields: dict[str, FieldInfo]) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for key, value in read_mapping(path).items():
        name = re.sub(r"[- ]", "_", key.strip().lower())
        if name not in fields or name in settings:
            problem = (
                "twice" if name in settings else f"but the settings are {', '.join(sorted(fields))}"
            )
            raise InputError(f"{path} sets '{key}', {problem}.")
        listed = typing.get_origin(_bare(fields[name].annotation)) is tuple
        single = listed and isinstance(value, str | int | float)
        settings[name] = _parse(name, (str(value),), fields[name]) if single else value
    return settings


def _bare(annotation: Any) -> Any:
    """The type without `| None` or constraints."""
    while typing.get_origin(annotation) in (typing.Union, types.UnionType, Annotated):
        annotation = typing.get_args(annotation)[0]
    return annotation


def _options(fields: dict[str, FieldInfo]) -> Iterator[Decorator]:
    for name, field in fields.items():
        kind, flag = _bare(field.annotation), f"--{name.replace('_', '-')}"
        origin, words = typing.get_origin(kind), " ".join((field.description or "").split())
        # Nested settings are for the --config file.
        if name == "options" or (isinstance(kind, type) and issubclass(kind, Settings)):
            continue
        if kind is bool:
            spelling = f"{flag}/--no-{flag[2:]}" if field.default else flag
            yield click.option(spelling, name, is_flag=True, default=None, help=words)
            continue
        if field.default and not field.is_required():
            words += f" [default: {_show(field.default)}]"
        names = {int: "N", float: "X"}
        metavar = "|".join(typing.get_args(kind)) if origin is Literal else names.get(kind, "TEXT")
        yield click.option(
            flag, name, multiple=origin in (tuple, dict), metavar=metavar, help=words
        )


def _show(default: Any) -> str:
    if not isinstance(default, tuple):
        return str(default)
    if not isinstance(default[0], tuple):
        return ",".join(map(str, default))
    return " ".join(
        ",".join(str(x or "all") for x in item) if isinstance(item, tuple) else str(item)
        for item in default
    )


def _parse(name: str, value: Any, field: FieldInfo) -> Any:
    """Give lists and mappings their shape. The settings classes convert and check the rest."""
    origin = typing.get_origin(_bare(field.annotation))
    if origin is dict:
        if any("=" not in item for item in value):
            raise InputError(f"--{name} takes NAME=VALUE.")
        return dict(item.split("=", 1) for item in value)
    if origin is tuple and name not in _KEPT_WHOLE:
        return [part.strip() for item in value for part in item.split(",") if part.strip()]
    return value
