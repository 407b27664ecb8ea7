import pickle

import numpy as np
import pytest

import weirflow as wf
from weirflow.ir import dtypes, errors


@pytest.mark.parametrize("dtype", dtypes.ALL, ids=repr)
def test_there_is_one_object_for_each_dtype(dtype):
    assert wf.as_dtype(dtype.name) is wf.as_dtype(dtype.as_datatype_enum) is dtype
    assert pickle.loads(pickle.dumps(dtype)) is dtype
    if dtype.is_numpy_compatible:
        assert wf.as_dtype(dtype.as_numpy_dtype) is dtype
        assert np.dtype(dtype.as_numpy_dtype).itemsize == dtype.size


def test_other_spellings():
    assert wf.float32 == "float" and wf.float64 == np.dtype(">f8") and wf.float16 == "half"
    assert wf.as_dtype(np.dtype("U3")) is wf.as_dtype(bytes) is wf.string
    assert wf.float32 != wf.float64 and wf.float32 != "nonsense"


@pytest.mark.parametrize("spelling", ["float128", 99, None, np.datetime64, 1.0])
def test_what_is_no_dtype_is_refused(spelling):
    with pytest.raises(TypeError, match="not a dtype"):
        wf.as_dtype(spelling)


def test_ranges_and_parts():
    assert (wf.int8.min, wf.uint16.max, wf.float16.max) == (-128, 65535, 65504)
    assert wf.bfloat16.max > 3e38 and wf.complex128.real_dtype is wf.float64
    with pytest.raises(TypeError, match="no smallest"):
        wf.string.min  # noqa: B018


def test_each_error_code_has_a_public_class_that_can_cross_processes():
    assert sorted(errors.BY_CODE) == list(range(1, 17))
    for kind in errors.BY_CODE.values():
        assert getattr(wf.errors, kind.__name__) is kind
        error = pickle.loads(pickle.dumps(kind(None, None, "why")))
        assert (type(error), error.message, str(error)) == (kind, "why", "why")


def test_only_text_classes_mean_strings():
    assert all(wf.as_dtype(cls) is wf.string for cls in (str, bytes, object, np.object_, np.str_))
    for cls in (list, dict, wf.Tensor):
        with pytest.raises(TypeError, match="not a dtype"):
            wf.as_dtype(cls)
