# snakemake --profile profiles/slurm
# Each rule declares its own threads, memory and run time.
executor: slurm
jobs: 100
latency-wait: 60
# Most jobs take seconds, so ask early. squeue also works where Slurm keeps no accounts.
slurm-init-seconds-before-status-checks: 5
slurm-status-command: squeue
# Where the cluster has no default account or partition, name them:
# default-resources:
#   slurm_account: my-lab
#   slurm_partition: short
