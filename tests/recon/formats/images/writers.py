"""Images as other software writes them, from the descriptions in its source."""

import json

import h5py
import nibabel
import numpy as np

from tests.recon.formats.images.tubes import grid, tubes

LPS = np.diag([-1.0, -1, 1])


def along_axes(geometry, **truth):
    """Return the magnitude, and the measured (frame, 3, z, y, x) cm/s along the grid's axes."""
    made = tubes(geometry, **truth)
    return made.magnitude, np.einsum("ci,tczyx->tizyx", geometry.axes, made.measured)


def uw_header(geometry, frames=3, **keys):
    steps = (LPS @ geometry.affine[:3]).T
    header = {f"matrix{axis}": size for axis, size in zip("zyx", geometry.shape, strict=True)}
    header |= {
        row + axis: steps[i, j] for i, row in enumerate("ijks") for j, axis in enumerate("xyz")
    }
    header |= {f"fov{axis}": size for axis, size in zip("zyx", geometry.fov_mm, strict=True)}
    return header | {"frames": frames, "timeres": 900 / frames, "VENC": 800, "2d_flag": 0} | keys


def uw_volumes(magnitude, velocity, has_frames=True):
    volumes = {"MAG": 9000 * magnitude.mean(axis=0)}
    volumes |= {f"comp_vd_{n + 1}": 10 * velocity[:, n].mean(axis=0) for n in range(3)}
    for frame in range(len(velocity) * has_frames):
        volumes[f"ph_{frame:03}_mag"] = 9000 * magnitude[frame]
        volumes |= {f"ph_{frame:03}_vd_{n + 1}": 10 * velocity[frame, n] for n in range(3)}
    return {name: np.rint(volume).astype("<i2") for name, volume in volumes.items()}


def write_header(folder, header):
    lines = "".join(f"{key} {value}\n" for key, value in header.items())
    (folder / "pcvipr_header.txt").write_text(lines)


def write_dat(folder, volumes, header):
    folder.mkdir(exist_ok=True)
    for name, volume in volumes.items():
        volume.tofile(folder / f"{name}.dat")
    write_header(folder, header)
    return folder


def write_flow(folder, volumes, header, group="Data/"):
    folder.mkdir(exist_ok=True)
    with h5py.File(folder / "Flow.h5", "w") as file:
        file.update({group + name: volume for name, volume in volumes.items()})
        file.create_group("Header").attrs.update(header)
    return folder / "Flow.h5"


def write_series(path, volumes, geometry, scale=(1, 0), **tags):
    """Write (frame, z, y, x) stored values, and their JSON if there are tags."""
    path.parent.mkdir(exist_ok=True)
    image = nibabel.Nifti1Image(volumes.T, geometry.affine)
    image.header.set_slope_inter(*scale)
    image.to_filename(path)
    if tags:
        path.with_name(path.name.split(".")[0] + ".json").write_text(json.dumps(tags))
    return path


def write_siemens(folder, geometry=None, suffix=".nii.gz", first=5, venc=80, **truth):
    """The grid is near RAS+, and the phases are positive towards L, P and S."""
    geometry = geometry or grid()
    magnitude, velocity = along_axes(geometry, venc=venc, **truth)
    common = {"Manufacturer": "Siemens", "ProtocolName": "flow", "AcquisitionTime": f"10:{first}"}
    tags = common | {"ImageType": ["ORIGINAL", "PRIMARY", "M"], "SeriesNumber": first}
    path = write_series(
        folder / f"f_{first}{suffix}", (900 * magnitude).astype("i2"), geometry, **tags
    )
    for axis, (name, sign) in enumerate({"rl": -1, "ap": -1, "in": 1}.items()):
        stored = np.rint((sign * velocity[:, axis] / venc + 1) * 2048).clip(0, 4095).astype("i2")
        tags = common | {"ImageType": ["DERIVED", "PRIMARY", "P"], "SeriesNumber": first + axis + 1}
        tags["SequenceName"] = f"*fl3d1_v{venc:03}{name}"
        name = f"f_{first + axis + 1}_ph{suffix}"
        write_series(folder / name, stored, geometry, (2, -4096), **tags)
    return path
