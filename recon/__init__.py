"""Raw 3D radial k-space to images and velocities."""

import lazy_loader

from recon.plumbing.caches import place_library_caches

place_library_caches()

# Names load on first use (see __init__.pyi), so that `--help` answers at once.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
