"""ATLAS's names for MLPL preselections, such as `Z120XX4c20`."""

import re
from dataclasses import dataclass

from jetsieve.errors import InputError
from jetsieve.inputs.selection import JetSelection
from jetsieve.processors.cuts import Cut, leg_terms

_ETA = {"c": 2.4, "j": 3.2, "a": 4.9}
_NUMBER = "[0-9]{1,5}"
_NAME = re.compile(rf"(?:presel)?H?Z({_NUMBER})(?:MAXMULT({_NUMBER})([cja]?))?((?:XX[0-9a-z]+)+)")
_LEG = re.compile(rf"({_NUMBER})?([cja])({_NUMBER})(b[a-z]{{0,6}}{_NUMBER})?")


@dataclass(frozen=True)
class Trigger:
    name: str
    cut: float
    """An event passes if its MLPL is at least this."""
    n: int
    jets: JetSelection
    m: int | None
    pool: JetSelection
    """The m hardest are counted among these jets, which may reach further in η than `jets`."""
    legs: Cut
    """What it asks of the jets' pT alone."""
    b_tagged: bool
    """The name asks for b-tags too, which are not applied."""


def parse_trigger(name: str) -> Trigger:
    match = _NAME.fullmatch(name.strip())
    legs = [_LEG.fullmatch(leg) for leg in match[4].split("XX")[1:]] if match else [None]
    if match is None or None in legs:
        raise InputError(
            f"{name!r} is not a trigger name that jetsieve knows. The forms are Z120XX4c20, "
            "Z120MAXMULT6cXX4c20, preselZ128XX2c60XX2c20b85 and preselHZ128MAXMULT30cXX4c20."
        )
    counts, regions, thresholds, tags = zip(*(leg.groups() for leg in legs if leg), strict=True)
    n, m = sum(int(count or 1) for count in counts), int(match[2]) if match[2] else None
    if set(regions) != {"c"}:
        raise InputError(
            f"Athena allows only central legs beside a Z, such as 4c20, and would reject {name}. "
            "For other jets, use --max-eta with a --cut."
        )
    if n < 1 or (m is not None and m < n):
        raise InputError(
            f"{name} asks for {n} jets among {'all' if m is None else m}, which is impossible."
        )
    min_pt = min(map(int, thresholds))
    jets = JetSelection(min_pt=min_pt, max_eta=_ETA["c"])
    pool = JetSelection(min_pt=min_pt, max_eta=_ETA[match[3] or "j"])
    terms = leg_terms([(int(k or 1), float(pt)) for k, pt in zip(counts, thresholds, strict=True)])
    cut, name = -int(match[1]) / 10, name.strip()
    return Trigger(name, cut, n, jets, m, pool, Cut(name, tuple(terms)), any(tags))


def spell_trigger(cut: float, n: int, m: int | None, jets: JetSelection) -> str | None:
    """The name of a cut, loosened to the next tenth; None where ATLAS's spelling cannot hold it."""
    tenths = -int(round(cut * 10, 6) // 1) if -1e4 < cut < 0 else 0
    if jets.max_eta != _ETA["c"] or not 0 < tenths < 10**5 or jets.min_pt % 1:
        return None
    return f"Z{tenths}{f'MAXMULT{m}c' if m else ''}XX{n}c{jets.min_pt:.0f}"
