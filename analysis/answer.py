"""What a report and the terminal open with: what was run, and which cut to take."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from jetsieve.analysis import tables as text
from jetsieve.analysis.names import listed
from jetsieve.analysis.rates import BIASED
from jetsieve.processors.cuts import Discriminant, spell_cut

Summary = Mapping[str, Any]
_EFFICIENCIES = ("0.95", "0.9", "0.8", "0.7", "0.6", "0.5")
"""A pile-up cut is recommended for the first of these that any method reaches."""
_BASELINES = ("median_mlpl", "rpt", "pt", "truth")
_CLOSES = 0.01
"""A tagger closes if the least p-value of its views, times their number, is above this."""


class Answer(NamedTuple):
    sentences: list[str]
    figure: str | None = None
    """The name of the one that shows it."""
    cut: str | None = None
    """The recommended cut. That of a pile-up run is spelled as `--cut` takes it."""
    tagger: str | None = None


def answer(summary: Summary) -> dict[str, Any]:
    """Return the summary's `answer`, from the rest of it."""
    is_pileup, settings = summary["job"] == "pileup", summary["settings"]
    if is_pileup:
        found, what = _for_pileup(summary), f"Pile-up rejection with the model {settings['model']}"
    else:
        whose = "shipped " if settings["shipped"] else ""
        names = list(summary["taggers"])
        found = _for_taggers(summary)
        what = f"Mass decorrelation with the {whose}tagger{'s' * (len(names) > 1)} {listed(names)}"
        what = what if names else "The jets' selection"
    files = sum(dataset["files"] for dataset in summary["datasets"].values())
    run = f"{what}, on {summary['events_read']:,} events of {listed(list(summary['processes']))}"
    run += f" in {files:,} file{'s' * (files > 1)}."
    warnings = [] if summary["complete"] else ["The input is INCOMPLETE."]
    if summary.get("is_biased"):
        warnings.append(f"{BIASED}.")
    return {"run": " ".join([run, *warnings]), **found._asdict()}


def _background(row: Summary) -> str:
    if "rate_hz" in row:
        return f"a rate of {text.with_error(**row['rate_hz'])} Hz"
    return f"{text.percent(**row['pass_fraction'])}% of the background passing"


def _for_pileup(summary: Summary) -> Answer:
    given = [_of_a_given_cut(summary, cut) for cut in summary.get("cuts", {})]
    found = _by_rate(summary) or _by_rejection(summary) or _without_truth(summary)
    figure = "efficiency_vs_pt" if given and found.cut is None else found.figure
    return found._replace(sentences=[*given, *found.sentences], figure=figure)


def _of_a_given_cut(summary: Summary, cut: str) -> str:
    own, parts = summary["cuts"][cut], []
    if own["efficiency"]["value"] is not None:
        kept = text.percent(**own["efficiency"])
        parts.append(f"keeps {kept}% of the signal ({own['denominator']})")
    else:
        fractions = text.by_process(summary, own["pass_fraction"])[:3]
        parts += [f"keeps {text.percent(**x)}% of {listed([name])}" for name, x in fractions]
    if "rate_hz" in own:
        parts.append(f"has {_background(own)}")
    return f"Your cut {cut} {' and '.join(parts)}."


def _by_rate(summary: Summary) -> Answer | None:
    """Between a signal and a background dataset: the best method at the aim."""
    methods = {k: x for k, x in summary.get("methods", {}).items() if _has_usual_n(summary, k)}
    ours = [name for name in methods if Discriminant.named(name).kind not in _BASELINES]
    for key, aim in _aims(methods):
        rows = {k: x[key][aim] for k, x in methods.items() if _is_supported(x[key][aim])}

        def cost(name: str, rows: Summary = rows, key: str = key) -> float:
            if key == "by_rate":
                return -float(rows[name]["efficiency"]["value"])
            return float(rows[name].get("rate_hz", rows[name].get("pass_fraction"))["value"])

        if not rows.keys() & ours:
            continue
        best = min((name for name in rows if not name.startswith("truth")), key=cost)
        row = rows[best]
        sentences = [
            f"Recommended: {row['cut']}. It keeps {text.percent(**row['efficiency'])}% of the "
            f"signal ({summary['denominator']}), with {_background(row)}."
        ]
        simple = [x for x in rows if x not in ours and x != best and not x.startswith("truth")]
        if simple:
            name = min(simple, key=cost)
            sentences.append(
                f"The best baseline, {methods[name]['label']}, keeps "
                f"{text.percent(**rows[name]['efficiency'])}% with {_background(rows[name])}."
            )
        return Answer(sentences, "rates", row["cut"])
    return None


def _has_usual_n(summary: Summary, name: str) -> bool:
    """Methods for fewer jets are for another trigger."""
    return bool(Discriminant.named(name).group[0] == summary["signal_jets"])


def _aims(methods: Summary) -> Iterator[tuple[str, str]]:
    """The user's target rates come first."""
    for method in list(methods.values())[:1]:
        yield from (("by_rate", rate) for rate in method.get("by_rate", ()))
        yield from (("by_efficiency", efficiency) for efficiency in _EFFICIENCIES)


def _is_supported(row: Summary) -> bool:
    """A rate that is no larger than its error would win by chance."""
    value, error = row.get("rate_hz", row.get("pass_fraction")).values()
    return bool(row["cut"] and value and error is not None and value > error)


def _by_rejection(summary: Summary) -> Answer | None:
    """Between events with and without enough jets from one vertex."""
    for efficiency in map(float, _EFFICIENCIES):
        points = {
            name: point
            for name, entry in summary["discriminants"].items()
            for point in entry["working_points"]
            if point["efficiency"] == efficiency
            and point.get("rejection")
            and point["cut"] is not None
            if Discriminant.named(name).kind not in _BASELINES and _has_usual_n(summary, name)
        }
        if points:
            # The interval's lower end, so that a cut which few events pass does not win by chance.
            name = max(points, key=lambda name: points[name]["rejection_interval"][0])
            point, settings = points[name], summary["settings"]
            cut = spell_cut(name, None, point["printed_cut"])
            kept = text.percent(point["signal_efficiency"], point["signal_efficiency_error"])
            signal = "signal events with {} jets"
            if not (settings["signal"] or settings["background"]):
                signal = "events with {} jets from one vertex"
            sentence = (
                f"Recommended: {cut}. It keeps {kept}% of the "
                f"{signal.format(summary['signal_jets'])}, and rejects the others that have as "
                f"many jets by a factor of {text.rejection(point)}."
            )
            return Answer([sentence], "roc", cut)
    return None


def _without_truth(summary: Summary) -> Answer:
    sentence = (
        "No cut is recommended, since that takes enough of both signal and background. Give files "
        "with the jets' true z, or name a dataset with --signal."
    )
    return Answer([] if summary.get("cuts") else [sentence], "pass_fraction")


def _closure_p_value(point: Summary) -> float | None:
    """Return the least p-value of the views, corrected for their number."""
    tests = [x["p_value"] for x in point["closure"].values() if x and x["p_value"] is not None]
    return min(min(tests) * len(tests), 1.0) if tests else None


def _for_taggers(summary: Summary) -> Answer:
    taggers = summary["taggers"]
    aim = next((aim for x in taggers.values() for aim in x["working_points"]), None)
    if summary["settings"].get("background_efficiency"):
        aim = f"{summary['settings']['background_efficiency'][0]:g}"
    points = {k: x["working_points"].get(aim, {}) for k, x in taggers.items()}
    tested = {k: _closure_p_value(x) for k, x in points.items() if "closure" in x}
    p_values = {name: p for name, p in tested.items() if p is not None}
    if not p_values:
        sentence = "No cut is recommended, since there is too little background to test one on."
        return Answer([sentence], "roc" if all(summary["effective_jets"].values()) else "mass")

    def strength(name: str) -> float:
        return float(points[name].get("signal_efficiency") or 0)

    closing = [name for name, p in p_values.items() if p > _CLOSES]
    name = max(closing or p_values, key=lambda x: (strength(x) if closing else 0, p_values[x]))
    point = points[name]
    cut = f"{name} {'>' if taggers[name]['signal_side'] == 'high' else '<'} {point['printed_cut']}"
    kept = f"{text.percent(point['efficiency'], point['efficiency_error'])}% of the background"
    if point.get("signal_efficiency") is not None:
        signal = text.percent(point["signal_efficiency"], point["signal_efficiency_error"])
        kept = f"{signal}% of the signal and {kept}"
    p_value = "p < 0.001" if p_values[name] < 0.001 else f"p = {p_values[name]:.2g}"
    if not closing:
        sentence = (
            f"No cut is recommended, since none is flat in mass and pT. The nearest is {cut}, with "
            f"{p_value}. It keeps {kept}. 'jetsieve train taggers --methods flat' flattens a score."
        )
        return Answer([sentence], "closure_mass", None, name)
    sentences = [f"Recommended: {cut}. It keeps {kept}, and closes in mass and pT ({p_value})."]
    if point["is_in_sample"]:
        sentences.append("Its map was fitted on this background, so test it on other files.")
    if sculpting := [x for x in p_values if x not in closing and strength(x) > strength(name)]:
        sentences.append(f"More signal passes {listed(sculpting)}, but without closure.")
    return Answer(sentences, "closure_mass", cut, name)
