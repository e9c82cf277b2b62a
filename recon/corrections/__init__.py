"""What is mended in k-space before any image is made. `steps` has the order."""
