# The default network, wider, deeper and trained for far longer, from random weights. For a GPU.
task: three_point
network: {kind: phase, scout_width: 32, voxel_width: 64, cell_width: 192, message_width: 48, spacings: [1, 1, 2, 1, 2, 1, 2, 1]}
max_accel: 6
loss_weight: uncertainty
augmentation: symmetries
vessel_share: 0.88
target: voxel_mean
flow_rate_weight: 0.6
both_signs: false
shape_share: 0.2
unconserved_share: 0.16
other_moment_share: 0.06
block: 48
border: 3
batch: 8
mix_subjects: true
batches_per_subject: 15
validation_batches: 8
optimiser: muon
learning_rate: 1.0e-3
weight_decay: 0.1
max_gradient_norm: 0.001
schedule: linear
epochs: 100
