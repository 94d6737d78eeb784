# ATLAS's training-dataset-dumper. Its `super_tracks`, if it has them, are read as `tracks`.
recognised_by: [tracks.z0RelativeToBeamspot]
length_unit: mm
energy_unit: MeV
events:
  event: jets.eventNumber[0]
  weight: jets.mcEventWeight[0]
  pileup: jets.averageInteractionsPerCrossing[0]
jets: {pt: jets.pt, eta: jets.eta, true_z: jets.TruthJetPVz}
tracks:
  z: tracks.z0RelativeToBeamspot
  z_error: tracks.z0RelativeToBeamspotUncertainty
  pt: tracks.pt
  deta: tracks.deta
  dphi: tracks.dphi
  d0: tracks.d0
  chi2: tracks.chiSquared
  ndof: tracks.numberDoF
  q_over_p: tracks.qOverP
  silicon_hits:
    [tracks.numberOfPixelHits, tracks.numberOfPixelDeadSensors,
     tracks.numberOfSCTHits, tracks.numberOfSCTDeadSensors]
  silicon_holes: [tracks.numberOfPixelHoles, tracks.numberOfSCTHoles]
  pixel_holes: tracks.numberOfPixelHoles
  pixel_shared: tracks.numberOfPixelSharedHits
  strip_shared: tracks.numberOfSCTSharedHits
# TruthJetPVz is in the detector's coordinates, and the tracks' z is from the beam spot.
instead: {jets.TruthJetPVz: jets.TruthJetPVzRelToBeamspot}
keep_tracks: tracks.valid
link: nested
optional:
  - jets.eventNumber
  - jets.mcEventWeight
  - jets.averageInteractionsPerCrossing
  - jets.TruthJetPVz
  - tracks.z0RelativeToBeamspotUncertainty
  - tracks.d0
  - tracks.chiSquared
  - tracks.numberDoF
  - tracks.qOverP
  - tracks.numberOfPixelHits
  - tracks.numberOfPixelDeadSensors
  - tracks.numberOfPixelHoles
  - tracks.numberOfPixelSharedHits
  - tracks.numberOfSCTHits
  - tracks.numberOfSCTDeadSensors
  - tracks.numberOfSCTHoles
  - tracks.numberOfSCTSharedHits
