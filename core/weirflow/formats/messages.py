"""GraphDef and the messages in it, with TensorFlow's field names and numbers."""

from __future__ import annotations

from typing import Any

from weirflow.formats.schema import add_schema, message_class

REF_OFFSET = 100  # Added to a dtype's number, it gives that of a v1 variable of the dtype.

_DATA_TYPES = """FLOAT DOUBLE INT32 UINT8 INT16 INT8 STRING COMPLEX64 INT64 BOOL QINT8 QUINT8 QINT32
BFLOAT16 QINT16 QUINT16 UINT16 COMPLEX128 HALF RESOURCE VARIANT UINT32 UINT64 FLOAT8_E5M2
FLOAT8_E4M3FN FLOAT8_E4M3FNUZ FLOAT8_E4M3B11FNUZ FLOAT8_E5M2FNUZ INT4 UINT4 INT2 UINT2
FLOAT4_E2M1FN"""
DATA_TYPE_NAMES = {
    number + offset: f"DT_{name}{suffix}"
    for offset, suffix in ((0, ""), (REF_OFFSET, "_REF"))
    for number, name in enumerate(_DATA_TYPES.split(), 1)
}
_DATA_TYPE = " ".join(f"{name}={number}" for number, name in DATA_TYPE_NAMES.items())

_SCHEMA = """
message GraphDef {
    NodeDef[] node=1; VersionDef versions=4; int32 version=3; FunctionDefLibrary library=2;
    GraphDebugInfo debug_info=5
}
message VersionDef { int32 producer=1; int32 min_consumer=2; int32[] bad_consumers=3 }
message NodeDef {
    string name=1; string op=2; string[] input=3; string device=4; map<string,AttrValue> attr=5;
    NodeDef.ExperimentalDebugInfo experimental_debug_info=6; FullTypeDef experimental_type=7
}
message NodeDef.ExperimentalDebugInfo {
    string[] original_node_names=1; string[] original_func_names=2
}
message AttrValue {
    bytes s=2 in value; int64 i=3 in value; float f=4 in value; bool b=5 in value;
    DataType type=6 in value; TensorShapeProto shape=7 in value; TensorProto tensor=8 in value;
    AttrValue.ListValue list=1 in value; NameAttrList func=10 in value;
    string placeholder=9 in value
}
message AttrValue.ListValue {
    bytes[] s=2; int64[] i=3; float[] f=4; bool[] b=5; DataType[] type=6;
    TensorShapeProto[] shape=7; TensorProto[] tensor=8; NameAttrList[] func=9
}
message NameAttrList { string name=1; map<string,AttrValue> attr=2 }

message TensorShapeProto { TensorShapeProto.Dim[] dim=2; bool unknown_rank=3 }
message TensorShapeProto.Dim { int64 size=1; string name=2 }
message TensorProto {
    DataType dtype=1; TensorShapeProto tensor_shape=2; int32 version_number=3;
    bytes tensor_content=4; int32[] half_val=13; float[] float_val=5; double[] double_val=6;
    int32[] int_val=7; bytes[] string_val=8; float[] scomplex_val=9; int64[] int64_val=10;
    bool[] bool_val=11; double[] dcomplex_val=12; ResourceHandleProto[] resource_handle_val=14;
    VariantTensorDataProto[] variant_val=15; uint32[] uint32_val=16; uint64[] uint64_val=17;
    bytes float8_val=18
}
message VariantTensorDataProto { string type_name=1; bytes metadata=2; TensorProto[] tensors=3 }
message ResourceHandleProto {
    string device=1; string container=2; string name=3; uint64 hash_code=4;
    string maybe_type_name=5; ResourceHandleProto.DtypeAndShape[] dtypes_and_shapes=6
}
message ResourceHandleProto.DtypeAndShape { DataType dtype=1; TensorShapeProto shape=2 }

message FunctionDefLibrary {
    FunctionDef[] function=1; GradientDef[] gradient=2; RegisteredGradient[] registered_gradients=3
}
message GradientDef { string function_name=1; string gradient_func=2 }
message RegisteredGradient { string gradient_func=1; string registered_op_type=2 }
message FunctionDef {
    OpDef signature=1; map<string,AttrValue> attr=5; map<uint32,FunctionDef.ArgAttrs> arg_attr=7;
    map<uint32,uint32> resource_arg_unique_id=8; NodeDef[] node_def=3; map<string,string> ret=4;
    map<string,string> control_ret=6
}
message FunctionDef.ArgAttrs { map<string,AttrValue> attr=1 }
message OpDef {
    string name=1; OpDef.ArgDef[] input_arg=2; OpDef.ArgDef[] output_arg=3;
    string[] control_output=20; OpDef.AttrDef[] attr=4; OpDeprecation deprecation=8;
    string summary=5; string description=6; bool is_commutative=18; bool is_aggregate=16;
    bool is_stateful=17; bool allows_uninitialized_input=19; bool is_distributed_communication=21
}
message OpDef.ArgDef {
    string name=1; string description=2; DataType type=3; string type_attr=4; string number_attr=5;
    string type_list_attr=6; ResourceHandleProto.DtypeAndShape[] handle_data=7; bool is_ref=16;
    FullTypeDef experimental_full_type=17
}
message OpDef.AttrDef {
    string name=1; string type=2; AttrValue default_value=3; string description=4;
    bool has_minimum=5; int64 minimum=6; AttrValue allowed_values=7
}
message OpDeprecation { int32 version=1; string explanation=2 }
message OpList { OpDef[] op=1 }

message FullTypeDef {
    FullTypeId type_id=1; FullTypeDef[] args=2; string s=3 in attr; int64 i=4 in attr
}
enum FullTypeId {
    TFT_UNSET=0 TFT_VAR=1 TFT_ANY=2 TFT_PRODUCT=3 TFT_NAMED=4 TFT_FOR_EACH=20 TFT_CALLABLE=100
    TFT_TENSOR=1000 TFT_ARRAY=1001 TFT_OPTIONAL=1002 TFT_LITERAL=1003 TFT_ENCODED=1004
    TFT_SHAPE_TENSOR=1005 TFT_BOOL=200 TFT_UINT8=201 TFT_UINT16=202 TFT_UINT32=203 TFT_UINT64=204
    TFT_INT8=205 TFT_INT16=206 TFT_INT32=207 TFT_INT64=208 TFT_HALF=209 TFT_FLOAT=210
    TFT_DOUBLE=211 TFT_COMPLEX64=212 TFT_COMPLEX128=213 TFT_STRING=214 TFT_BFLOAT16=215
    TFT_DATASET=10102 TFT_RAGGED=10103 TFT_ITERATOR=10104 TFT_MUTEX_LOCK=10202
    TFT_LEGACY_VARIANT=10203
}

message GraphDebugInfo {
    string[] files=1; map<fixed64,GraphDebugInfo.FileLineCol> frames_by_id=4;
    map<fixed64,GraphDebugInfo.StackTrace> traces_by_id=6;
    map<string,GraphDebugInfo.StackTrace> traces=2; map<string,fixed64> name_to_trace_id=5
}
message GraphDebugInfo.FileLineCol {
    int32 file_index=1; int32 line=2; int32 col=3; string func=4; string code=5
}
message GraphDebugInfo.StackTrace {
    GraphDebugInfo.FileLineCol[] file_line_cols=1; fixed64[] frame_id=2
}
"""

add_schema("graph.proto", f"enum DataType {{ DT_INVALID=0 {_DATA_TYPE} }}{_SCHEMA}")

AttrValue: Any = message_class("AttrValue", __name__)
FunctionDef: Any = message_class("FunctionDef", __name__)
FunctionDefLibrary: Any = message_class("FunctionDefLibrary", __name__)
GraphDef: Any = message_class("GraphDef", __name__)
NameAttrList: Any = message_class("NameAttrList", __name__)
NodeDef: Any = message_class("NodeDef", __name__)
OpDef: Any = message_class("OpDef", __name__)
TensorProto: Any = message_class("TensorProto", __name__)
TensorShapeProto: Any = message_class("TensorShapeProto", __name__)


def is_message(value: Any, name: str) -> bool:
    """Whether the value is that message, be its class ours or TensorFlow's."""
    descriptor = getattr(type(value), "DESCRIPTOR", None)
    return getattr(descriptor, "full_name", None) == f"tensorflow.{name}"
