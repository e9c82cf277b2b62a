"""What the two papers found in patients."""

from dataclasses import dataclass, field

import pandas as pd

KIM = "Kim, Jen, Eisenmenger and Johnson, Magn Reson Med 2023;89:800, doi 10.1002/mrm.29469"
SEGMENTATION = "The segmentation paper: 53 intracranial scans, against manual masks"


@dataclass(frozen=True, eq=False)
class Published:
    """A paper's finding, in words and, where its text gives them, in numbers."""

    source: str
    text: str
    table: pd.DataFrame = field(default_factory=pd.DataFrame)


def _table(columns: str, *rows: tuple[str, ...]) -> pd.DataFrame:
    return pd.DataFrame(rows, columns=columns.split())


IMAGES = Published(
    KIM,
    "3-point and 4-point images agreed closely under every loss weight, and the angiograms "
    "were nearly identical. Magnitude weighting removed the most noise from static tissue.",
)
LOSS_WEIGHTS = Published(
    KIM,
    "Table 1, on 14 test subjects; x, y and z components.",
    _table(
        "loss_weight slope r2 residual_venc",
        ("magnitude", "0.934, 0.926, 0.932", "0.984, 0.982, 0.989", "0.0204, 0.0199, 0.0196"),
        ("angiogram", "0.956, 0.944, 0.981", "0.983, 0.980, 0.987", "0.0216, 0.0217, 0.0222"),
        ("velocity", "0.970, 0.970, 0.966", "0.992, 0.991, 0.994", "0.0150, 0.0151, 0.0149"),
    ),
)
FOLDS = Published(
    KIM,
    "Averaged over five folds of 140 subjects.",
    _table("slope r2 residual_venc", ("0.984 ± 0.011", "0.992 ± 0.001", "0.0154 ± 0.0011")),
)
FLOWS = Published(
    KIM,
    "In the ICA, MCA, BA and SSS of 14 subjects, every correlation was significant, and 3-point "
    "encoding slightly underestimated flow and velocity.",
)
ACCELERATION = Published(
    KIM,
    "With a network trained at 1× only, 3-point velocities at high accelerations had a lower "
    "RMSE and a higher R² than 4-point ones, while their slope fell. At 1×:",
    _table("slope r2 residual_venc", ("0.969", "0.992", "0.0150")),
)
STREAMLINES = Published(
    KIM, "At 6×, 3-point streamlines stayed closer to the reference than 4-point ones did."
)
CORRECTION = Published(
    KIM, "The correction made no significant difference, and averaged less than 0.01 venc."
)
DICE = Published(
    SEGMENTATION,
    "Over ten folds. Its two overlays, a control and a patient, scored 0.84 and 0.83.",
    _table("dice", ("0.82 ± 0.04",)),
)
MASK_AGREEMENT = Published(
    SEGMENTATION,
    "Net flow and peak velocity in 24 subjects, in each group of vessels.",
    _table("ICC bias limits_percent", ("> 0.98", "0 to 0.3", "13 to 15")),
)
MASK_MEDIANS = Published(
    SEGMENTATION,
    "Median [interquartile range] in 24 subjects.",
    _table(
        "group measure manual_mask automatic_mask",
        ("large arteries", "Net flow (mL)", "2.26 [1.78, 2.91]", "2.21 [1.88, 2.89]"),
        ("small arteries", "Net flow (mL)", "0.84 [0.60, 1.15]", "0.80 [0.59, 1.13]"),
        ("sinuses", "Net flow (mL)", "2.16 [1.11, 3.03]", "2.13 [1.15, 2.96]"),
        ("large arteries", "Peak velocity (cm/s)", "47 [38, 57]", "48 [38, 57]"),
        ("small arteries", "Peak velocity (cm/s)", "45 [34, 55]", "45 [35, 55]"),
        ("sinuses", "Peak velocity (cm/s)", "26 [20, 33]", "27 [20, 33]"),
    ),
)
