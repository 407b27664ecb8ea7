/* The shapes of a convolution with channels last, and zero padding. */
#ifndef DENSE_WINDOW_H
#define DENSE_WINDOW_H

#include "loops.h"

#define MAX_SPATIAL 3

typedef struct window_axis {
    int64_t input, filter, output, stride, dilation;
    int64_t before; /* the zeros in front of the input */
} window_axis;

typedef struct window {
    int spatial;
    window_axis axes[MAX_SPATIAL];
    int64_t images, in_channels, out_channels, groups;
    int64_t output_dims[MAX_SPATIAL + 2];
} window;

/* Check the dims of an input and a filter against each other and the node's attributes. */
int read_window(wf_context *, window *, int input_rank, const int64_t *input, int filter_rank,
                const int64_t *filter);

/* A batch of images within a border of zeros. Strides are in bytes, and count the border. */
typedef struct padded {
    int spatial;
    int64_t images, pixel_bytes;
    int64_t sizes[MAX_SPATIAL], before[MAX_SPATIAL], after[MAX_SPATIAL];

    /* Filled in by plan_padding. */
    int64_t strides[MAX_SPATIAL], image_stride;
    int64_t scratch; /* the room for the copy; 0 if there is no border, and so no copy */
} padded;

int plan_padding(wf_context *, padded *);

/* The images with their border: `data` itself, or a copy in `scratch`. */
const char *pad_images(wf_context *, const padded *, const char *data, char *scratch);

#endif
