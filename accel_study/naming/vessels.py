"""The names of the vessels and of their forks."""

MAIN_VESSELS = (
    *("LICA", "RICA", "BA", "LMCA", "RMCA", "LACA", "RACA", "LPCA", "RPCA"),
    *("SSS", "STR", "LTS", "RTS"),
)
"""The MCA is its M1 segment. The ACA and PCA are A2 and P2, past the communicating arteries."""

VESSELS = (*MAIN_VESSELS, "LVA", "RVA", "LA1", "RA1", "LP1", "RP1", "ACOM", "LPCOM", "RPCOM")

TERRITORIES = ("LM2", "RM2", "LA3", "RA3", "LP3", "RP3", "LOA", "ROA", "vein")
"""Kinds of vessel that the network learns in order to find its way, but that get no name."""

KINDS = (*VESSELS, *TERRITORIES)

CIRCLE = (
    *("ICA/MCA/ACA_L", "ICA/MCA/ACA_R", "A1/A2_L", "A1/A2_R", "PCA/BA"),
    *("P1/P2/Pcomm_L", "P1/P2/Pcomm_R", "Pcomm/ICA_L", "Pcomm/ICA_R"),
)
"""The forks of the circle of Willis."""

LANDMARKS = (
    "other",
    *CIRCLE,
    *("BA/VA", "M1/M2_L", "M1/M2_R", "OA/ICA_L", "OA/ICA_R"),
    *("ICARoot_L", "ICARoot_R", "VARoot_L", "VARoot_R", "OA_L", "OA_R"),
)
"""The kinds of node, as Chen, Hatsukami, Hwang and Yuan name them (arXiv 2007.14472)."""

_OTHER_SIDE = {"L": "R", "R": "L"}
MIRRORED_KINDS = [KINDS.index(_OTHER_SIDE.get(kind[0], kind[0]) + kind[1:]) for kind in KINDS]
MIRRORED_LANDMARKS = [
    LANDMARKS.index(name[:-1] + _OTHER_SIDE.get(name[-1], name[-1])) for name in LANDMARKS
]
