import pickle

import numpy as np
import pytest
from google.protobuf import descriptor_pool

import weirflow as wf
from weirflow.formats.messages import GraphDef, TensorProto
from weirflow.ir import dtypes


def shaped(*sizes, **fields):
    return TensorProto(tensor_shape={"dim": [{"size": size} for size in sizes]}, **fields)


def test_messages_stay_out_of_the_default_pool_and_pickle():
    graph_def = GraphDef(node=[{"name": "a", "op": "NoOp"}])
    assert pickle.loads(pickle.dumps(graph_def)) == graph_def
    assert GraphDef.DESCRIPTOR.file.pool is not descriptor_pool.Default()


def test_field_numbers_are_tensorflows():
    graph_def = GraphDef.FromString(b"\x0a\x0f\x0a\x01a\x12\x01B\x2a\x07\x0a\x01T\x12\x02\x30\x03")
    assert (graph_def.node[0].name, graph_def.node[0].op) == ("a", "B")
    assert "DT_INT32" in str(graph_def.node[0].attr["T"])


@pytest.mark.parametrize("shape", [(), (0, 2), (1,), (2, 3)])
@pytest.mark.parametrize("dtype", dtypes.PLAIN, ids=lambda dtype: dtype.name)
def test_arrays_come_back_as_they_went(dtype, shape):
    array = (np.arange(np.prod(shape, dtype=int)) - 1).astype(dtype.as_numpy_dtype).reshape(shape)
    found = wf.make_ndarray(wf.make_tensor_proto(array))
    assert found.dtype == array.dtype and found.flags.writeable
    assert np.array_equal(found, array)


def test_strings_listed_and_packed():
    proto = wf.make_tensor_proto(["é", b"a\0"])
    assert wf.make_ndarray(proto).tolist() == ["é".encode(), b"a\0"]
    packed = shaped(2, dtype="DT_STRING", tensor_content=b"\x01\x82\x01a" + b"b" * 130)
    assert wf.make_ndarray(packed).tolist() == [b"a", b"b" * 130]


def test_the_last_listed_value_is_repeated():
    assert wf.make_ndarray(shaped(4, dtype="DT_INT32", int_val=[1, 2])).tolist() == [1, 2, 2, 2]
    assert wf.make_ndarray(shaped(2, dtype="DT_FLOAT")).tolist() == [0, 0]
    assert wf.make_ndarray(wf.make_tensor_proto([1, 2], shape=[3])).tolist() == [1, 2, 2]
    assert wf.make_ndarray(wf.make_tensor_proto(7, shape=[2])).tolist() == [7, 7]


@pytest.mark.parametrize(
    "proto",
    [
        shaped(3, dtype="DT_FLOAT", tensor_content=bytes(8)),
        shaped(2**32, 2**32, dtype="DT_FLOAT", tensor_content=bytes(8)),
        shaped(2**20, 2**20, dtype="DT_FLOAT", float_val=[1]),
        shaped(1, dtype="DT_FLOAT", float_val=[1, 2]),
        shaped(-1, dtype="DT_FLOAT"),
        shaped(1, dtype="DT_COMPLEX64", scomplex_val=[1]),
        shaped(2**40, dtype="DT_STRING", tensor_content=b"\x01a"),
        shaped(1, dtype="DT_QINT8"),
        shaped(dtype="DT_RESOURCE"),
    ],
)
def test_a_tensor_that_lies_is_refused(proto):
    with pytest.raises(wf.errors.InvalidArgumentError):
        wf.make_ndarray(proto)


def test_values_must_fit_the_shape():
    with pytest.raises(ValueError, match="cannot hold"):
        wf.make_tensor_proto([1, 2, 3], shape=[2])
    with pytest.raises(TypeError, match="Expected values of shape"):
        wf.make_tensor_proto([1, 2], shape=[1, 2], verify_shape=True)
