# The cohort: simulated subjects, which need no download. They are no evidence about patients.
# No shipped model learnt from its test subjects. See docs/study.md.
version: 1

simulation:
  matrix: 128

subjects:
  - {seed: 1000-1047, split: train}
  - {seed: 2000-2005, split: validation}
  - {seed: 3000-3007, split: test}

  # A scan of your own, with its path relative to this file:
  # - {name: s01, file: raw/s01/MRI_Raw.h5, split: test, venc_cm_s: 80, fov_mm: 220}
