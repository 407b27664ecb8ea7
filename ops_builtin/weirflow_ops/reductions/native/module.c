#include "weirflow_module.h"

extern const wf_kernel reduce_sum, reduce_mean, reduce_prod, reduce_max, reduce_min;
extern const wf_kernel segment_sum, segment_prod, segment_max, segment_min;
extern const wf_kernel arg_max, arg_min, cumsum, cumprod, top_k, lower_bound, upper_bound;

WF_MODULE(_native, WF_EXPORT(reduce_sum), WF_EXPORT(reduce_mean), WF_EXPORT(reduce_prod),
          WF_EXPORT(reduce_max), WF_EXPORT(reduce_min), WF_EXPORT(segment_sum),
          WF_EXPORT(segment_prod), WF_EXPORT(segment_max), WF_EXPORT(segment_min),
          WF_EXPORT(arg_max), WF_EXPORT(arg_min), WF_EXPORT(cumsum), WF_EXPORT(cumprod),
          WF_EXPORT(top_k), WF_EXPORT(lower_bound), WF_EXPORT(upper_bound))
