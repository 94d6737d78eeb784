# A flat table with a row for each jet, whose columns have their own names, in any letter case.
recognised_by: [mass]
energy_unit: GeV
