# The default 3-point model, on 1× to 6×. Its subjects are cohorts/default.yaml.
task: three_point
network: {kind: phase}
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
block: 32
border: 3
batch: 4
mix_subjects: true
batches_per_subject: 10
validation_batches: 6
optimiser: muon
learning_rate: 1.0e-3
weight_decay: 0.15
max_gradient_norm: 0.001
schedule: linear
epochs: 20
