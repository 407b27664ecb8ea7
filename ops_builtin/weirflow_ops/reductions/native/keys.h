/* Unsigned keys that order as numbers do, with NaN above everything and the two zeros equal. */
#ifndef REDUCTIONS_KEYS_H
#define REDUCTIONS_KEYS_H

#include <string.h>

#include "weirflow.h"

/* The key of element i. That of a 32-bit dtype fits in 32 bits. */
static inline uint64_t key_of(const void *data, int dtype, int64_t i) {
    if (dtype == WF_INT32) return ((const uint32_t *)data)[i] ^ UINT32_C(1) << 31;
    if (dtype == WF_INT64) return ((const uint64_t *)data)[i] ^ UINT64_C(1) << 63;
    if (dtype == WF_FLOAT32) {
        float value = ((const float *)data)[i] + 0.0f;
        int32_t bits;
        memcpy(&bits, &value, sizeof bits);
        return value != value ? UINT32_MAX : (uint32_t)(bits ^ (bits >> 31 | INT32_MIN));
    }
    double value = ((const double *)data)[i] + 0.0;
    int64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return value != value ? UINT64_MAX : (uint64_t)(bits ^ (bits >> 63 | INT64_MIN));
}

#endif
