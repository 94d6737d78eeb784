# CMS NanoAOD. It stores no track's z.
recognised_by: [Jet_pt, FatJet_pt]
length_unit: cm
energy_unit: GeV
events: {event: event, run: run, luminosity_block: luminosityBlock, weight: genWeight, pileup: Pileup_nPU}
jets: {pt: Jet_pt, eta: Jet_eta, phi: Jet_phi, true_z: GenVtx_z}
matched: {branch: Jet_genJetIdx, above: -1}
reference_jets: {pt: GenJet_pt, eta: GenJet_eta}
large_jet_prefix: FatJet_
large_jet_missing: [-1, -999]
large_jets:
  mass: {branch: FatJet_msoftdrop, missing: [-1, -999]}
  tau21: {branch: FatJet_tau2, over: FatJet_tau1, missing: [-1, -999]}
  n_constituents: FatJet_nConstituents
  npv: PV_npvs
optional: [FatJet_nConstituents, PV_npvs, FatJet_msoftdrop, FatJet_tau1, FatJet_tau2, event, run, luminosityBlock, genWeight, Pileup_nPU, GenVtx_z, Jet_genJetIdx, GenJet_pt, GenJet_eta]
