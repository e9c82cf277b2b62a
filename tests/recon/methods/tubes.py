"""A gated scan of straight tubes whose flows have closed forms, made without the simulator."""

from dataclasses import dataclass

import numpy as np

from recon import Nufft
from recon.formats import scan_from_arrays
from recon.velocity.encoding import REFERENCED

SIZE, VENC, CYCLE_S, STEPS = 48, 80.0, 0.9, 20


def pulse(phase):
    return np.cos(2 * np.pi * (phase - 0.25)) + 0.4 * np.cos(4 * np.pi * (phase - 0.2))


@dataclass(frozen=True)
class Tube:
    """Along z through (x, y) in voxels. `velocity(phase)` is (x, y, z) on its axis, in venc."""

    x: float
    y: float
    radius: float
    velocity: object

    def profile(self, points):
        """(y, x) parabolic, on a grid whose axes have these coordinates."""
        distance2 = (points - self.x) ** 2 + (points[:, None] - self.y) ** 2
        return np.maximum(1 - distance2 / self.radius**2, 0)

    def true_frames(self, frames):
        """(frame, 3) on the axis."""
        phases = (np.arange(STEPS) + 0.5) / STEPS
        return np.reshape([self.velocity(phase) for phase in phases], (frames, -1, 3)).mean(axis=1)

    def measured_frames(self, velocity):
        """(frame, 3) on the axis, by a fit of the profile to (frame, 3, z, y, x) in cm/s."""
        profile = self.profile(np.arange(SIZE) - SIZE // 2)
        section = np.asarray(velocity)[:, :, SIZE // 2 - 8 : SIZE // 2 + 8].mean(axis=2) / VENC
        return (section * profile).sum(axis=(2, 3)) / (profile**2).sum()


PULSING = {
    "no mean": Tube(-11, -9, 3.5, lambda p: (0, 0, 0.4 * pulse(p))),
    "reversal": Tube(0, -12, 3.5, lambda p: (0, 0, 0.15 + 0.4 * pulse(p))),
    "turning jet": Tube(11, -8, 3.5, lambda p: (0.3 * np.sin(2 * np.pi * p), 0, 0.5)),
    "artery": Tube(-12, 5, 3, lambda p: (0, 0, 0.55 + 0.25 * pulse(p))),
    "touching vein": Tube(-5.5, 5, 3.5, lambda p: (0, 0, -0.3 - 0.06 * pulse(p - 0.3))),
    "delayed": Tube(5, 12, 3, lambda p: (0, 0, 0.55 + 0.25 * pulse(p - 0.1))),
    "aliased in systole": Tube(12, 3, 3, lambda p: (0, 0, 0.8 + 0.35 * pulse(p))),
}
STEADY = {
    name: Tube(tube.x, tube.y, tube.radius, lambda p, v=speed: (0, 0, v))
    for (name, tube), speed in zip(PULSING.items(), (0.3, 0.5, 0.7, 0.6, -0.3), strict=False)
}


def scan_of(tubes, moments=REFERENCED, spokes=3000, snr=30, seed=0):
    """Blood is 1.5 times as bright as the ball of tissue round it, and each encode has a ramp."""
    rng = np.random.default_rng(seed)
    height = (np.arange(spokes) + 0.5) / spokes
    angle, across = np.arange(spokes) * np.pi * (3 - np.sqrt(5)), np.sqrt(1 - height**2)
    directions = rng.permutation(np.c_[across * np.cos(angle), across * np.sin(angle), height])
    steps = (np.arange(3 * SIZE // 2) - 3 * SIZE // 4) / 1.5
    k = (directions[:, None] * steps[:, None]).astype(np.float32)
    time_s = np.arange(spokes) * 0.0308
    step_of = (time_s / CYCLE_S % 1 * STEPS).astype(int)

    axis = np.arange(SIZE) - SIZE // 2
    z, y, x = np.meshgrid(axis, axis, axis, indexing="ij", sparse=True)
    ball = np.clip(21.5 - np.sqrt(x**2 + y**2 + z**2), 0, 1)
    maps = np.stack([np.exp(side * (x + 1j * y) / 40) + 0 * z for side in (1, -1)])
    fine = (np.arange(3 * SIZE) - 1) / 3 - SIZE // 2
    profiles = np.stack([tube.profile(fine) for tube in tubes.values()])
    samples = np.zeros((len(moments), len(maps), *k.shape[:2]), np.complex64)
    like = Nufft(k[:0], ball.shape)
    for step in range(STEPS):
        on_axis = np.array([tube.velocity((step + 0.5) / STEPS) for tube in tubes.values()])
        nufft = like.with_trajectory(k[step_of == step])
        for encode, moment in enumerate(moments):
            signal = np.exp(1j * np.pi * np.tensordot(on_axis @ moment, profiles, 1))
            signal *= 1 + 0.5 * profiles.any(axis=0)
            section = signal.reshape(SIZE, 3, SIZE, 3).mean(axis=(1, 3))
            image = (
                ball * section * np.exp(0.004j * (moment[0] * x + moment[1] * y + moment[2] * z))
            )
            samples[encode][:, step_of == step] = nufft.forward(image, maps)
    gain = np.sqrt(((2 * np.pi * steps**2 / 1.5) ** 2).sum() / spokes) / SIZE**3
    samples += rng.standard_normal((*samples.shape, 2)) @ [1, 1j] * (1.5 * np.sqrt(2) / snr / gain)
    parameters = {
        "venc_cm_s": VENC,
        "fov_mm": 2 * SIZE,
        "matrix": SIZE,
        "encoding": moments.tolist(),
    }
    return scan_from_arrays(samples, k, ecg_s=time_s % CYCLE_S, time_s=time_s, **parameters)
