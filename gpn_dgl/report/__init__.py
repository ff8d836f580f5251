"""What a person reads: why a node got its answer, which nodes to review, and the report on a run."""
