# Adapts the default model to a lab's own scans, in minutes on a CPU.
task: three_point
start_from: default
max_accel: 6
loss_weight: vessel
augmentation: symmetries
vessel_share: 0.85
block: 32
border: 3
batch: 4
mix_subjects: true
batches_per_subject: 30
validation_batches: 16
optimiser: muon
learning_rate: 2.0e-4
max_gradient_norm: 0.002
schedule: linear
epochs: 10
