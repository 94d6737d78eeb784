"""A layout: which branches hold what, in which units, and how tracks are tied to jets."""

import difflib
import functools
import logging
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, BeforeValidator, Field, PositiveFloat, model_validator

from jetsieve.errors import InputError
from jetsieve.inputs.chunk import branch_of
from jetsieve.inputs.four_vectors import Component, expand_four_vectors
from jetsieve.inputs.sources.base import Source
from jetsieve.settings import Settings, read_mapping

logger = logging.getLogger(__name__)
_FOLDER = Path(__file__).parent / "layouts"
BUILT_IN = (
    "simulation",
    "simulation-boosted",
    "pfnano",
    "pfnano-links",
    "nanoaod",
    "physlite",
    "dumper",
    "delphes",
    "jetclass",
    "table",
)
"""A file takes the first that recognises it."""
_SECTIONS = ("events", "jets", "tracks", "reference_jets", "large_jets", "constituents")
LENGTH_UNITS = {"um": 1e-3, "mm": 1.0, "cm": 10.0, "m": 1e3}
ENERGY_UNITS = {"MeV": 1e-3, "GeV": 1.0, "TeV": 1e3}
DIMENSIONS = {
    **dict.fromkeys(("z", "z_error", "sigma", "true_z", "d0"), (1, 0)),
    **dict.fromkeys(("pt", "mass", "sqrt_d12"), (0, 1)),
    "z_variance": (2, 0),
    "q_over_p": (0, -1),
}
"""The powers of length and energy in each field that has a unit."""


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _has_a_unit(field: str | None) -> str | None:
    if field is not None and field not in DIMENSIONS:
        raise ValueError(f"choose from {', '.join(DIMENSIONS)}")
    return field


class Column(Settings):
    """One quantity. In a file it may be written as a branch's name alone, or as a list to add."""

    branch: Annotated[tuple[str, ...], BeforeValidator(_listed)] = Field(min_length=1)
    over: str | None = None
    """A branch to divide by."""
    component: Component | None = None
    """The branches are px, py, pz and perhaps E, and the column is this of their four-vector."""
    times: PositiveFloat = 1.0
    """A factor, for a branch that is not in the layout's units."""
    missing: Annotated[tuple[float, ...], BeforeValidator(_listed)] = ()
    """Values that mean "not measured". One of -999 or less also stands for all below it."""
    unit_of: Annotated[str | None, AfterValidator(_has_a_unit)] = None
    """For a column of `large_jets`: the field, such as `mass`, whose unit it has."""

    @property
    def branches(self) -> tuple[str, ...]:
        return (*self.branch, self.over) if self.over else self.branch


def _as_column(value: Any) -> Any:
    return value if isinstance(value, dict | Column) else {"branch": value}


AnyColumn = Annotated[Column, BeforeValidator(_as_column)]


class Condition(Settings):
    """True where the branch is above `above` or, without that, where it is not zero."""

    branch: str
    above: float | None = None


AnyCondition = Annotated[
    Condition, BeforeValidator(lambda value: {"branch": value} if isinstance(value, str) else value)
]


class Link(Settings):
    """How tracks are tied to jets. Indices count from 0 within the event."""

    by: Literal["nested", "count", "index", "table", "cone"]
    count: str | None = None
    """For `count`: each jet's number of tracks."""
    jet: str | None = None
    """For `index`, each track's jet; for `table`, each row's jet. A negative one means none."""
    track: str | None = None
    """For `table`: each row's track. Without `jet`, each jet holds its own list of rows."""
    live: str | None = None
    """For `table`: rows where this is zero are dead."""
    radius: PositiveFloat = 0.4
    """For `cone`: a track goes to the nearest jet within this ΔR."""

    @model_validator(mode="after")
    def _has_its_branches(self) -> Self:
        takes = {"count": ["count"], "index": ["jet"], "table": ["track", "jet", "live"]}
        allowed = takes.get(self.by, [])
        if allowed and getattr(self, allowed[0]) is None:
            raise ValueError(f"a link by {self.by} needs '{allowed[0]}: BRANCH'")
        for key in ("count", "jet", "track", "live"):
            if getattr(self, key) and key not in allowed:
                raise ValueError(f"a link by {self.by} takes no '{key}'")
        if self.by != "cone" and self.radius != Link.model_fields["radius"].default:
            raise ValueError(f"a link by {self.by} takes no 'radius'")
        return self

    @property
    def branches(self) -> list[str]:
        return [name for name in (self.count, self.jet, self.track, self.live) if name]


AnyLink = Annotated[Link, BeforeValidator(lambda v: {"by": v} if isinstance(v, str) else v)]


def _spelled_as(names: Iterable[str]) -> BeforeValidator:
    spellings = {name.lower(): name for name in names}
    return BeforeValidator(lambda text: spellings.get(str(text).strip().lower(), text))


EventField = Literal["event", "run", "luminosity_block", "weight", "pileup"]
JetField = Literal["pt", "eta", "phi", "true_z", "true_vertex", "z", "sigma", "neg_log_sigma2"]
TrackField = Literal[
    "z", "z_error", "z_variance", "pt", "eta", "theta", "phi", "deta", "dphi",
    "d0", "chi2", "ndof", "q_over_p", "charge",
    "silicon_hits", "silicon_holes", "pixel_holes", "pixel_shared", "strip_shared",
]  # fmt: skip


def _is_no_slip(field: str) -> str:
    known = get_args(TrackField)
    if field not in known and (close := difflib.get_close_matches(field.lower(), known, 1, 0.8)):
        raise ValueError(f"'{field}' would be a new field. For ours, write '{close[0]}'")
    return field


class Layout(Settings):
    """Which branches of a file hold what. `docs/your-data.md` describes each key."""

    name: str = "custom"
    tree: str | None = None
    length_unit: Annotated[Literal["um", "mm", "cm", "m"], _spelled_as(LENGTH_UNITS)] | None = None
    energy_unit: Annotated[Literal["MeV", "GeV", "TeV"], _spelled_as(ENERGY_UNITS)]
    events: dict[EventField, AnyColumn] = Field(default_factory=dict)
    jets: dict[JetField, AnyColumn] = Field(default_factory=dict)
    matched: AnyCondition | None = None
    """Only these jets have a `true_z`."""
    reference_jets: dict[Literal["pt", "eta", "phi"], AnyColumn] = Field(default_factory=dict)
    """True or offline jets, for turn-on curves."""
    matched_within: PositiveFloat | None = None
    """Only the jets within this ΔR of a reference jet have a `true_z`."""
    fixed_vertex: bool = False
    """The simulation puts a vertex at the same z in every event, so that z is no sentinel."""
    tracks: dict[Annotated[str, AfterValidator(_is_no_slip)], AnyColumn] = Field(
        default_factory=dict
    )
    """The fields of `TrackField`, and any others that a model of your own asks for."""
    keep_tracks: Annotated[tuple[AnyCondition, ...], BeforeValidator(_listed)] = ()
    link: AnyLink | None = None
    large_jets: dict[str, AnyColumn] = Field(default_factory=dict)
    """Columns of the jet table. Any other is the branch of its name, after `large_jet_prefix`."""
    large_jet_prefix: str = ""
    large_jet_missing: Annotated[tuple[float, ...], BeforeValidator(_listed)] = ()
    """The `missing` values of those other columns."""
    constituents: dict[Literal["pt", "eta", "phi"], AnyColumn] = Field(default_factory=dict)
    """Of the large-radius jets."""
    constituent_link: AnyLink = Link(by="nested")
    optional: tuple[str, ...] = ()
    """Branches that a file may lack. What is made of them is then absent too."""
    instead: dict[str, str] = Field(default_factory=dict)
    """For a branch, another that is read in its place wherever a file has it."""
    recognised_by: tuple[str, ...] = ()
    caveat: str | None = None
    """Repeated in every pile-up result from such a file."""

    @model_validator(mode="before")
    @classmethod
    def _expand_four_vectors(cls, fields: Any) -> Any:
        return {key: expand_four_vectors(key, value) for key, value in fields.items()}

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if (self.jets or self.tracks) and not {"pt", "eta"} <= self.jets.keys():
            raise ValueError("jets need 'pt' and 'eta'")
        if self.reference_jets and not {"pt", "eta"} <= self.reference_jets.keys():
            raise ValueError("reference_jets need 'pt' and 'eta'")
        if self.matched_within and not ("phi" in self.jets and "phi" in self.reference_jets):
            raise ValueError("matched_within needs the 'phi' of jets and of reference_jets")
        widths = {"sigma", "neg_log_sigma2"} & self.jets.keys()
        if len(widths) != (1 if "z" in self.jets else 0):
            raise ValueError("stored predictions need 'z', and one of 'sigma' and 'neg_log_sigma2'")
        if self.length_unit is None and DIMENSIONS.keys() & {*self.jets, *self.tracks} - {"pt"}:
            raise ValueError("say which 'length_unit' the file uses: mm or cm")
        if self.tracks and self.link is None:
            raise ValueError("say how tracks 'link' to jets: nested, count, index, table or cone")
        if (
            self.link
            and self.link.by == "cone"
            and not ("phi" in self.jets and "phi" in self.tracks)
        ):
            raise ValueError("a link by cone needs the 'phi' of jets and of tracks")
        for section in ("events", "jets", "tracks", "constituents"):
            if any(column.unit_of for column in getattr(self, section).values()):
                raise ValueError(f"'unit_of' is for large_jets; the units of {section} are known")
        if 0 < len(self.constituents) < 3 or self.constituent_link.by == "cone":
            raise ValueError("constituents need 'pt', 'eta' and 'phi', and a link other than cone")
        return self

    def scale(self, field: str) -> float:
        """The factor that takes the field from the file's units to mm and GeV."""
        length, energy = DIMENSIONS.get(field, (0, 0))
        return (
            LENGTH_UNITS[self.length_unit or "mm"] ** length
            * ENERGY_UNITS[self.energy_unit] ** energy
        )

    def absent_from(self, source: Source) -> set[str]:
        """The optional branches that `source` lacks."""
        return {name for name in map(branch_of, self.optional) if name not in source.names}

    def fitted_to(self, source: Source) -> Self:
        """The layout without the optional quantities that `source` lacks.

        `large_jets` stays whole: without its entry, a name would go to the branch of that name.
        """
        absent = self.absent_from(source)
        others = {k: x for k, x in self.instead.items() if branch_of(x) in source.names}

        def present(columns: dict[Any, Column]) -> dict[Any, Column]:
            columns = {
                k: c.model_copy(update={"branch": tuple(others.get(x, x) for x in c.branch)})
                for k, c in columns.items()
            }
            return {
                k: c for k, c in columns.items() if absent.isdisjoint(map(branch_of, c.branches))
            }

        update: dict[str, Any] = {
            k: present(getattr(self, k)) for k in _SECTIONS if k != "large_jets"
        }
        if len(update["constituents"]) < 3 or not absent.isdisjoint(self.constituent_link.branches):
            update["constituents"] = {}
        if self.matched and branch_of(self.matched.branch) in absent:
            update["jets"].pop("true_z", None)
        if len(update["reference_jets"]) < len(self.reference_jets):
            update["reference_jets"] = {}
            if self.matched_within:
                update["jets"].pop("true_z", None)
        return self.model_copy(update=update)


def load_layout(name: str | Path | Layout) -> Layout:
    """Return a built-in layout by its name, or the one in a YAML file."""
    if isinstance(name, Layout):
        return name
    if name in BUILT_IN:
        return _built_in(name)
    if str(name).startswith("delphes:"):
        return _delphes(str(name).removeprefix("delphes:"))
    if not Path(name).is_file():
        raise InputError(
            f"There is no layout {name}. Give a YAML file, or one of {', '.join(BUILT_IN)}."
        )
    return _from_file(Path(name))


def layout_for(source: Source, layout: Layout | None, otherwise: str | None = None) -> Layout:
    """Return the given layout, or else the built-in one that recognises `source`, fitted to it."""
    return (layout or recognise(source, otherwise)).fitted_to(source)


def recognise(source: Source, otherwise: str | None = None) -> Layout:
    """Return the built-in layout that recognises `source`, or else the one named."""
    for candidate in map(_built_in, BUILT_IN):
        if any(name in source.names for name in candidate.recognised_by):
            logger.debug("%s has the layout %s.", source.path, candidate.name)
            return _delphes_of(source) if candidate.name == "delphes" else candidate
    if otherwise:
        return _built_in(otherwise)
    raise InputError(
        f"The branches of {source.path} match no built-in layout. Describe them with --layout "
        "FILE; 'jetsieve inspect' prints one to start from."
    )


def _delphes_of(source: Source) -> Layout:
    """Delphes's standard cards write `Jet` and perhaps `FatJet`. Among others we do not guess."""
    found = [name.removesuffix(".BTag") for name in source.names if name.endswith(".BTag")]
    found = [name for name in found if not name.startswith("Gen")]
    if set(found) <= {"Jet", "FatJet"}:
        return _built_in("delphes")
    raise InputError(
        f"{source.path} has the jet collections {', '.join(found)}. Choose one, as with --layout "
        f"delphes:{found[-1]}."
    )


def _delphes(jets: str) -> Layout:
    """Return Delphes's layout with this collection as the jets of either job."""
    if not jets.isidentifier():
        raise InputError(f"{jets!r} is no name of a jet collection. Write, say, delphes:JetPUPPI.")
    text = _built_in("delphes").model_dump_json()
    renamed = re.sub(r'"(Jet|FatJet)\.', f'"{jets}.', text)
    return Layout.model_validate_json(renamed)


@functools.cache
def _built_in(name: str) -> Layout:
    return _from_file(_FOLDER / f"{name}.yaml")


def _from_file(path: Path) -> Layout:
    content: dict[str, Any] = {"name": path.stem} | read_mapping(path)
    if "base" in content:
        base = content.pop("base")
        if not isinstance(base, str) or base not in BUILT_IN:
            raise InputError(f"{path}: 'base' must be one of {', '.join(BUILT_IN)}.")
        inherited = _built_in(base).model_dump(exclude={"recognised_by"})
        for key in _SECTIONS:
            if isinstance(content.get(key), dict):
                content[key] = inherited[key] | expand_four_vectors(key, content[key])
        content = inherited | content
    try:
        return Layout(**content)
    except InputError as error:
        raise InputError(f"The layout {path} is not valid: {error}") from None
