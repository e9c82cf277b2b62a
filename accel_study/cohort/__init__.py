"""Who is in a study: subjects, their splits, and the manifest that lists them."""
