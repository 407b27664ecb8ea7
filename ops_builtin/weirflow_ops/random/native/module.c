#include "weirflow_module.h"

#include "kernels.h"

WF_MODULE(_native, WF_EXPORT(uniform), WF_EXPORT(normal), WF_EXPORT(truncated_normal),
          WF_EXPORT(uniform_int), WF_EXPORT(full_int), WF_EXPORT(multinomial),
          WF_EXPORT(permutation), WF_EXPORT(gamma_draws), WF_EXPORT(poisson_draws),
          WF_EXPORT(binomial_draws))
