# The simulated subjects that the shipped segmentation model learned from.
version: 1
subjects:
  # Pieces of adult heads at the paper's protocol, and a whole head with larger voxels.
  - {seed: 1200-1202, split: train, simulation: {version: 2, matrix: 96}}
  - {seed: 1210-1222, split: train, simulation: {version: 2, matrix: 96, centre: anywhere}}
  - {seed: 1230, split: train, simulation: {version: 2, matrix: 160, voxel_size_mm: 1.3, coils: 4}}
  # Each of these draws its own voxel size, contrast, noise, venc and spoke order.
  - {seed: 1240-1259, split: train, simulation: {version: 2, matrix: 72, coils: 4, varied: true}}
  - {seed: 1260-1262, split: train, simulation: {matrix: 72, coils: 4, voxel_size_mm: 1.0}}
  - {seed: 2000, split: validation, simulation: {version: 2, matrix: 96}}
  - {seed: 2001-2002, split: validation, simulation: {version: 2, matrix: 96, centre: anywhere}}
  - {seed: 2003-2005, split: validation, simulation: {version: 2, matrix: 72, coils: 4, varied: true}}
  # Put the folder artery_graphs beside this file: see docs/simulation.md.
  - {seed: 1300-1311, split: train, simulation: {version: 2, matrix: 96, coils: 4, artery_graphs: artery_graphs}}
  - {seed: 1330-1339, split: train, simulation: {version: 2, matrix: 96, coils: 4, centre: anywhere, artery_graphs: artery_graphs}}
  - {seed: 1400-1435, split: train, simulation: {version: 2, matrix: 72, coils: 4, varied: true, artery_graphs: artery_graphs}}
  - {seed: 1490-1491, split: train, simulation: {version: 2, matrix: 64, coils: 4, varied: true, pulsatile: true}}
  - {seed: 1500, split: train, simulation: {matrix: 96, coils: 4}}
  - {seed: 1506, split: train, simulation: {matrix: 64, coils: 4, voxel_size_mm: 1.2, venc_cm_s: 100}}
  - {seed: 1520, split: train, simulation: {version: 2, matrix: 160, voxel_size_mm: 1.3, coils: 6, artery_graphs: artery_graphs}}
  - {seed: 1530, split: train, simulation: {version: 2, matrix: 320, coils: 6, artery_graphs: artery_graphs}}
  - {seed: 2020-2022, split: validation, simulation: {version: 2, matrix: 96, artery_graphs: artery_graphs}}
  - {seed: 2023-2024, split: validation, simulation: {version: 2, matrix: 96, centre: anywhere, artery_graphs: artery_graphs}}
  - {seed: 2025-2027, split: validation, simulation: {version: 2, matrix: 72, coils: 4, varied: true, artery_graphs: artery_graphs}}
