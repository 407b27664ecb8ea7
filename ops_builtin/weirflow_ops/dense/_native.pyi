matmul: object
batch_matmul: object
equal_batch_matmul: object
byte_matmul: object
attention: object
convolve: object
input_gradient: object
filter_gradient: object
