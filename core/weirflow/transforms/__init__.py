"""Reverse mode, forward mode and batching."""
