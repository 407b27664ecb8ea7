"""The public namespace `weirflow.image`. Its `.pyi` lists the names."""

from weirflow._namespace import lazy as _lazy

_LEFT_OUT = dict.fromkeys(
    (
        "decode_bmp",
        "decode_gif",
        "decode_image",
        "decode_jpeg",
        "decode_png",
        "encode_jpeg",
        "encode_png",
    ),
    "weirflow reads and writes no image files. Use a library such as Pillow.",
)

__getattr__, __dir__ = _lazy(__name__, left_out=_LEFT_OUT)
