"""Work on every subject of a cohort: resumed, and shared out over workers."""
