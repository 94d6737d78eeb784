"""The pile-up job's settings, and what a trigger's name makes of them."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PositiveFloat, PositiveInt

from jetsieve.errors import InputError
from jetsieve.inputs.selection import JetSelection
from jetsieve.processors.cuts import Cut, parse_cut
from jetsieve.processors.discriminants import Group, VertexPrior, parse_group
from jetsieve.processors.reader import ProcessorSettings
from jetsieve.processors.trigger import Trigger
from jetsieve.settings import Settings

Groups = tuple[Annotated[Group, BeforeValidator(parse_group)], ...]
RATE_SOURCES = ("instantaneous_luminosity", "input_rate", "live_time")


class RateSettings(Settings):
    """How the events that pass become a rate."""

    instantaneous_luminosity: float | None = Field(None, ge=1e27, le=1e37)
    """In cm⁻² s⁻¹, such as 2e34. Rates then come from the background's cross-sections."""
    input_rate: PositiveFloat | None = None
    """In Hz, of the selected background events. For minimum bias, the bunch crossings' rate."""
    live_time: PositiveFloat | None = None
    """In s, for enhanced-bias data: a rate is the sum of weights over this."""
    target_rate: tuple[PositiveFloat, ...] = ()
    """In Hz: find each method's best cut for this rate."""
    denominator: Literal["all", "jets", "true_jets"] = "all"
    """Of a trigger's efficiency: all selected signal events, or those with enough (true) jets."""

    def check_normalisation(self, dataset: str, xsec: float | None) -> None:
        """Refuse a part of the background that cannot give the rate that is asked for."""
        if self.instantaneous_luminosity and xsec is None:
            raise InputError(
                f"A rate from a luminosity needs the cross-section of {dataset}. Give its 'xsec' "
                "in a fileset or, for data and minimum bias, use --input-rate."
            )
        if self.live_time and xsec is not None:
            raise InputError(f"{dataset} has a cross-section, and so no live time. Keep one.")


class PileupSettings(ProcessorSettings, RateSettings, VertexPrior, JetSelection):
    model: str | None = None
    """default, paper, a model or ONNX file, or 'stored' for the layout's own z and sigma."""
    mlpl: Groups = ((2, None), (3, None), (4, 5), (4, 6), (4, None))
    """N,M: compute MLPL for N jets among the M hardest, or among 'all'."""
    llr: Groups = ((4, None),)
    """N,M: the same for the likelihood ratio."""
    association: Groups | None = None
    """N,M: the same for the association. By default for the signal's jets, if tracks allow."""
    association_model: str | None = None
    """A file from 'jetsieve train association', in place of the shipped one."""
    signal_jets: PositiveInt | None = None
    """Signal has this many jets from one vertex. By default, the largest N of MLPL."""
    thresholds: tuple[PositiveFloat, ...] = ()
    """Jet thresholds in GeV, at each of which every method is tried."""
    cut: tuple[str, ...] = ()
    """A cut to test, such as 'llr_4_all>=3.3' or 'association_4_all@25>=1 & 2c60'."""
    trigger: str | None = None
    """An ATLAS preselection such as Z120XX4c20. It sets the jet selection, and needs --model."""

    @property
    def cuts(self) -> list[Cut]:
        return list(map(parse_cut, self.cut))

    @property
    def scanned(self) -> tuple[float, ...]:
        """The jet selection's own threshold, and then the higher ones."""
        return tuple(sorted({self.min_pt, *self.thresholds}))

    @property
    def wants_rates(self) -> bool:
        return any(getattr(self, name) for name in RATE_SOURCES)

    def resolved(self, trigger: Trigger | None) -> "PileupSettings":
        """Return the settings with the trigger's jets, and with `signal_jets` worked out."""
        update: dict[str, Any] = {}
        groups = self.mlpl or self.llr or self.association
        if not groups:
            raise InputError(
                "There is no discriminant to compute. Give --mlpl, --llr or --association."
            )
        # A trigger leaves the signal as it is, so that a printed cut does again what it did.
        update["signal_jets"] = self.signal_jets or max(n for n, _ in groups)
        if trigger:
            for name, value in trigger.jets.model_dump().items():
                if name in self.model_fields_set and getattr(self, name) != value:
                    raise InputError(f"{trigger.name} sets {name} to {value}, so leave that out.")
                update[name] = value
            if "mlpl" not in self.model_fields_set:
                update["mlpl"] = ((trigger.n, trigger.m),)
                update["signal_jets"] = self.signal_jets or max(trigger.n, update["signal_jets"])
        settings = self.model_copy(update=update)
        settings._check()
        return settings

    def _check(self) -> None:
        terms = [term for cut in self.cuts for term in cut.terms]
        has_llr = self.llr or any(term.discriminant.kind == "llr" for term in terms)
        if not has_llr and (unused := self.model_fields_set & VertexPrior.model_fields.keys()):
            raise InputError(f"Only the likelihood ratio uses {min(unused)}. Give --llr too.")
        if self.association == () and self.association_model:
            raise InputError("Nothing would use the association_model. Give an association too.")
        sources = [name for name in RATE_SOURCES if getattr(self, name)]
        if len(sources) > 1:
            raise InputError(f"{' and '.join(sources)} would each give a rate. Choose one.")
        if self.target_rate and not sources:
            raise InputError(
                "A target rate needs rates. Give --instantaneous-luminosity, --input-rate or "
                "--live-time."
            )
        lists = {"cut": self.cut, "threshold": self.thresholds, "target rate": self.target_rate}
        for name, given in lists.items():
            if len(set(given)) < len(given):
                raise InputError(f"A {name} is given twice in {list(given)}. Keep one.")
        thresholds = [*self.thresholds, *(x.threshold for x in terms if x.threshold is not None)]
        thresholds += [x.least for x in terms if x.discriminant.kind == "pt"]
        lowest = min(thresholds, default=self.min_pt)
        if lowest < self.min_pt:
            raise InputError(
                f"A threshold of {lowest:g} GeV is below that of the jets, {self.min_pt:g} GeV. "
                "Lower --min-pt."
            )
