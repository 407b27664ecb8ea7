/* Packed copies of weights, for the kernels that ship with weirflow. It is no part of the ABI. */
#ifndef WEIRFLOW_PACKS_H
#define WEIRFLOW_PACKS_H

#include "weirflow.h"

#define WF_LAYOUT_WORDS 16

/* One way to pack an input. Equal descriptions must give equal bytes, whatever the `argument`. */
typedef struct wf_packing {
    const void *data; /* in what wf_invariant gave */
    void (*fill)(const void *argument, const void *data, void *to);
    size_t bytes;
    int64_t layout[WF_LAYOUT_WORDS]; /* all else that `fill` depends on */
} wf_packing;

/* What `api` points to in every context that this runtime makes. */
typedef struct wf_own_api {
    wf_api common;
    const void *(*packed)(wf_context *, const wf_packing *, const void *argument);
} wf_own_api;

/* In prepare, after the state has been allocated: what `fill` makes of uninitialised memory, 64-byte
 * aligned. It lives as long as the state. All nodes, shapes, traces and threads that pack one
 * constant alike share one copy. On NULL, return WF_RESOURCE_EXHAUSTED. */
static inline const void *wf_packed(wf_context *c, const wf_packing *how, const void *argument) {
    return ((const wf_own_api *)c->api)->packed(c, how, argument);
}

#endif
