"""Readers to one validated graph; splits and feature scaling."""
