import numpy as np

from recon.coils.espirit import espirit
from recon.coils.maps import lowres_maps


def test_it_finds_the_true_maps_and_sigpys_from_a_flat_start():
    from sigpy import fft
    from sigpy.mri.app import EspiritCalib

    rng, shape = np.random.default_rng(0), (12, 13, 14)
    r = np.stack(np.meshgrid(*((np.arange(n) - n // 2) / n for n in shape), indexing="ij"), axis=-1)
    waves = np.exp(2j * np.pi * r @ [[1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 1, 0]])
    true = lowres_maps(np.moveaxis(waves @ rng.normal(size=(4, 3)) + [2, 2j, -2], -1, 0))
    images = (true * (1 + rng.random(shape))).astype(np.complex64)
    found = espirit(images, 9, np.ones_like(images))
    theirs = EspiritCalib(fft(images, axes=(1, 2, 3)), 9, kernel_width=4, crop=0, show_pbar=False)
    assert np.abs((found * theirs.run().conj()).sum(axis=0)).min() > 0.999
    assert np.abs((found * true.conj()).sum(axis=0)).mean() > 0.99
