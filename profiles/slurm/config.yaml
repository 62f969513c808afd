# snakemake --profile profiles/slurm
# Each rule declares its own threads, memory and run time.
executor: slurm
jobs: 100
latency-wait: 60
# Where the cluster has no default account or partition, name them:
# default-resources:
#   slurm_account: my-lab
#   slurm_partition: short
