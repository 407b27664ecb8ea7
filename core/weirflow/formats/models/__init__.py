"""Saved models: `save` and `load` for ours, and `tensorflow` for TensorFlow's.

Both readers give the objects of `loaded`.
"""

MODEL_FILE = "saved_model.safetensors"
MODEL = ".model"  # The tensor in it that holds the description, as JSON.
TENSORFLOW_FILES = ("saved_model.pb", "saved_model.pbtxt")
