"""4D flow as each vendor's classic DICOM series, for the real dcm2niix to convert."""

import subprocess

import numpy as np
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import ExplicitVRLittleEndian, MRImageStorage, generate_uid

LPS = np.diag([-1.0, -1, 1])
FRAME_MS = 300


def siemens(magnitude, along, vencs, names=("rl", "ap", "in")):
    """`along` is (frame, 3, z, y, x) in cm/s, in the order and with the signs of `names`."""
    common = {"Manufacturer": "SIEMENS", "ProtocolName": "4Dflow"}
    kind = {"ImageType": ["ORIGINAL", "PRIMARY", "M", "RETRO", "ND"], "SequenceName": "*fl3d1r4"}
    yield (900 * magnitude).astype("u2"), common | kind | {"SeriesDescription": "4Dflow"}
    for index, name in enumerate(names):
        stored = np.rint((along[:, index] / vencs[index] + 1) * 2048).clip(0, 4095).astype("u2")
        kind = {
            "ImageType": ["DERIVED", "PRIMARY", "P", "RETRO", "ND"],
            "SequenceName": f"*fl3d1_v{vencs[index]:03}{name}",
        }
        scale = {"RescaleSlope": 2, "RescaleIntercept": -4096}
        yield stored, common | kind | scale | {"SeriesDescription": "4Dflow_P"}


def philips(magnitude, along, vencs, names=("RL", "AP", "FH")):
    """Each direction is a series that holds magnitudes too."""
    for index, name in enumerate(names):
        common = {"Manufacturer": "Philips Medical Systems", "SeriesNumber": 301 + 100 * index}
        common |= {"SeriesDescription": f"4D PCA {name}", "ProtocolName": f"4D PCA {name}"}
        kind = {"ImageType": ["ORIGINAL", "PRIMARY", "M_FFE", "M", "FFE"], 0x2005100E: 0.031}
        scale = {"RescaleSlope": 1.7, "RescaleIntercept": 0}
        yield (900 * magnitude).astype("u2"), common | kind | scale
        stored = np.rint((along[:, index] / vencs[index] + 1) * 2047.5).astype("u2")
        kind = {"ImageType": ["ORIGINAL", "PRIMARY", "VELOCITY MAP", "P", "PCA"], 0x2005100E: 651.7}
        scale = {"RescaleSlope": f"{vencs[index] / 2047.5:.8f}", "RescaleIntercept": -vencs[index]}
        yield stored, common | kind | scale


def ge(magnitude, along, vencs, names=("LR", "AP", "SI")):
    common = {"Manufacturer": "GE MEDICAL SYSTEMS", "ImageType": ["ORIGINAL", "PRIMARY", "OTHER"]}
    yield (900 * magnitude).astype("i2"), common | {"SeriesDescription": "4D Flow - Anatomy"}
    for index, name in enumerate(names):
        stored = np.rint(10 * along[:, index]).astype("i2")
        yield stored, common | {"SeriesDescription": f"4D Flow - {name} Flow"}


def convert(series, geometry, folder, *flags):
    """Write the series on `geometry`, which is right-handed, and return the folder of NIfTI."""
    (dicom := folder / "dicom").mkdir(parents=True), (nifti := folder / "nifti").mkdir()
    written = 0
    for number, (volumes, tags) in enumerate(series, 5):
        for frame, plane in np.ndindex(volumes.shape[:2]):
            image = _image(volumes[frame, plane], geometry, plane, {"SeriesNumber": number} | tags)
            image.TriggerTime, image.CardiacNumberOfImages = FRAME_MS * frame, len(volumes)
            image.InstanceNumber = written = written + 1
            image.save_as(dicom / f"{written}.dcm", enforce_file_format=True)
    subprocess.run(
        ["dcm2niix", "-g", "i", *flags, "-o", nifti, dicom], check=True, capture_output=True
    )
    return nifti


def _image(pixels, geometry, plane, tags):
    image = Dataset()
    image.file_meta = FileMetaDataset()
    image.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    image.SOPClassUID, image.SOPInstanceUID, image.Modality = MRImageStorage, generate_uid(), "MR"
    image.StudyInstanceUID, image.SeriesInstanceUID = "1.2.3", f"1.2.3.{tags['SeriesNumber']}"
    image.PatientName, image.PatientID, image.PatientPosition = "Doe^Jane", "Doe123", "HFS"
    image.StudyDate, image.StudyTime, image.AcquisitionTime = "20240102", "101500", "102000"
    image.MRAcquisitionType, image.RepetitionTime, image.EchoTime = "3D", 42, 2.5
    position = LPS @ (geometry.affine @ (0, 0, plane, 1))[:3]
    image.ImagePositionPatient = [f"{value:.6f}" for value in position]
    image.ImageOrientationPatient = [f"{value:.8f}" for value in (LPS @ geometry.axes).T[:2].flat]
    image.SliceThickness, *image.PixelSpacing = geometry.voxel_size_mm.round(6).tolist()
    image.set_pixel_data(pixels, "MONOCHROME2", 16, generate_instance_uid=False)
    for key, value in tags.items():
        if isinstance(key, int):
            image.add_new(0x20050010, "LO", "Philips MR Imaging DD 001")
            image.add_new(key, "FL", value)
        else:
            setattr(image, key, value)
    return image
