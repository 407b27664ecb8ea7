resize_bilinear: object
resize_nearest: object
crop_and_resize: object
non_max_suppression: object
