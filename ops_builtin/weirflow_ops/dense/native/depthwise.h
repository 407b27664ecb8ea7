/* Planar convolutions whose groups are much narrower than a vector, as in a depthwise one.
 *
 * A vector of output channels spans several groups, and takes all that it needs of a pixel from one
 * vector of input channels. They do little with each byte, so the images are read where they lie,
 * with no padded copy.
 */
#ifndef DENSE_DEPTHWISE_H
#define DENSE_DEPTHWISE_H

#include "window.h"

#define MAX_TAPS 128

typedef struct depthwise {
    window window;
    const loops *loops;
    activation activation;
    const char *zeros; /* a pixel of padding */
} depthwise;

bool suits_depthwise(const window *, const loops *);

/* For the gradient of the input: whether that is such a convolution of dy, and then its window. */
bool suits_depthwise_backwards(const window *, const loops *, window *backwards);

/* The filter of that convolution: turned half round, with each group's channels swapped. */
void turn_filter(const depthwise *backwards, const char *filter, char *to);

int plan_depthwise(wf_context *, depthwise *);

void run_depthwise(wf_context *, const depthwise *, operands);

#endif
