"""The encoder, the flows, the Dirichlet posterior and its loss."""
