"""One module for each warehouse, with everything that ODS knows about it."""
