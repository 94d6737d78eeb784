"""Which taggers `train taggers` fits, and with which settings."""

from typing import Any, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt, model_validator

from jetsieve.errors import InputError
from jetsieve.kernels.substructure import MULTIPLICITY, VARIABLES
from jetsieve.models.taggers.analytical import OneVariable, Variable
from jetsieve.models.taggers.base import Kinematics, Side, Tagger, TaggerSettings
from jetsieve.models.taggers.catalogue import METHODS
from jetsieve.models.taggers.flat import Flat, FlatSettings, strongest_classifier, strongest_inputs
from jetsieve.processors.decorrelation_settings import Efficiencies, JetTableSettings

Method = Literal[
    "tau21",
    "d2",
    "ddt",
    "knn",
    "css",
    "nn",
    "ann",
    "adaboost",
    "uboost",
    "planing",
    "disco",
    "mode",
    "flat",
    "flat_count",
    "flat_shapes",
]
ONLY_FOR_RUNS = ("save_columns", "variations")
"""Settings of the job that reads the jets, which mean nothing to a fit."""

_PLAIN = ("tau21", "d2")
_ONE_VARIABLE = ("ddt", "knn", "css")
_NETWORKS = ("nn", "ann", "planing", "disco", "mode")
_TREES = ("adaboost", "uboost")
_FLAT = ("flat", "flat_count", "flat_shapes")
_USED_BY = {
    "variable": (*_ONE_VARIABLE, "flat"),
    "side": (*_ONE_VARIABLE, "flat"),
    "features": (*_NETWORKS, *_TREES, "flat"),
    "epochs": (*_NETWORKS, *_FLAT),
    "seed": (*_NETWORKS, *_FLAT),
    "n_trees": _TREES,
    "lambdas": ("ann",),
    "alphas": ("uboost",),
    "background_efficiency": ("knn",),
    "coordinates": _FLAT,
    "folds": ("flat",),
    "fold_by": ("flat",),
}
"""The methods that each setting is for."""
_SCANS = {
    "ann": ("lambdas", "strength", "lambda"),
    "uboost": ("alphas", "alpha", "alpha"),
    "knn": ("background_efficiency", "efficiency", "efficiency"),
}
"""For a method: our list of further values, its own setting that takes them, and their name."""


class TaggerStudy(JetTableSettings):
    """The jets to fit on, and the taggers to fit. A setting that none of them uses is refused."""

    methods: tuple[Method, ...] = Field(
        ("ddt", "knn", "css", "nn", "ann", "adaboost", "uboost", "flat"), min_length=1
    )
    """Also tau21, d2, planing, disco, mode, flat_count and flat_shapes.

    The plain variable of ddt, knn and css comes along.
    """
    variable: str | None = None
    """The column that ddt, knn, css and flat decorrelate, such as n2b1, in place of their own."""
    side: Side | None = None
    """Which side of that column is signal. With signal jets it is measured."""
    features: tuple[str, ...] = VARIABLES
    """The inputs of networks and trees. Networks can also read constituents.

    By default flat adds those and n_constituents where the files have them.
    """
    lambdas: tuple[NonNegativeFloat, ...] = ()
    """Further values of λ for ann."""
    alphas: tuple[NonNegativeFloat, ...] = ()
    """Further values of α for uboost."""
    background_efficiency: Efficiencies = ()
    """The fraction of background at which knn is flat, in place of that at 50% of the signal.

    Each further one gives a further map.
    """
    coordinates: Literal["mass", "rho"] | None = None
    """Whether the flat map is one of mass and pT, as by default, or of ρ and pT."""
    folds: int | None = Field(None, ge=2, le=10)
    """Cross-validate the flat map of a --variable, so that the same jets can be scored."""
    fold_by: str | None = None
    """The column that deals jets to the folds, in place of eta. No shift should change it."""
    epochs: PositiveInt | None = None
    """Of each network. By default it suits the sample's size."""
    n_trees: PositiveInt | None = None
    """Of adaboost and uboost, in place of 500."""
    seed: NonNegativeInt = 0
    """Of the networks."""
    options: dict[Method, dict[str, Any]] = {}  # noqa: RUF012
    """Any of a method's own settings, by method. This is for the --config file."""

    @model_validator(mode="after")
    def _refuse_unused(self) -> Self:
        for name in ONLY_FOR_RUNS:
            if getattr(self, name):
                raise ValueError(f"'{name}' is for a run, and no fit uses it. Leave it out.")
        for method in self.options:
            if method not in self.methods:
                raise ValueError(
                    f"There are options for {method}, which is not among the methods. Add it to "
                    "--methods, or leave them out."
                )
        for name in _USED_BY:
            if self._is_given(name) and not any(self._uses(x, name) for x in self.methods):
                raise ValueError(self._why_unused(name))
        return self

    def _is_given(self, name: str) -> bool:
        return name in self.model_fields_set and getattr(self, name) not in (None, ())

    def _uses(self, method: Method, name: str) -> bool:
        if method not in _USED_BY[name] or _taggers_word(name) in self.options.get(method, {}):
            return False
        if method == "flat" and name != "coordinates":
            # It flattens either a column or a network of its own.
            is_for_a_column = name in ("variable", "side", "folds", "fold_by")
            return is_for_a_column == (self.variable is not None)
        return True

    def _why_unused(self, name: str) -> str:
        flag = f"--{name.replace('_', '-')}"
        chosen = [method for method in self.methods if method in _USED_BY[name]]
        if not chosen:
            reason = f"it is for {', '.join(_USED_BY[name])}. Add one of those to --methods"
        elif _taggers_word(name) in self.options.get(chosen[0], {}):
            reason = f"the options of {chosen[0]} set it too. Remove it from those"
        elif self.variable is None:
            reason = "it is for the map of a column, and flat fits a network. Give --variable"
        else:
            reason = "with --variable, flat fits no network. Leave out --variable"
        return (
            f"{flag} would change none of {', '.join(self.methods)}: {reason}, or leave out {flag}."
        )

    def taggers(self, further: set[str]) -> dict[str, Tagger[Any]]:
        """The taggers to fit, by name. `further` are the optional columns that the files have."""
        taggers: dict[str, Tagger[Any]] = {}
        for method in dict.fromkeys(self.methods):
            try:
                tagger = self._tagger(method, further)
            except InputError as error:
                raise InputError(f"In the options of {method}: {error}") from None
            plain = tagger.base if isinstance(tagger, Flat) else tagger
            if isinstance(plain, OneVariable):
                column, side = plain.settings.variable, plain.settings.side
                _add(taggers, column, Variable(variable=column, side=side, **self._kinematics()))
            _add(taggers, method, tagger)
            for name, scanned in self._scan(method, tagger).items():
                _add(taggers, name, scanned)
        return taggers

    def _kinematics(self) -> dict[str, Any]:
        return self.model_dump(include=set(Kinematics.model_fields))

    def _tagger(self, method: Method, further: set[str]) -> Tagger[Any]:
        settings = self._kinematics()
        for name in _USED_BY.keys() - {"lambdas", "alphas"}:
            if self._is_given(name) and self._uses(method, name):
                value = getattr(self, name)
                settings[_taggers_word(name)] = (
                    value[0] if name == "background_efficiency" else value
                )
        settings |= self.options.get(method, {})

        if method in _PLAIN:
            if settings.setdefault("variable", method) != method:
                raise InputError("its variable is its name. Use --variable for another column.")
            return Variable(**settings)
        if method == "flat" and self.variable is not None:
            return Flat(settings.pop("variable"), **settings)
        if method in (*_NETWORKS, *_FLAT):
            settings.setdefault("device", self.device)
        if method in _FLAT:
            besides_shapes = {"flat": further, "flat_count": {MULTIPLICITY}, "flat_shapes": set()}
            inputs = settings.pop("inputs", strongest_inputs(besides_shapes[method]))
            of_the_map = {k: x for k, x in settings.items() if k in FlatSettings.model_fields}
            map_only = FlatSettings.model_fields.keys() - TaggerSettings.model_fields.keys()
            of_the_network = {k: x for k, x in settings.items() if k not in map_only}
            return Flat(strongest_classifier(inputs, **of_the_network), **of_the_map)
        return METHODS[method](**settings)

    def _scan(self, method: Method, tagger: Tagger[Any]) -> dict[str, Tagger[Any]]:
        """Copies of `tagger` with the further values of λ, α or the efficiency, by name."""
        if method not in _SCANS:
            return {}
        values, setting, word = _SCANS[method]
        settings = tagger.settings.given()
        copies: dict[str, Tagger[Any]] = {}
        for value in dict.fromkeys(getattr(self, values)):
            if value != getattr(tagger.settings, setting):
                copy = type(tagger)(**settings | {setting: value})
                _add(copies, f"{method}_{word}{value:g}", copy)
        return copies


def could_be_named(tagger: Tagger[Any], name: str) -> bool:
    """Whether a study gives a tagger like this one that name."""
    if isinstance(tagger, Variable):
        return name == tagger.settings.variable
    if isinstance(tagger, Flat):
        return name in _FLAT
    if tagger.method in _SCANS:
        _, setting, word = _SCANS[tagger.method]
        if name == f"{tagger.method}_{word}{getattr(tagger.settings, setting) or 0:g}":
            return True
    return name == tagger.method


def _taggers_word(name: str) -> str:
    """What a tagger's own settings call one of ours."""
    return {"features": "inputs", "background_efficiency": "efficiency"}.get(name, name)


def _add(taggers: dict[str, Tagger[Any]], name: str, tagger: Tagger[Any]) -> None:
    """Several methods may bring the same plain variable. No other name can be shared."""
    earlier = taggers.get(name)
    if earlier is None:
        taggers[name] = tagger
    elif not (isinstance(earlier, Variable) and isinstance(tagger, Variable)):
        raise InputError(
            f"Two of the taggers would be called {name}. Fit them in separate folders."
        )
    elif {earlier.settings.side, tagger.settings.side} == {"high", "low"}:
        raise InputError(f"Both sides of {name} are given as signal. Choose one.")
    elif tagger.settings.side or not earlier.settings.side:
        taggers[name] = tagger
