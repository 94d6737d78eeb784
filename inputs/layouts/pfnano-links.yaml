# PFNano with each jet's own constituents as its tracks.
base: pfnano
link: {by: table, jet: JetPFCands_jetIdx, track: JetPFCands_pFCandsIdx}
caveat: >-
  Tracks are the jets' constituents, from which charged pile-up was removed. That pulls pile-up
  jets towards the primary vertex and biases the rejection.
