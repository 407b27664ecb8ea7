#include "weirflow_module.h"

extern const wf_kernel matmul, batch_matmul, equal_batch_matmul, byte_matmul;
extern const wf_kernel attention, open_attention;
extern const wf_kernel convolve, input_gradient, filter_gradient;

WF_MODULE(_native, WF_EXPORT(matmul), WF_EXPORT(batch_matmul), WF_EXPORT(equal_batch_matmul),
          WF_EXPORT(byte_matmul), WF_EXPORT(attention), WF_EXPORT(open_attention),
          WF_EXPORT(convolve), WF_EXPORT(input_gradient), WF_EXPORT(filter_gradient))
