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

from jetsieve.atomic import refuse_existing
from jetsieve.errors import InputError
from jetsieve.settings import Settings, read_mapping

Decorator = Callable[[Callable[..., None]], Callable[..., None]]
_KEPT_WHOLE = ("mlpl", "llr", "association", "cut", "signal", "background", "validation", "friends")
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
            refuse_existing(output, overwrite)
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
            settings = _read_config(config, fields) if config is not None else {}
            for name in fields:
                value = given.pop(name, None)
                if value is not None and value != ():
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
        if name in settings:
            raise InputError(f"{path} sets '{key}' twice. Keep one.")
        if name not in fields:
            raise InputError(
                f"{path} sets '{key}', but the settings are {', '.join(sorted(fields))}."
            )
        is_list = typing.get_origin(_bare(fields[name].annotation)) is tuple
        if is_list and isinstance(value, str | int | float):
            value = _parse(name, str(value), fields[name])
        settings[name] = value
    return settings


def _bare(annotation: Any) -> Any:
    """The type without `| None` or constraints."""
    while typing.get_origin(annotation) in (typing.Union, types.UnionType, Annotated):
        annotation = typing.get_args(annotation)[0]
    return annotation


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _can_repeat(kind: Any) -> bool:
    """Mappings and lists of any length can. A range is one value."""
    return typing.get_origin(kind) is dict or typing.get_args(kind)[1:] == (...,)


def _options(fields: dict[str, FieldInfo]) -> Iterator[Decorator]:
    for name, field in fields.items():
        kind, flag = _bare(field.annotation), _flag(name)
        words = " ".join((field.description or "").split())
        # Nested settings are for the --config file.
        if name == "options" or (isinstance(kind, type) and issubclass(kind, Settings)):
            continue
        if kind is bool:
            spelling = f"{flag}/--no-{flag[2:]}" if field.default else flag
            yield click.option(spelling, name, is_flag=True, default=None, help=words)
            continue
        if field.default and not field.is_required() and not field.default_factory:
            words += f" [default: {_show(field.default)}]"
        if typing.get_origin(kind) is Literal:
            metavar = "|".join(typing.get_args(kind))
        else:
            metavar = {int: "N", float: "X"}.get(kind, "TEXT")
        yield click.option(flag, name, multiple=_can_repeat(kind), metavar=metavar, help=words)


def _show(default: Any) -> str:
    """A default as it would be typed."""
    if not isinstance(default, tuple):
        return str(default)
    if not isinstance(default[0], tuple):
        return ",".join(map(str, default))
    return " ".join(",".join(str(number or "all") for number in pair) for pair in default)


def _parse(name: str, value: Any, field: FieldInfo) -> Any:
    """Give lists and mappings their shape. The settings classes convert and check the rest."""
    origin = typing.get_origin(_bare(field.annotation))
    if origin is dict:
        return _mapping(name, value)
    if origin is not tuple:
        return value
    items = [value] if isinstance(value, str) else list(value)
    if name in _KEPT_WHOLE:
        return items
    return [part.strip() for item in items for part in item.split(",") if part.strip()]


def _mapping(name: str, items: Collection[str]) -> dict[str, str]:
    mapping: dict[str, str] = {}
    for item in items:
        key, _, value = (part.strip() for part in item.partition("="))
        if not key or not value:
            raise InputError(f"{_flag(name)} takes NAME=VALUE, not '{item}'.")
        if key in mapping:
            raise InputError(
                f"{_flag(name)} gives '{key}' twice, as {mapping[key]} and as {value}. Keep one."
            )
        mapping[key] = value
    return mapping
