# ATLAS PHYSLITE.
recognised_by: [AnalysisJetsAuxDyn.pt, AnalysisLargeRJetsAuxDyn.pt]
length_unit: mm
energy_unit: MeV
events:
  event: EventInfoAuxDyn.eventNumber
  run: EventInfoAuxDyn.runNumber
  luminosity_block: EventInfoAuxDyn.lumiBlock
  weight: EventInfoAuxDyn.mcEventWeights[0]
  pileup: EventInfoAuxDyn.actualInteractionsPerCrossing
jets:
  pt: AnalysisJetsAuxDyn.pt
  eta: AnalysisJetsAuxDyn.eta
  phi: AnalysisJetsAuxDyn.phi
  true_z: TruthPrimaryVerticesAuxDyn.z[0]
matched: AnalysisJetsAuxDyn.isJvtHS
tracks:
  z: [InDetTrackParticlesAuxDyn.z0, InDetTrackParticlesAuxDyn.vz]
  z_variance: InDetTrackParticlesAuxDyn.definingParametersCovMatrixDiag[1]
  theta: InDetTrackParticlesAuxDyn.theta
  phi: InDetTrackParticlesAuxDyn.phi
  q_over_p: InDetTrackParticlesAuxDyn.qOverP
  d0: InDetTrackParticlesAuxDyn.d0
  chi2: InDetTrackParticlesAuxDyn.chiSquared
  ndof: InDetTrackParticlesAuxDyn.numberDoF
  silicon_hits:
    [InDetTrackParticlesAuxDyn.numberOfPixelHits, InDetTrackParticlesAuxDyn.numberOfPixelDeadSensors,
     InDetTrackParticlesAuxDyn.numberOfSCTHits, InDetTrackParticlesAuxDyn.numberOfSCTDeadSensors]
  silicon_holes: [InDetTrackParticlesAuxDyn.numberOfPixelHoles, InDetTrackParticlesAuxDyn.numberOfSCTHoles]
  pixel_holes: InDetTrackParticlesAuxDyn.numberOfPixelHoles
  pixel_shared: InDetTrackParticlesAuxDyn.numberOfPixelSharedHits
  strip_shared: InDetTrackParticlesAuxDyn.numberOfSCTSharedHits
# Older files have the whole covariance matrix, as its lower triangle.
instead:
  InDetTrackParticlesAuxDyn.definingParametersCovMatrixDiag[1]: InDetTrackParticlesAuxDyn.definingParametersCovMatrix[2]
# A link to a thinned track has the key 0, and points at track 0.
link:
  by: table
  track: AnalysisJetsAuxDyn.GhostTrack[m_persIndex]
  live: AnalysisJetsAuxDyn.GhostTrack[m_persKey]
large_jet_prefix: AnalysisLargeRJetsAuxDyn.
large_jet_missing: -999
large_jets:
  mass: {branch: AnalysisLargeRJetsAuxDyn.m, missing: -999}
  tau21: {branch: AnalysisLargeRJetsAuxDyn.Tau2_wta, over: AnalysisLargeRJetsAuxDyn.Tau1_wta, missing: -999}
  sqrt_d12: {branch: AnalysisLargeRJetsAuxDyn.Split12, missing: -999}
optional:
  - EventInfoAuxDyn.mcEventWeights
  - EventInfoAuxDyn.actualInteractionsPerCrossing
  - TruthPrimaryVerticesAuxDyn.z
  - AnalysisJetsAuxDyn.isJvtHS
  - InDetTrackParticlesAuxDyn.chiSquared
  - InDetTrackParticlesAuxDyn.numberDoF
  - InDetTrackParticlesAuxDyn.numberOfPixelHits
  - InDetTrackParticlesAuxDyn.numberOfPixelDeadSensors
  - InDetTrackParticlesAuxDyn.numberOfPixelHoles
  - InDetTrackParticlesAuxDyn.numberOfPixelSharedHits
  - InDetTrackParticlesAuxDyn.numberOfSCTHits
  - InDetTrackParticlesAuxDyn.numberOfSCTDeadSensors
  - InDetTrackParticlesAuxDyn.numberOfSCTHoles
  - InDetTrackParticlesAuxDyn.numberOfSCTSharedHits
  - AnalysisLargeRJetsAuxDyn.Tau2_wta
  - AnalysisLargeRJetsAuxDyn.Split12
caveat: >-
  PHYSLITE keeps few of the tracks that are far from the primary vertex, so pile-up jets have lost
  most of theirs. A pile-up rejection measured on it is biased.
