# Adapts the default model to a lab's own scans, in minutes on a CPU.
# For the 4-point model, add --start-from four-point.
task: three_point
start_from: default
max_accel: 6
augmentation: symmetries
vessel_share: 0.88
block: 32
border: 3
batch: 4
mix_subjects: true
batches_per_subject: 30
validation_batches: 16
optimiser: muon
learning_rate: 2.0e-4
max_gradient_norm: 0.001
schedule: linear
epochs: 10
