"""Personalized PageRank: forward push and power iteration, behind one operator."""
