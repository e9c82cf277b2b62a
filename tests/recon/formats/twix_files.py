"""Siemens twix files, byte by byte. `test_twix` has twixtools read them, and write them again."""

import struct

import numpy as np
from twixtools import hdr_def, mdh_def

PRIVATE = ("Private^Name", "19620317", "20240229")
AXIAL = (0.5**0.5, 0, 0, 0.5**0.5)


def flags(*names):
    return sum(1 << mdh_def.mask_dict[name] for name in names)


def protocol(matrix=16, fov_mm=200, vencs=(), dwell_ns=4000, position="HFS"):
    lines = {
        "sKSpace.lBaseResolution": matrix,
        "sSliceArray.asSlice[0].dReadoutFOV": float(fov_mm),
        "sRXSPEC.alDwellTime[0]": dwell_ns,
        "sAngio.sFlowArray.lSize": len(vencs),
        **{f"sAngio.sFlowArray.asElm[{n}].nVelocity": venc for n, venc in enumerate(vencs)},
    }
    ascconv = "".join(f"{key}\t = \t{value}\n" for key, value in lines.items())
    texts = dict(zip(("tPatientName", "PatientBirthDay", "tStudyDate"), PRIVATE, strict=True))
    texts |= {"tPatientPosition": position, "SoftwareVersions": "syngo MR E11"}
    dicom = "".join(f'<ParamString."{key}">  {{ "{text}"  }}\n' for key, text in texts.items())
    sections = {
        "Dicom": dicom + '<ParamDouble."flMagneticFieldStrength">  { <Precision> 6  2.89  }\n',
        "MeasYaps": f"### ASCCONV BEGIN ###\n{ascconv}### ASCCONV END ###",
    }
    body = b"".join(
        name.encode() + b"\0" + struct.pack("<I", len(text)) + text.encode()
        for name, text in sections.items()
    )
    body += bytes(-(len(body) + 8) % 32 + 10_240)
    return struct.pack("<II", len(body) + 8, len(sections)) + body


def heads(count, is_vb=False, quaternion=AXIAL, centre=(0, 0, 0)):
    head = np.zeros(count, mdh_def.VB17_header if is_vb else mdh_def.Scan_header)
    head["MeasUID"], head["ScanCounter"] = 24, 1 + np.arange(count)
    head["SliceData"]["Quaternion"], head["SliceData"]["SlicePos"] = quaternion, tuple(centre)
    return head


def blocks(head, samples):
    """Yield the bytes of each header with its (coil, sample), and of physiology in between."""
    is_vb = "ChannelId" in head.dtype.names
    for number, (one, coils) in enumerate(zip(head[:, None], samples, strict=True)):
        one["UsedChannels"], one["SamplesInScan"] = coils.shape
        lead = one.tobytes() if is_vb else bytes(32)
        yield b"" if is_vb else one.tobytes()
        yield b"".join(lead + np.asarray(coil, "<c8").tobytes() for coil in coils)
        if number % 7 == 3:
            yield _empty_block(head.dtype, "SYNCDATA", 100)


def _empty_block(dtype, flag, size):
    head = np.zeros(1, dtype)
    head["EvalInfoMask"], head["FlagsAndDMALength"] = flags(flag), dtype.itemsize + size
    return head.tobytes() + bytes(size)


def write_measurements(path, measurements, is_vb=False):
    """Each measurement is its protocol and an iterable of its blocks' bytes."""
    table = np.zeros(1, hdr_def.MultiRaidFileHeader)
    table["hdr"]["count_"] = len(measurements)
    with path.open("wb") as file:
        file.write(bytes(0 if is_vb else 10_240))
        for entry, (text, pieces) in zip(table["entry"][0], measurements, strict=False):
            entry["off_"], entry["patName_"] = file.tell(), PRIVATE[0]
            file.write(text)
            file.writelines(pieces)
            file.write(_empty_block(heads(0, is_vb).dtype, "ACQEND", 0 if is_vb else 160))
            entry["len_"] = file.tell() - entry["off_"]
        if not is_vb:
            file.seek(0)
            file.write(table.tobytes())
    return path


def write_scan(path, scan, is_vb=False, counter="Set", place=(), **values):
    """Write an `Example` as Siemens stores it: conjugated, with noise in an adjustment scan."""
    encodes, spokes = scan.time_s.shape
    head = heads(encodes * spokes, is_vb, *place)
    head["Counter"]["Lin"], head["Counter"][counter] = np.divmod(np.arange(len(head)), encodes)
    head["TimeStamp"] = np.rint(scan.time_s.T.ravel() * 400)
    head["PMUTimeStamp"] = np.rint(scan.ecg_s.T.ravel() * 400)
    samples = (scan.samples[e][:, spoke].conj() for spoke, e in np.ndindex(spokes, encodes))
    noise = heads(1, is_vb)
    noise["EvalInfoMask"] = flags("NOISEADJSCAN")
    text = protocol(**values)
    if is_vb:
        pieces = [*blocks(noise, [scan.noise.conj()]), *blocks(head, samples)]
        return write_measurements(path, [(text, pieces)], is_vb)
    # Four times the dwell time lets in a quarter of the variance.
    adjustment = protocol(dwell_ns=16_000), blocks(noise, [scan.noise.conj() / 2])
    return write_measurements(path, [adjustment, (text, blocks(head, samples))])
