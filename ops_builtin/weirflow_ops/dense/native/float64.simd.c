#define ITEM 8
#define LOOPS WF_SIMD(float64_loops)
#include "all_loops.h"
