from weirflow.math import *
from weirflow_ops.nn.v1 import log_softmax as log_softmax
from weirflow_ops.nn.v1 import softmax as softmax
from weirflow_ops.reductions.v1 import argmax as argmax
from weirflow_ops.reductions.v1 import argmin as argmin
from weirflow_ops.reductions.v1 import bincount as bincount
from weirflow_ops.reductions.v1 import confusion_matrix as confusion_matrix
from weirflow_ops.reductions.v1 import count_nonzero as count_nonzero
from weirflow_ops.reductions.v1 import in_top_k as in_top_k
from weirflow_ops.reductions.v1 import reduce_all as reduce_all
from weirflow_ops.reductions.v1 import reduce_any as reduce_any
from weirflow_ops.reductions.v1 import reduce_logsumexp as reduce_logsumexp
from weirflow_ops.reductions.v1 import reduce_max as reduce_max
from weirflow_ops.reductions.v1 import reduce_mean as reduce_mean
from weirflow_ops.reductions.v1 import reduce_min as reduce_min
from weirflow_ops.reductions.v1 import reduce_prod as reduce_prod
from weirflow_ops.reductions.v1 import reduce_sum as reduce_sum
