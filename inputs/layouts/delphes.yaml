# Delphes's own output. The tracks must be those after TrackSmearing, whose DZ is the measured z0.
# Its Track.Z and Vertex.GenDeltaZ are no truth.
recognised_by: [Jet.BTag, FatJet.BTag, FatJet.PT, Event.ProcTime]
length_unit: mm
energy_unit: GeV
events: {event: "Event.Number[0]", weight: "Event.Weight[0]"}
jets: {pt: Jet.PT, eta: Jet.Eta, phi: Jet.Phi, true_z: "Vertex.Z[0]"}
reference_jets: {pt: GenJet.PT, eta: GenJet.Eta, phi: GenJet.Phi}
matched_within: 0.3
tracks: {z: Track.DZ, z_error: Track.ErrorDZ, pt: Track.PT, eta: Track.Eta, phi: Track.Phi}
link: cone
large_jet_prefix: FatJet.
large_jets:
  pt: FatJet.PT
  eta: FatJet.Eta
  mass: FatJet.Mass
  tau21: {branch: "FatJet.Tau[5][1]", over: "FatJet.Tau[5][0]"}
optional:
  [Event.Number, Event.Weight, FatJet.Eta, Vertex.Z,
   GenJet.PT, GenJet.Eta, GenJet.Phi, "FatJet.Tau[5][0]",
   Track.DZ, Track.ErrorDZ, Track.PT, Track.Eta, Track.Phi]
