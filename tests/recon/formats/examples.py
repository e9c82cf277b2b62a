"""A small scan with a known answer, and writers that store it as other programs do."""

import ctypes
from dataclasses import dataclass

import h5py
import ismrmrd
import numpy as np
import scipy.io
import yaml
from ismrmrd import xsd
from ismrmrd.hdf5 import acquisition_dtype

from tests.recon.formats import twix_files

PAIR = np.dtype([("real", "<f4"), ("imag", "<f4")])
MATRIX = 16
POINT = np.array([3, -2, 5])
"""The one bright voxel, as (x, y, z) from the centre."""


@dataclass
class Example:
    k: np.ndarray  # (spoke, sample, 3) as (kx, ky, kz)
    samples: np.ndarray  # (encode, coil, spoke, sample)
    density: np.ndarray
    noise: np.ndarray
    time_s: np.ndarray  # (encode, spoke)
    ecg_s: np.ndarray


def directions(count, seed=0):
    vectors = np.random.default_rng(seed).standard_normal((count, 3))
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def radial(spokes=60, radii=None):
    radii = np.arange(-MATRIX // 2, MATRIX // 2) + 0.5 if radii is None else radii
    return (directions(spokes)[:, None] * radii[:, None]).astype(np.float32)


def complex_noise(shape, seed=1):
    return np.random.default_rng(seed).standard_normal((*shape, 2), np.float32).view("c8")[..., 0]


def example(encodes=4, coils=3, k=None):
    k = radial() if k is None else k
    gains = 3 + complex_noise((encodes, coils))
    samples = gains[..., None, None] * np.exp(-2j * np.pi * k @ POINT / MATRIX)
    time_s = 0.05 * np.arange(encodes * len(k)).reshape(-1, encodes).T
    density = (k**2).sum(axis=-1) + 0.1
    noise = complex_noise((coils, 100))
    return Example(k, samples.astype("c8"), density, noise, time_s, (time_s + 0.01) % 0.9)


def all_samples(scan):
    return np.stack([scan.read(encode, slice(None)) for encode in range(len(scan.spokes))])


def write_sidecar(path, **keys):
    path.with_suffix(".yaml").write_text(yaml.safe_dump(keys))
    return path


def write_uw_cpp(path, scan, attributes=(), **storage):
    with h5py.File(path, "w") as file:
        group = file.create_group("Kdata")
        encodes, coils = scan.samples.shape[:2]
        group.attrs.update(Num_Encodings=[encodes], Num_Coils=[coils], Num_Frames=[1])
        group.attrs.update({f"trajectory_type{axis}": [1] for axis in "XYZ"} | dict(attributes))
        group.create_dataset("Noise", data=scan.noise.view(PAIR), **storage)
        for encode in range(encodes):
            arrays = dict(zip("XYZW", [*np.moveaxis(scan.k, -1, 0), scan.density], strict=True))
            for name, array in arrays.items():
                group.create_dataset(f"K{name}_E{encode}", data=array[None], **storage)
            for coil, samples in enumerate(scan.samples[encode].view(PAIR)):
                group.create_dataset(f"KData_E{encode}_C{coil}", data=samples[None], **storage)
            file[f"Gating/ECG_E{encode}"] = scan.ecg_s[encode][None]
            file[f"Gating/TIME_E{encode}"] = scan.time_s[encode][None]
    return path


def write_uw_python(path, scan):
    with h5py.File(path, "w") as file:
        encodes, coils, _, length = scan.samples.shape
        file.create_group("Kdata").attrs.update(Num_Encodings=encodes, Num_Coils=coils)
        for encode in range(encodes):
            for name, array in zip(
                "XYZW", [*np.moveaxis(scan.k, -1, 0), scan.density], strict=True
            ):
                file[f"Kdata/K{name}_E{encode}"] = array.ravel()
            for coil in range(coils):
                file[f"Kdata/KData_E{encode}_C{coil}"] = scan.samples[encode, coil].ravel()
            file[f"Gating/ECG_E{encode}"] = np.repeat(scan.ecg_s[encode], length)
            file[f"Gating/TIME_E{encode}"] = np.repeat(scan.time_s[encode], length)
    return path


def sigpy_arrays(scan):
    return {"ksp": scan.samples, "coord": scan.k[..., ::-1], "dcf": scan.density}


def write_npz(path, scan, save=np.savez):
    save(path, **sigpy_arrays(scan))
    return path


def write_npy_folder(path, scan):
    path.mkdir()
    for name, array in sigpy_arrays(scan).items():
        np.save(path / f"{name}.npy", array)
    return path


def write_cfl(path, array):
    path.with_suffix(".hdr").write_text(f"# Dimensions\n{' '.join(map(str, array.shape))}\n")
    with path.open("wb") as file:
        for part in array.T:
            np.ascontiguousarray(part, "c8").tofile(file)
    return path


def write_bart(path, scan):
    write_cfl(path.with_stem(f"{path.stem}_traj"), scan.k.T)
    write_cfl(path.with_stem(f"{path.stem}_dcf"), scan.density.T[None])
    return write_cfl(path, scan.samples.T[None, :, :, :, None, :])


def mrd_xml(
    encoded=(MATRIX, 200),
    recon=(MATRIX, 200),
    venc=(),
    position="HFS",
    last_set=None,
    vendor=None,
    tr_ms=None,
):
    """`encoded` and `recon` are (matrix, FOV), each one value or three along (x, y, z)."""

    def space(matrix, fov):
        matrix, fov = (dict(zip("xyz", np.full(3, v).tolist(), strict=True)) for v in (matrix, fov))
        return xsd.encodingSpaceType(
            matrixSize=xsd.matrixSizeType(**matrix), fieldOfView_mm=xsd.fieldOfViewMm(**fov)
        )

    limit = xsd.limitType(minimum=0, maximum=last_set, center=0) if last_set else None
    encoding = xsd.encodingType(
        encodedSpace=space(*encoded),
        reconSpace=space(*recon),
        encodingLimits=xsd.encodingLimitsType(set=limit),
        trajectory=xsd.trajectoryType.RADIAL,
    )
    vencs = [
        xsd.userParameterLongType(name=f"VENC_{n}", value=v)
        for n, v in enumerate(np.ravel(venc).tolist())
    ]
    header = xsd.ismrmrdHeader(
        experimentalConditions=xsd.experimentalConditionsType(H1resonanceFrequency_Hz=127_000_000),
        acquisitionSystemInformation=xsd.acquisitionSystemInformationType(
            systemFieldStrength_T=3, systemVendor=vendor
        ),
        sequenceParameters=xsd.sequenceParametersType(TR=[tr_ms]) if tr_ms else None,
        measurementInformation=xsd.measurementInformationType(
            patientPosition=xsd.patientPositionType(position)
        ),
        subjectInformation=xsd.subjectInformationType(patientName="Private^Name"),
        encoding=[encoding],
        userParameters=xsd.userParametersType(userParameterLong=vencs),
    )
    return xsd.ToXML(header)


def record(samples, k=None, flag=None, **fields):
    acquisition = ismrmrd.Acquisition.from_array(samples, k, **{"sample_time_us": 4, **fields})
    if flag:
        acquisition.set_flag(flag)
    return acquisition


def imaging_records(scan, **fields):
    """One record per spoke and encode, interleaved, with times in ticks of 2.5 ms."""
    records = []
    for spoke, encode in np.ndindex(scan.time_s.T.shape):
        one = record(scan.samples[encode, :, spoke], scan.k[spoke], **fields)
        one.idx.set = encode
        one.acquisition_time_stamp = round(scan.time_s[encode, spoke] * 400)
        one.physiology_time_stamp = (ctypes.c_uint32 * 3)(round(scan.ecg_s[encode, spoke] * 400))
        records.append(one)
    return records


def write_records(path, records, xml=None):
    with ismrmrd.File(path, "w") as file:
        file["dataset"].acquisitions = records
    with ismrmrd.Dataset(path) as dataset:
        dataset.write_xml_header(xml or mrd_xml())
    return path


def write_mrd(path, scan):
    return write_records(path, [record(scan.noise, flag=19), *imaging_records(scan)])


def write_many_records(path, scan, xml=None, counter="set", **storage):
    """Like `write_mrd`, but quick for many spokes."""
    encodes, coils, spokes, length = scan.samples.shape
    rows = np.zeros(encodes * spokes, acquisition_dtype)
    head = rows["head"]
    head["number_of_samples"], head["active_channels"] = length, coils
    head["trajectory_dimensions"] = 3
    head["idx"][counter] = np.arange(len(rows)) % encodes
    head["idx"]["kspace_encode_step_1"] = 60_000 + np.arange(len(rows))  # wraps
    with h5py.File(path, "w") as file:
        dataset = file.create_dataset("dataset/data", rows.shape, rows.dtype, **storage)
        for start in range(0, len(rows), 1000):
            block = rows[start : start + 1000].copy()
            for row in range(len(block)):
                spoke, encode = divmod(start + row, encodes)
                block["traj"][row] = scan.k[spoke].ravel()
                block["data"][row] = scan.samples[encode, :, spoke].ravel().view("f4")
            dataset[start : start + 1000] = block
        file["dataset/xml"] = [xml or mrd_xml()]
    return path


def write_mat(path, scan, **options):
    arrays = {name: array.T for name, array in sigpy_arrays(scan).items()}
    scipy.io.savemat(path, arrays, **options)
    return path


def write_mat_7_3(path, scan, **storage):
    """HDF5 behind a block of text. MATLAB's (sample, spoke, coil) is stored as its reverse."""
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, array in sigpy_arrays(scan).items():
            file.create_dataset(name, data=array.view(PAIR) if name == "ksp" else array, **storage)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    return path


def write_twix(path, scan, **options):
    """Write the trajectory beside it too."""
    np.save(path.with_name("k.npy"), scan.k[..., ::-1])
    return twix_files.write_scan(path, scan, **options)


WRITERS = {
    "uw-cpp.h5": write_uw_cpp,
    "uw-gzip.h5": lambda path, scan: write_uw_cpp(path, scan, compression="gzip"),
    "uw-python.h5": write_uw_python,
    "stored.npz": write_npz,
    "compressed.npz": lambda path, scan: write_npz(path, scan, np.savez_compressed),
    "folder": write_npy_folder,
    "bart.cfl": write_bart,
    "mrd.h5": write_mrd,
    "plain.mat": write_mat,
    "packed.mat": lambda path, scan: write_mat(path, scan, do_compression=True),
    "hdf5.mat": lambda path, scan: write_mat_7_3(path, scan, compression="gzip"),
    "meas.dat": write_twix,
    "vb.dat": lambda path, scan: write_twix(path, scan, is_vb=True),
}


def write_as(name, folder, scan, **sidecar):
    sidecar |= {"trajectory": "k.npy"} if name.endswith(".dat") else {}
    return write_sidecar(WRITERS[name](folder / name, scan), **{"venc_cm_s": 80, **sidecar})
