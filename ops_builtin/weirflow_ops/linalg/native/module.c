#include "weirflow_module.h"

extern const wf_kernel inverse, solve, triangular_solve, cholesky, determinant, log_determinant;
extern const wf_kernel diag, diag_part, set_diag, band_part, cross;

WF_MODULE(_native, WF_EXPORT(inverse), WF_EXPORT(solve), WF_EXPORT(triangular_solve),
          WF_EXPORT(cholesky), WF_EXPORT(determinant), WF_EXPORT(log_determinant), WF_EXPORT(diag),
          WF_EXPORT(diag_part), WF_EXPORT(set_diag), WF_EXPORT(band_part), WF_EXPORT(cross))
