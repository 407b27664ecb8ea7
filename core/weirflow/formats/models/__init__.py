"""Saved models: `save` and `load` for ours, and `tensorflow` for TensorFlow's.

Both readers give the objects of `loaded`.
"""
