# The shipped model, from random weights and on 1× to 6×. Its subjects are cohorts/default.yaml.
task: three_point
network: {kind: phase}
max_accel: 6
loss_weight: vessel
augmentation: symmetries
vessel_share: 0.85
block: 32
border: 3
batch: 4
mix_subjects: true
batches_per_subject: 20
validation_batches: 12
optimiser: muon
learning_rate: 1.5e-3
weight_decay: 0.1
max_gradient_norm: 0.002
schedule: linear
epochs: 19
