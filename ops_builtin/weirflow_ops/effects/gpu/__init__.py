"""The effects family on a GPU."""
