# What `jetsieve simulate w` and `qcd` write.
recognised_by: [FatJet_zcut12]
energy_unit: GeV
events: {event: event, run: run, luminosity_block: luminosityBlock, weight: genWeight}
large_jet_prefix: FatJet_
large_jets: {npv: PV_npvs, n_constituents: FatJet_nConstituents}
constituents: {pt: Constituent_pt, eta: Constituent_eta, phi: Constituent_phi}
constituent_link: {by: count, count: FatJet_nConstituents}
optional: [event, run, luminosityBlock, genWeight, PV_npvs, FatJet_nConstituents, Constituent_pt]
