"""The paper's experiments, for GPN and for the methods that it is compared with."""
