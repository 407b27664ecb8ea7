/* The table of loops, named LOOPS, for floats of ITEM bytes. */
#include "vectors.h"

#include "packing.h"
#include "small.h"
#include "stretches.h"
#include "tiles.h"
#include "transforms.h"

#include "scores.h"

const loops LOOPS = {
    .item = ITEM,
    .lanes = LANES,
    .widest = WIDEST,
    .height = heights,
    .tiles = multiply_tiles,
    .dots = multiply_dots,
    .channels = multiply_channels,
    .slide = slide,
    .pack = pack_panels,
    .choose_small = choose_small,
    .normalize = normalize_scores,
    .rescale = rescale,
    .is_filter_moderate = is_filter_moderate,
    .transform_filter = transform_filter,
    .transform_input = transform_input,
    .transform_output = transform_output,
};
