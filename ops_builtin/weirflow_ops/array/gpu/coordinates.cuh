// Which slice of a table with these first dims the coordinates pick, or -1 if one is out of range.
// That is reported if there is a fault to report it to.
template <int DEPTH, typename Index, typename... Faults>
WF_DEVICE int64_t slice_at(const Index *coordinates, const Ints<DEPTH> &dims, Faults... faults) {
    int64_t slice = 0;
#pragma unroll
    for (int k = 0; k < DEPTH; k++) {
        const int64_t index = coordinates[k];
        if (index < 0 || index >= dims[k]) {
            (faults.report(index, dims[k]), ...);
            return -1;
        }
        slice = slice * dims[k] + index;
    }
    return slice;
}
