/* What the kernel of attention needs to know of its operands. */
#ifndef DENSE_ATTENTION_H
#define DENSE_ATTENTION_H

#include "loops.h"

enum { QUERIES, KEYS, VALUES, FIRST_MASK };

/* A batch of matrices, in bytes. The strides of the rows and the columns follow the batch's. */
typedef struct view {
    int64_t offset, strides[WF_MAX_RANK];
} view;

/* The matrices are [queries, depth], [keys, depth] and [keys, width], and a mask's are
 * [queries, keys]. */
typedef struct heads {
    int batch_rank;
    int64_t batch_dims[WF_MAX_RANK], queries, keys, depth, width;
    view operands[FIRST_MASK + MAX_MASKS];
} heads;

/* The rest of prepare. */
int plan_attention(wf_context *, const heads *);

#endif
