# CMS NanoAOD with particle-flow candidates: PFNano and BTV nano.
# Its d0 refers to another vertex and its chi2 is per degree of freedom, so neither is offered.
base: nanoaod
recognised_by: [PFCands_dz]
tracks:
  z: [PFCands_dz, PV_z]
  z_error: PFCands_dzErr
  pt: PFCands_pt
  eta: PFCands_eta
  phi: PFCands_phi
  charge: PFCands_charge
keep_tracks: [PFCands_charge, {branch: PFCands_dzErr, above: 0}]
# The jets' own constituents have had charged pile-up removed, so all candidates are matched anew.
link: cone
