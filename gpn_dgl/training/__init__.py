"""The training loop, prediction, metrics and the run folder."""
