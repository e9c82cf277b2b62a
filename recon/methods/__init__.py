"""From k-space to complex images. `method` has what each must offer."""
