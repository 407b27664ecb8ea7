#include "weirflow_module.h"

extern const wf_kernel resize_bilinear, resize_nearest, crop_and_resize, non_max_suppression;

WF_MODULE(_native, WF_EXPORT(resize_bilinear), WF_EXPORT(resize_nearest),
          WF_EXPORT(crop_and_resize), WF_EXPORT(non_max_suppression))
