/* The one kernel of all element-wise ops, fused or not. */
#include "weirflow_module.h"

#include "tiles.h"

static const wf_kernel tile_program = WF_KERNEL(tiles_prepare, tiles_run);

WF_MODULE(_native, WF_EXPORT(tile_program))
