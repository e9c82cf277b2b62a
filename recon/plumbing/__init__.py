"""What any program needs: errors, safe writes, file identity, YAML, threads and arrays."""
