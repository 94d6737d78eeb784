"""A user's cut on events, such as `llr_4_all>=3.3` or `association_4_all@25>=1 & 2c60`."""

import math
import re
from dataclasses import dataclass
from typing import NamedTuple

from jetsieve.errors import InputError
from jetsieve.processors.discriminants import Group, group_name, parse_group

KINDS = {
    "mlpl": "MLPL",
    "llr": "LLR",
    "association": "Association",
    "median_mlpl": "Median-z baseline",
    "rpt": "RpT",
    "pt": "Jet pT",
    "truth": "Perfect truth",
}
"""Of discriminants, with their names in words. The last four are the baselines."""
NAME = rf"({'|'.join(KINDS)})_(\d+)_(\d+|all)"
_TERM = re.compile(rf"{NAME}(?:@(\d+(?:\.\d*)?))?(>=|>|≥)(.+)")
_LEG = re.compile(r"([1-9]\d{0,2})?[cj](\d+(?:\.\d*)?)")


class Discriminant(NamedTuple):
    kind: str
    group: Group

    @classmethod
    def named(cls, name: str) -> "Discriminant":
        kind, n, m = name.rsplit("_", 2)
        return cls(kind, parse_group((n, m)))

    @property
    def name(self) -> str:
        return group_name(self.kind, self.group)

    @property
    def words(self) -> str:
        n, m = self.group
        if self.kind == "truth":
            return KINDS[self.kind]
        return f"pT of jet {n}" if self.kind == "pt" else f"{KINDS[self.kind]}({n}, {m or 'all'})"


class Term(NamedTuple):
    discriminant: Discriminant
    threshold: float | None
    """Of the jets that it is computed from, in GeV. None is the run's own `min_pt`."""
    least: float
    """An event passes if its score is at least this."""


@dataclass(frozen=True)
class Cut:
    text: str
    terms: tuple[Term, ...]
    """An event must pass all."""

    @property
    def n(self) -> int:
        """The fewest jets that a passing event has."""
        return max(term.discriminant.group[0] for term in self.terms)


def leg_terms(legs: list[tuple[int, float]]) -> list[Term]:
    """Take each leg's number of jets and threshold. No jet serves in two legs."""
    terms, jets = [], 0
    for count, threshold in sorted(legs, key=lambda leg: -leg[1]):
        jets += count
        terms.append(Term(Discriminant("pt", (jets, None)), None, math.nextafter(threshold, 1e9)))
    return terms


def parse_cut(text: str) -> Cut:
    terms, legs = [], []
    for part in "".join(text.split()).split("&"):
        if leg := _LEG.fullmatch(part):
            legs.append((int(leg[1] or 1), float(leg[2])))
            if "j" in part:
                raise InputError(f"A cut's legs have the run's --max-eta. Write {part} with a c.")
            continue
        match = _TERM.fullmatch(part)
        try:
            least = float(match[6].replace("−", "-")) if match else math.nan
        except ValueError:
            least = math.nan
        if match is None or not math.isfinite(least):
            raise InputError(
                f"{text!r} is not a cut. The forms are 'llr_4_all>=3.3', 'mlpl_4_6@30>=-12' for "
                "jets above 30 GeV, and 'association_4_all>=1 & 2c60' with legs. The discriminants "
                f"are {', '.join(KINDS)}."
            )
        discriminant = Discriminant(match[1], parse_group((match[2], match[3])))
        if discriminant.kind in ("pt", "truth", "rpt") and discriminant.group[1]:
            raise InputError(f"{discriminant.kind} takes all jets. End its name with _all.")
        least = math.nextafter(least, math.inf) if match[5] == ">" else least
        terms.append(Term(discriminant, float(match[4]) if match[4] else None, least))
    return Cut(text, (*terms, *leg_terms(legs)))


def spell_cut(name: str, threshold: float | None, value: str) -> str:
    return f"{name}{'' if threshold is None else f'@{threshold:g}'}>={value}"
