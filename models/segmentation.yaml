# The shipped segmentation model. Its subjects are cohorts/segmentation.yaml.
task: segmentation
network: {kind: cells, voxel_width: 16, cell_width: 96, message_width: 16, spacings: [1, 1, 2, 1, 1]}
block: 32
batch: 4
batches_per_subject: 15
epochs: 12
mix_subjects: true
validation_batches: 3
optimiser: muon
learning_rate: 0.003
weight_decay: 0.03
schedule: linear
max_gradient_norm: 2.0
vessel_share: 0.88
zoom_share: 0.06
denoised_share: 0.15
shape_share: 0.22
noise_share: 0.06
disturbed_share: 0.3
angiogram_share: 0.42
folds: 10
