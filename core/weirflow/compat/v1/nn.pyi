from weirflow.nn import *
from weirflow_ops.array.v1 import depth_to_space as depth_to_space
from weirflow_ops.array.v1 import space_to_batch as space_to_batch
from weirflow_ops.array.v1 import space_to_depth as space_to_depth
from weirflow_ops.dense.convolution_functions import depthwise_conv2d as _depthwise_conv2d_native_
from weirflow_ops.dense.convolution_functions import depthwise_conv2d_backprop_filter as _depthwise_conv2d_native_backprop_filter_
from weirflow_ops.dense.convolution_functions import depthwise_conv2d_backprop_input as _depthwise_conv2d_native_backprop_input_
from weirflow_ops.dense.convolution_v1 import conv1d as conv1d
from weirflow_ops.dense.convolution_v1 import conv2d as conv2d
from weirflow_ops.dense.convolution_v1 import conv2d_backprop_filter as conv2d_backprop_filter
from weirflow_ops.dense.convolution_v1 import conv2d_backprop_input as conv2d_backprop_input
from weirflow_ops.dense.convolution_v1 import conv2d_transpose as conv2d_transpose
from weirflow_ops.dense.convolution_v1 import conv3d as conv3d
from weirflow_ops.dense.convolution_v1 import conv3d_backprop_filter as conv3d_backprop_filter
from weirflow_ops.dense.convolution_v1 import conv3d_transpose as conv3d_transpose
from weirflow_ops.dense.convolution_v1 import convolution as convolution
from weirflow_ops.dense.convolution_v1 import depthwise_conv2d as depthwise_conv2d
from weirflow_ops.dense.convolution_v1 import separable_conv2d as separable_conv2d
from weirflow_ops.math.activations import crelu_v1 as _crelu_
from weirflow_ops.nn.batch_norm import fused_batch_norm as fused_batch_norm
from weirflow_ops.nn.pools import avg_pool as _avg_pool_v2_
from weirflow_ops.nn.pools import max_pool as _max_pool_v2_
from weirflow_ops.nn.v1 import avg_pool as avg_pool
from weirflow_ops.nn.v1 import dropout as dropout
from weirflow_ops.nn.v1 import embedding_lookup as embedding_lookup
from weirflow_ops.nn.v1 import log_softmax as log_softmax
from weirflow_ops.nn.v1 import max_pool as max_pool
from weirflow_ops.nn.v1 import max_pool_with_argmax as max_pool_with_argmax
from weirflow_ops.nn.v1 import moments as moments
from weirflow_ops.nn.v1 import pool as pool
from weirflow_ops.nn.v1 import relu_layer as relu_layer
from weirflow_ops.nn.v1 import softmax as softmax
from weirflow_ops.nn.v1 import softmax_cross_entropy_with_logits as softmax_cross_entropy_with_logits
from weirflow_ops.nn.v1 import softmax_cross_entropy_with_logits_v2 as softmax_cross_entropy_with_logits_v2
from weirflow_ops.nn.v1 import sufficient_statistics as sufficient_statistics
from weirflow_ops.nn.v1 import weighted_cross_entropy_with_logits as weighted_cross_entropy_with_logits
from weirflow_ops.nn.v1 import weighted_moments as weighted_moments
from weirflow_ops.nn.v1 import xw_plus_b as xw_plus_b
from weirflow_ops.reductions.v1 import in_top_k as in_top_k

avg_pool_v2 = _avg_pool_v2_
crelu = _crelu_
depthwise_conv2d_native = _depthwise_conv2d_native_
depthwise_conv2d_native_backprop_filter = _depthwise_conv2d_native_backprop_filter_
depthwise_conv2d_native_backprop_input = _depthwise_conv2d_native_backprop_input_
max_pool_v2 = _max_pool_v2_
