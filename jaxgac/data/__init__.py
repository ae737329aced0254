"""Replay, normalisation and demonstrations."""
