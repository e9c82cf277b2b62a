# The simulated subjects that the models default and four-point learned from.
# Put the folder artery_graphs beside this file: see docs/simulation.md.
version: 1
subjects:
  # Pieces of adult heads at the paper's protocol, and whole heads.
  - {seed: 1300-1323, split: train, simulation: {version: 2, matrix: 96, coils: 4, artery_graphs: artery_graphs}}
  - {seed: 1330-1345, split: train, simulation: {version: 2, matrix: 96, coils: 4, centre: anywhere, artery_graphs: artery_graphs}}
  - {seed: 1520-1521, split: train, simulation: {version: 2, matrix: 160, voxel_size_mm: 1.3, coils: 6, artery_graphs: artery_graphs}}
  - {seed: 1530-1531, split: train, simulation: {version: 2, matrix: 320, coils: 6, artery_graphs: artery_graphs}}
  # Each of these draws its own voxel size, contrast, noise, venc and spoke order.
  - {seed: 1400-1489, split: train, simulation: {version: 2, matrix: 72, coils: 4, varied: true, artery_graphs: artery_graphs}}
  - {seed: 1490-1497, split: train, simulation: {version: 2, matrix: 64, coils: 4, varied: true, pulsatile: true}}
  - {seed: 1500-1505, split: train, simulation: {matrix: 96, coils: 4}}
  - {seed: 1506-1511, split: train, simulation: {matrix: 64, coils: 4, voxel_size_mm: 1.2, venc_cm_s: 100}}
  - {seed: 2020-2022, split: validation, simulation: {version: 2, matrix: 96, artery_graphs: artery_graphs}}
  - {seed: 2023-2024, split: validation, simulation: {version: 2, matrix: 96, centre: anywhere, artery_graphs: artery_graphs}}
  - {seed: 2025-2032, split: validation, simulation: {version: 2, matrix: 72, coils: 4, varied: true, artery_graphs: artery_graphs}}
  # The weights that training began with had learned from these.
  - {seed: 1000-1099, split: train}
  - {seed: 1200-1207, split: train, simulation: {venc_cm_s: 60}}
  - {seed: 1210-1215, split: train, simulation: {matrix: 96, voxel_size_mm: 0.95, snr: 60, venc_cm_s: 110}}
  - {seed: 2000-2011, split: validation}
