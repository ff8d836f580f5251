"""The `gpn-dgl` command."""

from gpn_dgl.cli.commands import main

__all__ = ["main"]
