# The packaged profiles, with the settings that belong to no one paper. Each paper's profiles.yaml has the rest.

quick: {} # the values of params.yaml as they stand

smoke: # every stage for a few steps, for the tests; its numbers mean nothing
  seeds: 2

small: # the five questions at three scales, and the papers' tables, for a CPU
  seeds: 4
  compute: {precision: float32} # so that the seeds of a CPU and a GPU can share a table

released: # the papers' own weights at full size, with no pretraining
  seeds: 3
  compute: {checkpoint_seconds: 300, slurm: {gpus: 1, cpus: 4, memory_gb: 32}}

gpu: # the five questions at larger scales, for a night on one GPU. It has never been run
  seeds: 4
  compute: {checkpoint_seconds: 600, slurm: {gpus: 1, cpus: 4, memory_gb: 32}}

paper: # the published sizes and schedules, for a cluster. It has never been run
  seeds: 5
  compute: {checkpoint_seconds: 1800, slurm: {gpus: 2, cpus: 4, memory_gb: 128, minutes: 1440}}
