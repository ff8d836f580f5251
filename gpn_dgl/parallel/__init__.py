"""Process groups, shards, and the exchange of pseudo-counts between workers."""
