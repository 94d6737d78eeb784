"""GloParT's Xbb against QCD on NanoAODv15, with the regressed mass and generator matching."""

import awkward as ak


def txbb(events):
    jets = events.FatJet
    return jets.globalParT3_Xbb / (jets.globalParT3_Xbb + jets.globalParT3_QCD)


def regressed_mass(events):
    jets = events.FatJet
    return jets.globalParT3_massCorrX2p * jets.mass * (1 - jets.rawFactor)


def is_matched(events):
    gen = events.GenPart
    bosons = gen[(abs(gen.pdgId) >= 23) & (abs(gen.pdgId) <= 25) & gen.hasFlags("isLastCopy")]
    return ak.any(events.FatJet.metric_table(bosons) < 0.6, axis=2)


def select_jets(events):
    return events.FatJet.globalParT3_QCD >= 0


columns = {"txbb": txbb, "mass": regressed_mass, "label": is_matched}
shifts = {"jmsUp": {"FatJet_mass": lambda events: 1.02 * events.FatJet.mass}}
shifts["jmsDown"] = {"FatJet_mass": lambda events: 0.98 * events.FatJet.mass}
