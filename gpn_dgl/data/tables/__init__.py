"""Users' own tables of nodes and edges become a `Graph`."""
