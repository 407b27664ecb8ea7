"""The array family on a GPU."""
