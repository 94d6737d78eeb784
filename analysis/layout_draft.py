"""A layout to start from, for a file that no built-in one fits. It has only what the file shows."""

import json
import re
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

import awkward as ak
import numpy as np

from jetsieve.errors import JetsieveError
from jetsieve.inputs.chunk import Chunk
from jetsieve.inputs.four_vectors import member_of_four_vector
from jetsieve.kernels.arrays import Floats

_NOT_MEASURED = "(?!.*(gen|tru(e|th)|mc_))"
_JET = f"{_NOT_MEASURED}(?!.*(tr(ac)?k|cand|fat|large|ak8|sub|part|const)).*jet.*?"
_TRACK = f"{_NOT_MEASURED}.*(tr(ac)?k|cand).*?"
_LARGE = f"{_NOT_MEASURED}(.*(fat_?jets?|large_?r?_?jets?|ak8|ljet|fj)[^._]*[._]?)"
_IN_A_TABLE = "((fat|large)?_?j(et)?s?1?[._]?)?"
_KINEMATICS = {"pt": "p_?t", "eta": "(?<!d)(?<!th)eta", "phi": "(?<!d)phi"}
_EVENTS = {
    "event": "ev(en)?t_?(n(o|um(ber)?)|id)?",
    "weight": "(gen|mc|event|evt)*_?weight",
    "pileup": "n_?pu|mu|pileup",
}
_TRACKS = {
    "z": "[._]d?z0?",
    "z_error": r"(z0?_?(err(or)?|sig(ma)?|unc\w*)|(err(or)?|sig(ma)?)_?d?z0?)",
    **_KINEMATICS,
}
_OF_LARGE_JETS = {
    "pt": "p_?t",
    "eta": "eta",
    "mass": "m|mass|m_?sd|m_?soft_?drop|sd_?mass|soft_?drop_?mass",
    "tau21": "tau_?21(_wta)?",
    "d2": "d2",
}
_MOST_IN_A_GROUP, _MOST_LINES = 12, 60
_WIDTH = 98


class _Draft:
    def __init__(self, chunk: Chunk) -> None:
        self.chunk, self.names = chunk, list(chunk.source.names)

    def matching(self, pattern: str) -> list[str]:
        return [name for name in self.names if re.fullmatch(pattern, name, re.IGNORECASE)]

    def depth(self, name: str) -> int:
        """Return the levels of lists in a branch of numbers, or -1 for any other."""
        with suppress(JetsieveError):
            return len(self.chunk.unpacked(name)[0])
        return -1

    def values(self, name: str) -> Floats:
        flat = self.chunk.unpacked(name)[1].astype(float)
        measured: Floats = flat[np.isfinite(flat) & (flat > -999) & (flat != 0)]
        return measured

    def section(
        self, prefix: str, patterns: Mapping[str, str], depths: Iterable[int]
    ) -> dict[str, list[str]]:
        """Return each field's candidates."""
        return {
            field: [x for x in self.matching(f"{prefix}({pattern})") if self.depth(x) in depths]
            for field, pattern in patterns.items()
        }

    def four_vectors(self) -> Iterator[str]:
        # Each try reads a branch, so the likely names go first.
        for name in list(dict.fromkeys([*self.matching(".*(p4|vec|tlv|jet).*"), *self.names]))[:30]:
            with suppress(JetsieveError):
                if member_of_four_vector(self.chunk[name], "pt") is not None:
                    yield name

    def energy_unit(self, pts: list[str]) -> str:
        typical = np.median(self.values(pts[0])) if pts and len(self.values(pts[0])) else 0
        if typical < 3:
            return "# energy_unit: GeV  # or MeV: the file does not show which"
        unit = "MeV" if typical > 5000 else "GeV"
        return f"energy_unit: {unit}  # since the median of {_plain(pts[0])} is {typical:.4g}"

    def length_unit(self, zs: list[str]) -> str:
        """The LHC's beam spot is 30 to 50 mm wide."""
        spread = (
            np.median(abs(self.values(zs[0]))) if len(zs) == 1 and len(self.values(zs[0])) else 0
        )
        if not (1.5 < spread < 6 or 15 < spread < 60):
            return "# length_unit: mm  # or cm. Is z measured from the beam spot, as it must be?"
        unit = "mm" if spread > 10 else "cm"
        return f"length_unit: {unit}  # since the median of |{_plain(zs[0])}| is {spread:.3g}"

    def link(self, jets: dict[str, list[str]], tracks: dict[str, list[str]]) -> str:
        if len(tracks["pt"]) == 1:
            if self.depth(tracks["pt"][0]) == 2:
                return "link: nested"
            in_events = ak.num(self.chunk[tracks["pt"][0]])
            for name in self.matching(r".*jet.*n_?(tr(ac)?k|cand)s?"):
                if self.depth(name) == 1 and ak.all(ak.sum(self.chunk[name], axis=1) == in_events):
                    return f"link: {{by: count, count: {json.dumps(name)}}}"
            for name in self.matching(f"{_TRACK}jet_?(i(n)?de?x|id)?"):
                if self.depth(name) == 1 and ak.all(ak.num(self.chunk[name]) == in_events):
                    return f"link: {{by: index, jet: {json.dumps(name)}}}"
        if len(jets["phi"]) == len(tracks["phi"]) == 1:
            return "link: cone  # since no branch was found that ties tracks to jets"
        return "# link: nested, count, index, table or cone"


def _plain(name: str) -> str:
    return " ".join(name.split())


def _lines(section: str, found: Mapping[str, list[str]], needed: Iterable[str] = ()) -> list[str]:
    """A field with several candidates is left to the user."""
    lines = []
    for field, names in found.items():
        if len(names) == 1:
            lines.append(f"  {field}: {json.dumps(names[0])}")
        elif names or field in needed:
            choices = f"  # one of {', '.join(map(_plain, names[:6]))}" if names else ""
            lines.append(f"  # {field}: BRANCH{choices}")
    has_any = any(len(names) == 1 for names in found.values())
    return [f"{'' if has_any else '# '}{section}:", *lines] if lines else []


def draft_layout(chunk: Chunk) -> list[str]:
    """Return the lines of a YAML file."""
    draft = _Draft(chunk)
    jets, tracks = draft.section(_JET, _KINEMATICS, [1]), draft.section(_TRACK, _TRACKS, [1, 2])
    large = draft.section(_LARGE, _OF_LARGE_JETS, [0, 1])
    is_table = False
    if not large["pt"] and not tracks["z"]:
        large = draft.section(_IN_A_TABLE, _OF_LARGE_JETS, [0, 1])
        is_table = bool(large["pt"]) and draft.depth(large["pt"][0]) == 0
    has_tracks = bool(jets["pt"] and tracks["z"])
    lines = [
        "# No built-in layout fits. Save this draft, check every line, and pass it with --layout.",
        draft.energy_unit(jets["pt"] if has_tracks else large["pt"]),
        *([] if is_table else _lines("events", draft.section("", _EVENTS, [0]))),
    ]
    if has_tracks:
        truth = ", ".join(map(_plain, draft.matching(".*(tru(e|th)|gen).*z.*")[:6]))
        lines += [
            draft.length_unit(tracks["z"]),
            *_lines("jets", jets, ("pt", "eta")),
            "  # true_z: BRANCH  # the z of the jet's true vertex, which no name can vouch for",
            *([f"  #   Perhaps among: {truth}"] if truth else []),
            *_lines("tracks", tracks, _TRACKS),
            draft.link(jets, tracks),
        ]
    if large["pt"] or not has_tracks:
        lines += _lines("large_jets", large, ("pt", "mass"))
    if vectors := list(draft.four_vectors()):
        lines.append(f"# Four-vectors, for 'p4: BRANCH': {', '.join(map(_plain, vectors))}")
    return [*lines, "#", "# The branches:", *(f"#   {line}" for line in grouped(draft.names))]


def grouped(names: Iterable[str]) -> list[str]:
    """Return a line or two for each prefix, such as `Jet_: pt, eta, phi`."""
    groups = defaultdict(list)
    for name in map(_plain, names):
        parts = re.match(r"(.+?[._])(.+)", name)
        groups[parts[1] if parts else ""].append(parts[2] if parts else name)
    alone = [
        prefix + members[0] for prefix, members in groups.items() if len(members) == 1 and prefix
    ]
    groups[""] += alone
    lines = []
    for prefix, members in groups.items():
        most = _MOST_IN_A_GROUP * (1 if prefix else 4)
        if len(members) > 1 or (members and not prefix):
            more = f", and {len(members) - most} more" if len(members) > most else ""
            words = f"{prefix}{': ' if prefix else ''}{', '.join(members[:most])}{more}"
            lines += textwrap.wrap(words, _WIDTH - 4, subsequent_indent="  ")
    return lines if len(lines) <= _MOST_LINES else [*lines[:_MOST_LINES], "and more"]
