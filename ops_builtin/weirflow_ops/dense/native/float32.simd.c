#define ITEM 4
#define LOOPS WF_SIMD(float32_loops)
#include "all_loops.h"
