"""What a report and the terminal open with: what was run, and which cut to take."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from jetsieve.analysis import tables as text
from jetsieve.analysis.names import listed, shortened
from jetsieve.analysis.rates import BIASED
from jetsieve.processors.cuts import Discriminant, spell_cut
from jetsieve.processors.templates import working_point

Summary = Mapping[str, Any]
_EFFICIENCIES = ("0.95", "0.9", "0.8", "0.7", "0.6", "0.5")
"""A pile-up cut is recommended for the first of these that any method reaches."""
_BASELINES = ("median_mlpl", "rpt", "pt", "truth")
_FEWEST_EVENTS = 20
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
        fractions = dict(text.by_process(summary, own["pass_fraction"]))
        for name, passing in list(zip(shortened(list(fractions)), fractions.values(), strict=True))[
            :3
        ]:
            parts.append(f"keeps {text.percent(**passing)}% of {name}")
    if "rate_hz" in own:
        parts.append(f"has {_background(own)}")
    return f"Your cut {cut} {' and '.join(parts)}."


def _by_rate(summary: Summary) -> Answer | None:
    """Between a signal and a background dataset: the best method at the aim."""
    methods = {k: x for k, x in summary.get("methods", {}).items() if _has_usual_n(summary, k)}
    ours = [name for name in methods if Discriminant.named(name).kind not in _BASELINES]
    for key, aim in _aims(methods):
        rows = {k: x[key][aim] for k, x in methods.items() if _is_supported(x[key][aim])}
        if not rows.keys() & ours:
            continue
        costs = {k: _cost(key, row) for k, row in rows.items() if not k.startswith("truth")}
        best = min(costs, key=costs.__getitem__)
        row = rows[best]
        sentences = [
            f"Recommended: {row['cut']}. It keeps {text.percent(**row['efficiency'])}% of the "
            f"signal ({summary['denominator']}), with {_background(row)}."
        ]
        simple = [x for x in costs if x not in ours and x != best]
        if best not in ours:
            sentences.append("That is a baseline: no other method does better on these events.")
        elif simple:
            name = min(simple, key=costs.__getitem__)
            sentences.append(
                f"The best baseline, {methods[name]['label']}, keeps "
                f"{text.percent(**rows[name]['efficiency'])}% with {_background(rows[name])}."
            )
        if key == "by_efficiency" and aim != _EFFICIENCIES[0]:
            sentences[0] += f" No cut on {summary['signal_jets']} jets was found that keeps 95%."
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
    """A rate that rests on under ten events would win by chance."""
    value, error = _rate_of(row)["value"], _rate_of(row)["error"]
    return bool(row["cut"] and value and error is not None and value > 3 * error)


def _rate_of(row: Summary) -> Any:
    return row["rate_hz"] if "rate_hz" in row else row["pass_fraction"]


def _cost(key: str, row: Summary) -> float:
    """Lower is better."""
    return float(-row["efficiency"]["value"] if key == "by_rate" else _rate_of(row)["value"])


def _by_rejection(summary: Summary) -> Answer | None:
    """Between events with and without enough jets from one vertex."""
    if min(summary["effective_events"].values()) < _FEWEST_EVENTS:
        return None
    entries, settings = summary["discriminants"], summary["settings"]
    signal = f"events with {summary['signal_jets']} jets from one vertex"
    if settings["signal"] or settings["background"]:
        signal = f"signal events with {summary['signal_jets']} jets"
    for efficiency in map(float, _EFFICIENCIES):
        points = {
            name: point
            for name, entry in entries.items()
            for point in entry["working_points"]
            if _has_usual_n(summary, name) and point["efficiency"] == efficiency
            if point.get("rejection") and point["cut"] is not None
        }
        baselines = [name for name in points if Discriminant.named(name).kind in _BASELINES]
        # The interval's lower end, so that a cut which few events pass does not win by chance.
        least = {k: x["rejection_interval"][0] for k, x in points.items() if k not in baselines}
        if not least:
            continue
        best = max(least, key=least.__getitem__)
        point = points[best]
        cut = spell_cut(best, None, point["printed_cut"])
        kept = text.percent(point["signal_efficiency"], point["signal_efficiency_error"])
        sentence = (
            f"Recommended: {cut}. It keeps {kept}% of the {signal}, and rejects the others that "
            f"have as many jets by a factor of {text.rejection(point)}."
        )
        for name in baselines:
            sentence += f" The {entries[name]['label']} has {text.rejection(points[name])}."
        return Answer([sentence], "roc", cut)
    return None


def _without_truth(summary: Summary) -> Answer:
    sentence = (
        "No cut is recommended, since that takes enough of both signal and background. Give files "
        "with the jets' true z, or name a dataset with --signal."
    )
    counts = summary["datasets"].values()
    if all(x.get("events_selected", 0) == x.get("events_few_jets", 0) for x in counts):
        sentence = f"No selected event has {summary['signal_jets']} jets. See the cut flow."
    elif any(summary["effective_events"].values()):
        sizes = summary["effective_events"]
        sentence = (
            f"No cut is recommended. With {summary['signal_jets']} jets, there are "
            f"{sizes['signal']:,.0f} effective events of signal and {sizes['background']:,.0f} of "
            f"background, and each needs {_FEWEST_EVENTS} or more."
        )
    return Answer([] if summary.get("cuts") else [sentence], "pass_fraction")


def _closure_p_value(point: Summary) -> float | None:
    """Return the least p-value of the views, corrected for their number."""
    tests = [x["p_value"] for x in point["closure"].values() if x and x["p_value"] is not None]
    return min(min(tests) * len(tests), 1.0) if tests else None


def _for_taggers(summary: Summary) -> Answer:
    taggers = summary["taggers"]
    points: dict[str, Summary] = {}
    p_values: dict[str, float] = {}
    # The first working point that there is enough background to test.
    for aim in map(working_point, summary["settings"].get("background_efficiency", ())):
        points = {k: x["working_points"].get(aim, {}) for k, x in taggers.items()}
        tested = {k: _closure_p_value(x) for k, x in points.items() if "closure" in x}
        p_values = {name: p for name, p in tested.items() if p is not None}
        if p_values:
            break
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
    if point.get("signal_efficiency") is not None and strength(name) <= point["efficiency"]:
        sentence = f"No cut is recommended: {cut} keeps {kept}. Is the signal on the other side?"
        return Answer([sentence], "roc", None, name)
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
