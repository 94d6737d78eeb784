"""Files and NanoEvents into one event record, in mm and GeV."""
