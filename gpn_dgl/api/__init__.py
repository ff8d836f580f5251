"""The Python interface. The command line calls these same functions."""
