"""Images that are already reconstructed: our results, and what other software wrote."""
