"""Names the vessels of the head in a graph of positions, radii and flows."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
