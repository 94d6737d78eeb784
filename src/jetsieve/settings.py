"""The base of every group of settings: typed, frozen, and strict about unknown keys."""

import difflib
import gzip
import inspect
import json
import textwrap
import typing
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import pydantic
import yaml

from jetsieve.errors import InputError

F = TypeVar("F", bound=Callable[..., Any])


class Settings(pydantic.BaseModel):
    """A field's docstring is also its help text on the command line."""

    model_config = pydantic.ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )

    def __init__(self, /, **values: Any) -> None:
        try:
            super().__init__(**values)
        except pydantic.ValidationError as error:
            raise InputError("; ".join(map(self._explain, error.errors()))) from None

    @pydantic.field_validator("*", mode="before")
    @classmethod
    def _one_item_is_a_list(cls, value: Any, info: pydantic.ValidationInfo) -> Any:
        """`keep="tau21"` means that one column, and `mass=100` that one mass."""
        if isinstance(value, str | int | float) and info.field_name:
            annotation = cls.model_fields[info.field_name].annotation
            choices = (annotation, *typing.get_args(annotation)[:1])
            if any(typing.get_args(choice)[1:] == (...,) for choice in choices):
                return (value,)
        return value

    @classmethod
    def _explain(cls, problem: Mapping[str, Any]) -> str:
        name = ".".join(part for part in problem["loc"] if isinstance(part, str))
        if problem["type"] == "extra_forbidden":
            return f"unknown setting '{name}': choose from {', '.join(cls.model_fields)}"
        if problem["type"] == "missing":
            return f"the setting '{name}' is required"
        if problem["type"] == "value_error":
            reason = str(problem["ctx"]["error"])
        else:
            reason = f"{problem['msg']}, not {problem['input']!r}"
        return f"{name}: {reason}" if name else reason


def takes_settings(*kinds: type[Settings], without: Collection[str] = ()) -> Callable[[F], F]:
    """Show the fields of `kinds` in place of a function's `**settings`, for `help()` and notebooks.

    Each setting is thus declared and described once. On a class, decorate `__init__`.
    """

    def decorate(function: F) -> F:
        signature = inspect.signature(function)
        parameters = {k: p for k, p in signature.parameters.items() if p.kind != p.VAR_KEYWORD}
        lines = ["", "Settings:"]
        for kind in kinds:
            for name, field in kind.model_fields.items():
                if name in parameters or name in without:
                    continue
                default = field.get_default(call_default_factory=True, validated_data={})
                parameters[name] = inspect.Parameter(
                    name,
                    inspect.Parameter.KEYWORD_ONLY,
                    default=inspect.Parameter.empty if field.is_required() else default,
                )
                words = " ".join(f"{name}: {field.description or ''}".split())
                lines += textwrap.wrap(words, 88, initial_indent=" " * 4, subsequent_indent=" " * 8)
        function.__signature__ = signature.replace(parameters=list(parameters.values()))  # type: ignore[attr-defined]
        function.__doc__ = "\n".join([inspect.cleandoc(function.__doc__ or ""), *lines])
        return function

    return decorate


def _unique(pairs: Sequence[tuple[Any, Any]]) -> dict[Any, Any]:
    """Both parsers keep the last of two equal keys, which would drop a dataset without a word."""
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise ValueError(f"'{key}' is given twice; keep one")
    return dict(pairs)


class _UniqueKeyLoader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        _unique([(key.value, None) for key, _ in node.value if isinstance(key, yaml.ScalarNode)])
        return super().construct_mapping(node, deep)


def read_mapping(path: str | Path) -> dict[str, Any]:
    """Read a YAML or JSON file that holds one mapping."""
    try:
        # coffea's preprocessing writes its filesets with gzip.
        opener: Any = gzip.open if str(path).endswith(".gz") else open
        with opener(path, "rt", encoding="utf-8-sig") as file:
            text = file.read()
        if str(path).lower().endswith((".json", ".json.gz")):
            content = json.loads(text, object_pairs_hook=_unique)
        else:
            content = yaml.load(text, _UniqueKeyLoader)
    except OSError as error:
        raise InputError(
            f"Cannot read {path}: {error.strerror or error}. Check the path."
        ) from None
    except (yaml.YAMLError, ValueError, EOFError) as error:
        raise InputError(f"{path} is not valid YAML or JSON in UTF-8: {error}") from None
    if not isinstance(content, dict):
        raise InputError(
            f"{path} must hold 'name: value' entries, one for each setting or dataset."
        )
    return {str(key): value for key, value in content.items()}


def split_settings(values: Mapping[str, Any], *kinds: type[Settings]) -> list[dict[str, Any]]:
    """Give each value to the first kind of settings that has a field of its name."""
    left = dict(values)
    parts = [{name: left.pop(name) for name in kind.model_fields if name in left} for kind in kinds]
    if left:
        known = sorted(name for kind in kinds for name in kind.model_fields)
        close = difflib.get_close_matches(min(left), known, 1)
        cure = f"did you mean '{close[0]}'?" if close else f"choose from {', '.join(known)}"
        raise InputError(f"unknown setting '{min(left)}': {cure}")
    return parts
