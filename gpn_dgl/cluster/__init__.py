"""Jobs on Slurm, and a check of the machines that run them."""
