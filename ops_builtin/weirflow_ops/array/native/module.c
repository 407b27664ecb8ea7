#include "weirflow_module.h"

#define EACH_KERNEL(X) \
    X(bitcast) X(broadcast_args) X(broadcast_gradient_args) X(broadcast_to) X(concat) \
    X(concat_offset) X(concat_v2) X(ensure_shape) X(expand_dims) X(fill) X(gather) \
    X(gather_nd) X(invert_permutation) X(mirror_pad) X(one_hot) X(pack) X(pad) X(partition) \
    X(range) X(rank) X(reshape) X(reverse) X(reverse_sequence) X(roll) X(scatter_add) \
    X(scatter_div) X(scatter_max) X(scatter_min) X(scatter_mul) X(scatter_nd) X(scatter_sub) \
    X(scatter_update) X(shape) X(size) X(slice) X(slice_add) X(split) X(split_v) X(squeeze) \
    X(stitch) X(strided_add) X(strided_slice) X(strided_slice_grad) X(strided_update) X(tile) \
    X(transpose) X(unpack) X(where)

#define DECLARE(name) extern const wf_kernel name##_kernel;
#define EXPORT(name) {#name, &name##_kernel},

EACH_KERNEL(DECLARE)
WF_MODULE(_native, EACH_KERNEL(EXPORT){NULL, NULL})
