# The default model, trained further with encode 0. Its subjects are cohorts/default.yaml.
task: three_point
start_from: default
network: {kind: phase}
encodes: 4
max_accel: 6
loss_weight: uncertainty
target: voxel_mean
flow_rate_weight: 0.6
both_signs: false
augmentation: symmetries
vessel_share: 0.88
shape_share: 0.12
unconserved_share: 0.08
other_moment_share: 0.2
rebuilt_share: 0.12
block: 32
border: 3
batch: 4
mix_subjects: true
batches_per_subject: 10
validation_batches: 6
optimiser: muon
learning_rate: 8.0e-4
weight_decay: 0.1
max_gradient_norm: 0.001
schedule: linear
epochs: 3
