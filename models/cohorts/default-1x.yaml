# The simulated subjects that the model default-1x learned from.
version: 1
subjects:
  - {seed: 1000-1099, split: train}
  - {seed: 1200-1207, split: train, simulation: {venc_cm_s: 60}}
  - {seed: 1210-1215, split: train, simulation: {matrix: 96, voxel_size_mm: 0.95, snr: 60, venc_cm_s: 110}}
  - {seed: 2000-2011, split: validation}
