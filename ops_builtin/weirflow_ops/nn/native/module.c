#include "weirflow_module.h"

extern const wf_kernel softmax, softmax_along, log_softmax, sparse_cross_entropy;
extern const wf_kernel max_pool, average_pool, max_pool_gradient, average_pool_gradient;

WF_MODULE(_native, WF_EXPORT(softmax), WF_EXPORT(softmax_along), WF_EXPORT(log_softmax),
          WF_EXPORT(sparse_cross_entropy),
          WF_EXPORT(max_pool), WF_EXPORT(average_pool), WF_EXPORT(max_pool_gradient),
          WF_EXPORT(average_pool_gradient))
