"""Raw k-space files. `reader` has the table of formats."""
