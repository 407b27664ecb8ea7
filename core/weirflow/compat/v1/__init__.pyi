from weirflow import *
from weirflow.compat.v1 import debugging as debugging
from weirflow.compat.v1 import gfile as gfile
from weirflow.compat.v1 import graph_util as graph_util
from weirflow.compat.v1 import image as image
from weirflow.compat.v1 import initializers as initializers
from weirflow.compat.v1 import linalg as linalg
from weirflow.compat.v1 import logging as logging
from weirflow.compat.v1 import losses as losses
from weirflow.compat.v1 import math as math
from weirflow.compat.v1 import nn as nn
from weirflow.compat.v1 import random as random
from weirflow.compat.v1 import saved_model as saved_model
from weirflow.compat.v1 import spectral as spectral
from weirflow.compat.v1 import strings as strings
from weirflow.compat.v1 import train as train
from weirflow.formats.messages import AttrValue as AttrValue
from weirflow.formats.messages import GraphDef as GraphDef
from weirflow.formats.messages import NameAttrList as NameAttrList
from weirflow.formats.messages import NodeDef as NodeDef
from weirflow.frontend.cond import cond_v1 as _cond_
from weirflow.frontend.environment import VERSION as VERSION
from weirflow.frontend.function.wrapped import wrap_function as wrap_function
from weirflow.frontend.random_keys import set_seed as _set_random_seed_
from weirflow.frontend.scopes import disable_eager_execution as _disable_v2_behavior_
from weirflow.frontend.scopes import disable_eager_execution as disable_eager_execution
from weirflow.frontend.scopes import enable_eager_execution as _enable_v2_behavior_
from weirflow.frontend.scopes import enable_eager_execution as enable_eager_execution
from weirflow.frontend.scopes import get_default_graph as get_default_graph
from weirflow.frontend.scopes import reset_default_graph as reset_default_graph
from weirflow.frontend.session import InteractiveSession as InteractiveSession
from weirflow.frontend.session import Session as Session
from weirflow.frontend.session import get_default_session as get_default_session
from weirflow.frontend.session_options import ConfigProto as ConfigProto
from weirflow.frontend.session_options import RunOptions as RunOptions
from weirflow.frontend.v1.collections import GraphKeys as GraphKeys
from weirflow.frontend.v1.collections import add_to_collection as add_to_collection
from weirflow.frontend.v1.collections import add_to_collections as add_to_collections
from weirflow.frontend.v1.collections import get_collection as get_collection
from weirflow.frontend.v1.collections import get_collection_ref as get_collection_ref
from weirflow.frontend.v1.collections import global_variables as _all_variables_
from weirflow.frontend.v1.collections import global_variables as global_variables
from weirflow.frontend.v1.collections import global_variables_initializer as _initialize_all_variables_
from weirflow.frontend.v1.collections import global_variables_initializer as global_variables_initializer
from weirflow.frontend.v1.collections import local_variables as local_variables
from weirflow.frontend.v1.collections import local_variables_initializer as _initialize_local_variables_
from weirflow.frontend.v1.collections import local_variables_initializer as local_variables_initializer
from weirflow.frontend.v1.collections import model_variables as model_variables
from weirflow.frontend.v1.collections import moving_average_variables as moving_average_variables
from weirflow.frontend.v1.collections import tables_initializer as tables_initializer
from weirflow.frontend.v1.collections import trainable_variables as trainable_variables
from weirflow.frontend.v1.collections import variables_initializer as _initialize_variables_
from weirflow.frontend.v1.collections import variables_initializer as variables_initializer
from weirflow.frontend.v1.initializers import Constant as _constant_initializer_
from weirflow.frontend.v1.initializers import GlorotNormal as _glorot_normal_initializer_
from weirflow.frontend.v1.initializers import GlorotUniform as _glorot_uniform_initializer_
from weirflow.frontend.v1.initializers import Ones as _ones_initializer_
from weirflow.frontend.v1.initializers import Orthogonal as _orthogonal_initializer_
from weirflow.frontend.v1.initializers import RandomNormal as _random_normal_initializer_
from weirflow.frontend.v1.initializers import RandomUniform as _random_uniform_initializer_
from weirflow.frontend.v1.initializers import TruncatedNormal as _truncated_normal_initializer_
from weirflow.frontend.v1.initializers import VarianceScaling as _variance_scaling_initializer_
from weirflow.frontend.v1.initializers import Zeros as _zeros_initializer_
from weirflow.frontend.v1.spellings import choose_control_flow as _disable_control_flow_v2_
from weirflow.frontend.v1.spellings import choose_control_flow as _enable_control_flow_v2_
from weirflow.frontend.v1.spellings import colocate_with as colocate_with
from weirflow.frontend.v1.spellings import constant as constant
from weirflow.frontend.v1.spellings import convert_to_tensor as convert_to_tensor
from weirflow.frontend.v1.spellings import dimension_value as dimension_value
from weirflow.frontend.v1.spellings import tuple_ as _tuple_
from weirflow.frontend.v1.spellings import verify_tensor_all_finite as verify_tensor_all_finite
from weirflow.frontend.v1.state import Variable as Variable
from weirflow.frontend.v1.state import assign as assign
from weirflow.frontend.v1.state import assign_add as assign_add
from weirflow.frontend.v1.state import assign_sub as assign_sub
from weirflow.frontend.v1.state import enable_resource_variables as enable_resource_variables
from weirflow.frontend.v1.state import is_variable_initialized as is_variable_initialized
from weirflow.frontend.v1.state import report_uninitialized_variables as report_uninitialized_variables
from weirflow.frontend.v1.state import resource_variables_enabled as resource_variables_enabled
from weirflow.frontend.v1.state import scatter_add as scatter_add
from weirflow.frontend.v1.state import scatter_div as scatter_div
from weirflow.frontend.v1.state import scatter_max as scatter_max
from weirflow.frontend.v1.state import scatter_min as scatter_min
from weirflow.frontend.v1.state import scatter_mul as scatter_mul
from weirflow.frontend.v1.state import scatter_nd_add as scatter_nd_add
from weirflow.frontend.v1.state import scatter_nd_sub as scatter_nd_sub
from weirflow.frontend.v1.state import scatter_nd_update as scatter_nd_update
from weirflow.frontend.v1.state import scatter_sub as scatter_sub
from weirflow.frontend.v1.state import scatter_update as scatter_update
from weirflow.frontend.v1.templates import make_template as make_template
from weirflow.frontend.v1.variable_scopes import AUTO_REUSE as AUTO_REUSE
from weirflow.frontend.v1.variable_scopes import VariableScope as VariableScope
from weirflow.frontend.v1.variable_scopes import get_local_variable as get_local_variable
from weirflow.frontend.v1.variable_scopes import get_variable as get_variable
from weirflow.frontend.v1.variable_scopes import get_variable_scope as get_variable_scope
from weirflow.frontend.v1.variable_scopes import variable_scope as variable_scope
from weirflow.frontend.while_loop import while_loop_v1 as _while_loop_
from weirflow.intrinsics.basic import placeholder as placeholder
from weirflow.intrinsics.basic import placeholder_with_default as placeholder_with_default
from weirflow.ir.dimensions import Dimension as Dimension
from weirflow.ir.errors import OpError as OpError
from weirflow.transforms.jacobians import hessians_v1 as _hessians_
from weirflow.transforms.graph_gradients import gradients_v1 as _gradients_
from weirflow_ops.array.blocks import batch_to_space as _batch_to_space_nd_
from weirflow_ops.array.creation import linspace as _lin_space_
from weirflow_ops.array.masks import where as _where_v2_
from weirflow_ops.array.reversing import reverse as _reverse_v2_
from weirflow_ops.array.scattering import tensor_scatter_nd_add as _tensor_scatter_add_
from weirflow_ops.array.scattering import tensor_scatter_nd_sub as _tensor_scatter_sub_
from weirflow_ops.array.scattering import tensor_scatter_nd_update as _tensor_scatter_update_
from weirflow_ops.array.transposing import invert_permutation as invert_permutation
from weirflow_ops.array.v1 import batch_gather as batch_gather
from weirflow_ops.array.v1 import batch_to_space as batch_to_space
from weirflow_ops.array.v1 import boolean_mask as boolean_mask
from weirflow_ops.array.v1 import depth_to_space as depth_to_space
from weirflow_ops.array.v1 import expand_dims as expand_dims
from weirflow_ops.array.v1 import gather as gather
from weirflow_ops.array.v1 import gather_nd as gather_nd
from weirflow_ops.array.v1 import pad as pad
from weirflow_ops.array.v1 import reverse_sequence as reverse_sequence
from weirflow_ops.array.v1 import shape as shape
from weirflow_ops.array.v1 import size as size
from weirflow_ops.array.v1 import space_to_batch as space_to_batch
from weirflow_ops.array.v1 import space_to_depth as space_to_depth
from weirflow_ops.array.v1 import squeeze as squeeze
from weirflow_ops.array.v1 import transpose as transpose
from weirflow_ops.array.v1 import where as where
from weirflow_ops.effects.assertions import check_numerics as check_numerics
from weirflow_ops.effects.callbacks import py_func as py_func
from weirflow_ops.effects.comparisons import assert_equal_v1 as _assert_equal_
from weirflow_ops.effects.comparisons import assert_greater_equal_v1 as _assert_greater_equal_
from weirflow_ops.effects.comparisons import assert_greater_v1 as _assert_greater_
from weirflow_ops.effects.comparisons import assert_less_equal_v1 as _assert_less_equal_
from weirflow_ops.effects.comparisons import assert_less_v1 as _assert_less_
from weirflow_ops.effects.comparisons import assert_near_v1 as _assert_near_
from weirflow_ops.effects.comparisons import assert_negative_v1 as _assert_negative_
from weirflow_ops.effects.comparisons import assert_non_negative_v1 as _assert_non_negative_
from weirflow_ops.effects.comparisons import assert_non_positive_v1 as _assert_non_positive_
from weirflow_ops.effects.comparisons import assert_none_equal_v1 as _assert_none_equal_
from weirflow_ops.effects.comparisons import assert_positive_v1 as _assert_positive_
from weirflow_ops.effects.printing import Print as Print
from weirflow_ops.effects.structure import assert_integer as assert_integer
from weirflow_ops.effects.structure import assert_proper_iterable as assert_proper_iterable
from weirflow_ops.effects.structure import assert_rank_at_least_v1 as _assert_rank_at_least_
from weirflow_ops.effects.structure import assert_rank_in_v1 as _assert_rank_in_
from weirflow_ops.effects.structure import assert_rank_v1 as _assert_rank_
from weirflow_ops.effects.structure import assert_same_float_dtype as assert_same_float_dtype
from weirflow_ops.effects.structure import assert_type as assert_type
from weirflow_ops.effects.structure import is_numeric_tensor as is_numeric_tensor
from weirflow_ops.image.augmentation import random_crop as random_crop
from weirflow_ops.image.v1 import extract_image_patches as extract_image_patches
from weirflow_ops.linalg.determinants import det as _matrix_determinant_
from weirflow_ops.linalg.diagonals import band_part as _matrix_band_part_
from weirflow_ops.linalg.diagonals import diag as _matrix_diag_
from weirflow_ops.linalg.diagonals import diag_part as _matrix_diag_part_
from weirflow_ops.linalg.diagonals import set_diag as _matrix_set_diag_
from weirflow_ops.linalg.diagonals import tensor_diag as _diag_
from weirflow_ops.linalg.diagonals import tensor_diag_part as _diag_part_
from weirflow_ops.linalg.diagonals import trace as trace
from weirflow_ops.linalg.factors import qr as qr
from weirflow_ops.linalg.functions import sqrtm as _matrix_square_root_
from weirflow_ops.linalg.least_squares import lstsq as _matrix_solve_ls_
from weirflow_ops.linalg.matrices import matrix_transpose as matrix_transpose
from weirflow_ops.linalg.solvers import cholesky as cholesky
from weirflow_ops.linalg.solvers import cholesky_solve as cholesky_solve
from weirflow_ops.linalg.solvers import inv as _matrix_inverse_
from weirflow_ops.linalg.solvers import solve as _matrix_solve_
from weirflow_ops.linalg.solvers import triangular_solve as _matrix_triangular_solve_
from weirflow_ops.linalg.spectra import eigh as _self_adjoint_eig_
from weirflow_ops.linalg.spectra import eigvalsh as _self_adjoint_eigvals_
from weirflow_ops.linalg.spectra import svd as svd
from weirflow_ops.linalg.vectors import cross as cross
from weirflow_ops.math.activations import log_sigmoid as log_sigmoid
from weirflow_ops.math.arithmetic import accumulate_n as accumulate_n
from weirflow_ops.math.complex_numbers import angle as angle
from weirflow_ops.math.complex_numbers import conj as conj
from weirflow_ops.math.complex_numbers import imag as imag
from weirflow_ops.math.complex_numbers import real as real
from weirflow_ops.math.conversion import ones_like_v1 as _ones_like_
from weirflow_ops.math.conversion import to_double as to_double
from weirflow_ops.math.conversion import to_float as to_float
from weirflow_ops.math.conversion import to_int32 as to_int32
from weirflow_ops.math.conversion import to_int64 as to_int64
from weirflow_ops.math.conversion import zeros_like_v1 as _zeros_like_
from weirflow_ops.math.distances import global_norm as global_norm
from weirflow_ops.math.distances import squared_difference as squared_difference
from weirflow_ops.math.division import ceil as ceil
from weirflow_ops.math.division import div as div
from weirflow_ops.math.division import floordiv as _floor_div_
from weirflow_ops.math.division import floordiv as floordiv
from weirflow_ops.math.division import floormod as _mod_
from weirflow_ops.math.division import floormod as floormod
from weirflow_ops.math.division import rint as rint
from weirflow_ops.math.exponential import expm1 as expm1
from weirflow_ops.math.exponential import log as log
from weirflow_ops.math.exponential import log1p as log1p
from weirflow_ops.math.exponential import reciprocal as reciprocal
from weirflow_ops.math.exponential import rsqrt as rsqrt
from weirflow_ops.math.guarded import divide_no_nan as _div_no_nan_
from weirflow_ops.math.higher import betainc as betainc
from weirflow_ops.math.higher import igamma as igamma
from weirflow_ops.math.higher import igammac as igammac
from weirflow_ops.math.higher import polygamma as polygamma
from weirflow_ops.math.higher import zeta as zeta
from weirflow_ops.math.logic import is_finite as is_finite
from weirflow_ops.math.logic import is_inf as is_inf
from weirflow_ops.math.logic import is_nan as is_nan
from weirflow_ops.math.logic import is_non_decreasing as is_non_decreasing
from weirflow_ops.math.logic import is_strictly_increasing as is_strictly_increasing
from weirflow_ops.math.logic import logical_xor as logical_xor
from weirflow_ops.math.special import digamma as digamma
from weirflow_ops.math.special import erf as erf
from weirflow_ops.math.special import erfc as erfc
from weirflow_ops.math.special import lbeta as lbeta
from weirflow_ops.math.special import lgamma as lgamma
from weirflow_ops.random.basic import normal as _random_normal_
from weirflow_ops.random.basic import truncated_normal as truncated_normal
from weirflow_ops.random.basic import uniform as _random_uniform_
from weirflow_ops.random.choices import multinomial as multinomial
from weirflow_ops.random.choices import shuffle as _random_shuffle_
from weirflow_ops.random.distributions import gamma as _random_gamma_
from weirflow_ops.random.distributions import poisson_v1 as _random_poisson_
from weirflow_ops.reductions.scans import cumprod as cumprod
from weirflow_ops.reductions.searching import setdiff1d as setdiff1d
from weirflow_ops.reductions.segments import unsorted_segment_max as unsorted_segment_max
from weirflow_ops.reductions.segments import unsorted_segment_mean as unsorted_segment_mean
from weirflow_ops.reductions.segments import unsorted_segment_min as unsorted_segment_min
from weirflow_ops.reductions.segments import unsorted_segment_prod as unsorted_segment_prod
from weirflow_ops.reductions.segments import unsorted_segment_sqrt_n as unsorted_segment_sqrt_n
from weirflow_ops.reductions.segments import unsorted_segment_sum as unsorted_segment_sum
from weirflow_ops.reductions.sorted_segments import segment_max as segment_max
from weirflow_ops.reductions.sorted_segments import segment_mean as segment_mean
from weirflow_ops.reductions.sorted_segments import segment_min as segment_min
from weirflow_ops.reductions.sorted_segments import segment_prod as segment_prod
from weirflow_ops.reductions.sorted_segments import segment_sum as segment_sum
from weirflow_ops.reductions.v1 import arg_max as arg_max
from weirflow_ops.reductions.v1 import arg_min as arg_min
from weirflow_ops.reductions.v1 import argmax as argmax
from weirflow_ops.reductions.v1 import argmin as argmin
from weirflow_ops.reductions.v1 import bincount as bincount
from weirflow_ops.reductions.v1 import clip_by_average_norm as clip_by_average_norm
from weirflow_ops.reductions.v1 import confusion_matrix as confusion_matrix
from weirflow_ops.reductions.v1 import count_nonzero as count_nonzero
from weirflow_ops.reductions.v1 import norm as norm
from weirflow_ops.reductions.v1 import reduce_all as reduce_all
from weirflow_ops.reductions.v1 import reduce_any as reduce_any
from weirflow_ops.reductions.v1 import reduce_logsumexp as reduce_logsumexp
from weirflow_ops.reductions.v1 import reduce_max as reduce_max
from weirflow_ops.reductions.v1 import reduce_mean as reduce_mean
from weirflow_ops.reductions.v1 import reduce_min as reduce_min
from weirflow_ops.reductions.v1 import reduce_prod as reduce_prod
from weirflow_ops.reductions.v1 import reduce_sum as reduce_sum
from weirflow_ops.signal.fourier import fft as fft
from weirflow_ops.signal.fourier import fft2d as fft2d
from weirflow_ops.signal.fourier import fft3d as fft3d
from weirflow_ops.signal.fourier import ifft as ifft
from weirflow_ops.signal.fourier import ifft2d as ifft2d
from weirflow_ops.signal.fourier import ifft3d as ifft3d
from weirflow_ops.strings.editing import strip as _string_strip_
from weirflow_ops.strings.hashing import to_hash_bucket_fast as _string_to_hash_bucket_fast_
from weirflow_ops.strings.hashing import to_hash_bucket_strong as _string_to_hash_bucket_strong_
from weirflow_ops.strings.joining import join as _string_join_
from weirflow_ops.strings.patterns import regex_replace as regex_replace
from weirflow_ops.strings.v1 import reduce_join as reduce_join
from weirflow_ops.strings.v1 import substr as substr
from weirflow_ops.strings.v1 import to_hash_bucket as _string_to_hash_bucket_
from weirflow_ops.strings.v1 import to_number as _string_to_number_

all_variables = _all_variables_
assert_equal = _assert_equal_
assert_greater = _assert_greater_
assert_greater_equal = _assert_greater_equal_
assert_less = _assert_less_
assert_less_equal = _assert_less_equal_
assert_near = _assert_near_
assert_negative = _assert_negative_
assert_non_negative = _assert_non_negative_
assert_non_positive = _assert_non_positive_
assert_none_equal = _assert_none_equal_
assert_positive = _assert_positive_
assert_rank = _assert_rank_
assert_rank_at_least = _assert_rank_at_least_
assert_rank_in = _assert_rank_in_
batch_to_space_nd = _batch_to_space_nd_
cond = _cond_
constant_initializer = _constant_initializer_
diag = _diag_
diag_part = _diag_part_
disable_control_flow_v2 = _disable_control_flow_v2_
disable_v2_behavior = _disable_v2_behavior_
div_no_nan = _div_no_nan_
enable_control_flow_v2 = _enable_control_flow_v2_
enable_v2_behavior = _enable_v2_behavior_
floor_div = _floor_div_
glorot_normal_initializer = _glorot_normal_initializer_
glorot_uniform_initializer = _glorot_uniform_initializer_
gradients = _gradients_
hessians = _hessians_
initialize_all_variables = _initialize_all_variables_
initialize_local_variables = _initialize_local_variables_
initialize_variables = _initialize_variables_
lin_space = _lin_space_
matrix_band_part = _matrix_band_part_
matrix_determinant = _matrix_determinant_
matrix_diag = _matrix_diag_
matrix_diag_part = _matrix_diag_part_
matrix_inverse = _matrix_inverse_
matrix_set_diag = _matrix_set_diag_
matrix_solve = _matrix_solve_
matrix_solve_ls = _matrix_solve_ls_
matrix_square_root = _matrix_square_root_
matrix_triangular_solve = _matrix_triangular_solve_
mod = _mod_
ones_initializer = _ones_initializer_
ones_like = _ones_like_
orthogonal_initializer = _orthogonal_initializer_
random_gamma = _random_gamma_
random_normal = _random_normal_
random_normal_initializer = _random_normal_initializer_
random_poisson = _random_poisson_
random_shuffle = _random_shuffle_
random_uniform = _random_uniform_
random_uniform_initializer = _random_uniform_initializer_
reverse_v2 = _reverse_v2_
self_adjoint_eig = _self_adjoint_eig_
self_adjoint_eigvals = _self_adjoint_eigvals_
set_random_seed = _set_random_seed_
string_join = _string_join_
string_strip = _string_strip_
string_to_hash_bucket = _string_to_hash_bucket_
string_to_hash_bucket_fast = _string_to_hash_bucket_fast_
string_to_hash_bucket_strong = _string_to_hash_bucket_strong_
string_to_number = _string_to_number_
tensor_scatter_add = _tensor_scatter_add_
tensor_scatter_sub = _tensor_scatter_sub_
tensor_scatter_update = _tensor_scatter_update_
truncated_normal_initializer = _truncated_normal_initializer_
tuple = _tuple_
variance_scaling_initializer = _variance_scaling_initializer_
where_v2 = _where_v2_
while_loop = _while_loop_
zeros_initializer = _zeros_initializer_
zeros_like = _zeros_like_
