"""The Cython core: tensors, the allocator, the thread pool, kernel calls and the executors."""
