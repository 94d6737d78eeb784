# CMS NanoAOD. It stores no track's z.
recognised_by: [Jet_pt, FatJet_pt]
length_unit: cm
energy_unit: GeV
events: {event: event, run: run, luminosity_block: luminosityBlock, weight: genWeight, pileup: Pileup_nPU}
jets: {pt: Jet_pt, eta: Jet_eta, phi: Jet_phi, true_z: GenVtx_z}
matched: {branch: Jet_genJetIdx, above: -1}
optional: [event, run, luminosityBlock, genWeight, Pileup_nPU, GenVtx_z, Jet_genJetIdx]
