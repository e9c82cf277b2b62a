# The network of default.yaml, trained more briefly and on unaccelerated scans only.
task: three_point
network: {kind: phase}
max_accel: 1
loss_weight: vessel
augmentation: symmetries
vessel_share: 0.85
block: 32
border: 3
batch: 3
mix_subjects: true
batches_per_subject: 20
validation_batches: 8
optimiser: muon
learning_rate: 2.0e-3
weight_decay: 0.1
max_gradient_norm: 0.002
schedule: linear
epochs: 4
