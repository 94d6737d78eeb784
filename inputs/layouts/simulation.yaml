# What `jetsieve simulate` writes.
recognised_by: [Track_z0]
length_unit: mm
energy_unit: GeV
events: {event: event, run: run, luminosity_block: luminosityBlock, weight: genWeight, pileup: Pileup_nPU}
jets: {pt: Jet_pt, eta: Jet_eta, phi: Jet_phi, true_z: Jet_trueZ, true_vertex: Jet_trueVertex}
reference_jets: {pt: GenJet_pt, eta: GenJet_eta}
tracks:
  z: Track_z0
  z_error: Track_z0Err
  pt: Track_pt
  eta: Track_eta
  phi: Track_phi
  d0: Track_d0
  chi2: Track_chi2
  ndof: Track_ndof
  charge: Track_charge
link: {by: count, count: Jet_nTracks}
optional: [event, run, luminosityBlock, genWeight, Pileup_nPU, Jet_trueZ, Jet_trueVertex, GenJet_pt, GenJet_eta]
