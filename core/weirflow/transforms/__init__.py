"""Reverse mode, forward mode, batching, and raising v1 control flow."""
