average_pool: object
average_pool_gradient: object
log_softmax: object
max_pool: object
max_pool_gradient: object
softmax: object
softmax_along: object
sparse_cross_entropy: object
