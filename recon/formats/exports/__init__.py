"""Results as files for other programs. `kinds` has the table of formats."""
