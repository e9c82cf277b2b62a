"""The NUFFT behind SigPy's `Linop` interface."""

from sigpy.linop import Linop

from recon.nufft.operator import Nufft
from recon.plumbing.arrays import Array


class NufftLinop(Linop):
    """From a (z, y, x) image to (coil, *sample_shape) samples, or back if `is_adjoint`."""

    def __init__(self, nufft: Nufft, maps: Array, is_adjoint: bool = False) -> None:
        self._nufft, self._maps, self._is_adjoint = nufft, maps, is_adjoint
        samples, image = [len(maps), *nufft.sample_shape], list(nufft.shape)
        super().__init__(*((image, samples) if is_adjoint else (samples, image)))

    def _apply(self, values: Array) -> Array:
        transform = self._nufft.adjoint if self._is_adjoint else self._nufft.forward
        return transform(values, self._maps)

    def _adjoint_linop(self) -> "NufftLinop":
        return NufftLinop(self._nufft, self._maps, not self._is_adjoint)
