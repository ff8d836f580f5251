# The two nodes that distributed/local-slurm.sh starts, with a CPU worker on each.
nodes: 2
cpus: 1
time: 30m
