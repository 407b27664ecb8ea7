/* What resizing and cropping share: checking their inputs, and blending two rows of pixels. */
#ifndef SAMPLING_H
#define SAMPLING_H

#include <math.h>
#include <string.h>

#include "weirflow.h"

/* An output pixel lies `weight` of the way from the pixel at element `lower` to that at `upper`.
 * A negative `lower` puts it outside the image. */
typedef struct tap {
    int64_t lower, upper;
    float weight;
} tap;

/* Checks the images (input 0) and reads the output's height and width from input `size`. */
static inline int read_size(wf_context *c, int size, int64_t *height, int64_t *width) {
    const wf_tensor *images = c->inputs[0];
    WF_REQUIRE(c, images->rank == 4 && images->dims[1] > 0 && images->dims[2] > 0,
               "The images must be [batch, height, width, channels], with at least one pixel, "
               "but have shape %s.", WF_SHAPE(images));
    WF_REQUIRE(c, c->inputs[size]->rank == 1 && c->inputs[size]->count == 2,
               "The size must be [height, width], but has shape %s.", WF_SHAPE(c->inputs[size]));
    const int32_t *sizes = wf_read(c, size);
    WF_REQUIRE(c, sizes[0] > 0 && sizes[1] > 0, "The size must be positive, but is [%d, %d].",
               sizes[0], sizes[1]);
    *height = sizes[0], *width = sizes[1];
    return WF_OK;
}

/* The tap at `position` among `count` pixels that are `stride` elements apart. */
static inline tap tap_at(float position, int64_t count, int64_t stride) {
    int64_t lower = (int64_t)position;
    lower -= (float)lower > position;
    float weight = position - (float)lower;
    int64_t upper = lower + (weight > 0);
    lower = lower < 0 ? 0 : lower < count ? lower : count - 1;
    upper = upper < 0 ? 0 : upper < count ? upper : count - 1;
    return (tap){lower * stride, upper * stride, weight};
}

typedef float quad __attribute__((vector_size(16), aligned(4), may_alias));

#define LERP(a, b, weight) ((a) + ((b) - (a)) * (weight))
#define BLEND(type, k)                                                                         \
    LERP(LERP(*(const type *)(top + t.lower + k), *(const type *)(top + t.upper + k), t.weight), \
         LERP(*(const type *)(low + t.lower + k), *(const type *)(low + t.upper + k), t.weight), \
         row.weight)

/* Channels go four at a time, spilling into the next pixel wherever both rows have room. */
static inline __attribute__((always_inline)) void blend_pixels(
    const float *image, int64_t row_length, tap row, const tap *columns, int64_t width,
    int64_t channels, float outside, float *out) {
    const float *top = image + row.lower, *low = image + row.upper, *end = out + width * channels;
    int64_t padded = (channels + 3) / 4 * 4;
    for (int64_t x = 0; x < width; x++, out += channels) {
        tap t = columns[x];
        int has_room = t.upper + padded <= row_length && padded <= end - out;
        if (__builtin_expect(t.lower >= 0 && has_room, 1))
            for (int64_t k = 0; k < padded; k += 4) *(quad *)(out + k) = BLEND(quad, k);
        else
            for (int64_t k = 0; k < channels; k++) out[k] = t.lower < 0 ? outside : BLEND(float, k);
    }
}

/* One row of `width` output pixels, from an image whose rows have `row_length` elements. */
static inline void blend_row(const float *image, int64_t row_length, tap row, const tap *columns,
                             int64_t width, int64_t channels, float outside, float *out) {
    if (channels == 3) blend_pixels(image, row_length, row, columns, width, 3, outside, out);
    else blend_pixels(image, row_length, row, columns, width, channels, outside, out);
}

#endif
