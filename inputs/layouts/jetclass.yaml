# JetClass and JetClass-II. Name the classes of jet_label with --signal-labels.
recognised_by: [jet_sdmass]
energy_unit: GeV
large_jet_prefix: jet_
large_jets:
  mass: jet_sdmass
  tau21: {branch: jet_tau2, over: jet_tau1}
  n_constituents: jet_nparticles
constituents: {px: part_px, py: part_py, pz: part_pz}
optional: [jet_tau1, jet_tau2, jet_nparticles, part_px, part_py, part_pz]
