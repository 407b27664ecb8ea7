from weirflow.image import *
from weirflow_ops.image.geometry import resize_with_crop_or_pad as _resize_image_with_crop_or_pad_
from weirflow_ops.image.geometry import transpose as _transpose_image_
from weirflow_ops.image.v1 import ResizeMethod as ResizeMethod
from weirflow_ops.image.v1 import crop_and_resize as crop_and_resize
from weirflow_ops.image.v1 import extract_image_patches as extract_image_patches
from weirflow_ops.image.v1 import resize as _resize_images_
from weirflow_ops.image.v1 import resize as resize
from weirflow_ops.image.v1 import resize_area as resize_area
from weirflow_ops.image.v1 import resize_bicubic as resize_bicubic
from weirflow_ops.image.v1 import resize_bilinear as resize_bilinear
from weirflow_ops.image.v1 import resize_image_with_pad as resize_image_with_pad
from weirflow_ops.image.v1 import resize_nearest_neighbor as resize_nearest_neighbor

resize_image_with_crop_or_pad = _resize_image_with_crop_or_pad_
resize_images = _resize_images_
transpose_image = _transpose_image_
