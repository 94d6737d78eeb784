# A flat table with a row for each jet, whose columns have their own names, in any letter case.
recognised_by: [mass]
energy_unit: GeV
constituents: {pt: constituents.pt, eta: constituents.eta, phi: constituents.phi}
optional: [constituents.pt, constituents.eta, constituents.phi]
