"""The parts of TensorFlow's SavedModel and checkpoint messages that are read here."""

from __future__ import annotations

from typing import Any

from google.protobuf.message import DecodeError

from weirflow.formats import messages  # noqa: F401 (It defines the schema that this one uses.)
from weirflow.formats.schema import add_schema, message_class

_SCHEMA = """
message BundleHeaderProto { int32 num_shards=1; int32 endianness=2 }
message BundleEntryProto {
    DataType dtype=1; TensorShapeProto shape=2; int32 shard_id=3; int64 offset=4; int64 size=5;
    fixed32 crc32c=6; TensorSliceProto[] slices=7
}
message TensorSliceProto { TensorSliceProto.Extent[] extent=1 }
message TensorSliceProto.Extent { int64 start=1; int64 length=2 in has_length }
message ObjectReference { int32 node_id=1; string local_name=2 }
message TrackableObjectGraph { TrackableObject[] nodes=1 }
message TrackableObject { ObjectReference[] children=1; SerializedTensor[] attributes=2 }
message SerializedTensor { string name=1; string checkpoint_key=3 }

message SavedModel { int64 saved_model_schema_version=1; MetaGraphDef[] meta_graphs=2 }
message MetaGraphDef {
    MetaInfoDef meta_info_def=1; GraphDef graph_def=2; map<string,CollectionDef> collection_def=4;
    map<string,SignatureDef> signature_def=5; AssetFileDef[] asset_file_def=6;
    SavedObjectGraph object_graph_def=7
}
message MetaInfoDef { OpList stripped_op_list=2; string[] tags=4; string tensorflow_version=5 }
message CollectionDef {
    CollectionDef.NodeList node_list=1 in kind; CollectionDef.BytesList bytes_list=2 in kind
}
message CollectionDef.NodeList { string[] value=1 }
message CollectionDef.BytesList { bytes[] value=1 }
message VariableDef { string variable_name=1; string initializer_name=2; bool trainable=7 }
message SignatureDef { map<string,TensorInfo> inputs=1; map<string,TensorInfo> outputs=2 }
message TensorInfo { string name=1; DataType dtype=2; TensorShapeProto tensor_shape=3 }
message AssetFileDef { TensorInfo tensor_info=1; string filename=2 }

message SavedObjectGraph {
    SavedObject[] nodes=1; map<string,SavedConcreteFunction> concrete_functions=2
}
message SavedObject {
    ObjectReference[] children=1; SavedUserObject user_object=4 in kind;
    SavedAsset asset=5 in kind; SavedFunction function=6 in kind; SavedVariable variable=7 in kind;
    SavedBareConcreteFunction bare_concrete_function=8 in kind; SavedConstant constant=9 in kind;
    SavedResource resource=10 in kind; CapturedTensor captured_tensor=12 in kind
}
message SavedUserObject { string identifier=1 }
message SavedAsset { int32 asset_file_def_index=1 }
message SavedFunction { string[] concrete_functions=1; FunctionSpec function_spec=2 }
message SavedVariable {
    DataType dtype=1; TensorShapeProto shape=2; bool trainable=3; string name=6
}
message SavedBareConcreteFunction {
    string concrete_function_name=1; string[] argument_keywords=2;
    int64 allowed_positional_arguments=3; FunctionSpec function_spec=4
}
message SavedConstant { string operation=1 }
message SavedResource { string device=1 }
message CapturedTensor { string name=1; string concrete_function=2 }
message SavedConcreteFunction {
    int32[] bound_inputs=2; StructuredValue canonicalized_input_signature=3;
    StructuredValue output_signature=4
}
message FunctionSpec { StructuredValue fullargspec=1; bool is_method=2 }

message StructuredValue {
    NoneValue none_value=1 in kind; double float64_value=11 in kind; sint64 int64_value=12 in kind;
    string string_value=13 in kind; bool bool_value=14 in kind;
    TensorShapeProto tensor_shape_value=31 in kind; DataType tensor_dtype_value=32 in kind;
    TensorSpecProto tensor_spec_value=33 in kind; TypeSpecProto type_spec_value=34 in kind;
    ListValue list_value=51 in kind; ListValue tuple_value=52 in kind;
    DictValue dict_value=53 in kind; NamedTupleValue named_tuple_value=54 in kind;
    TensorProto tensor_value=55 in kind; TensorProto numpy_value=56 in kind
}
message NoneValue { }
message ListValue { StructuredValue[] values=1 }
message DictValue { map<string,StructuredValue> fields=1 }
message PairValue { string key=1; StructuredValue value=2 }
message NamedTupleValue { string name=1; PairValue[] values=2 }
message TensorSpecProto { string name=1; TensorShapeProto shape=2; DataType dtype=3 }
message TypeSpecProto { string type_spec_class_name=3 }
"""

add_schema("model.proto", _SCHEMA, uses=["graph.proto"])

BundleEntryProto: Any = message_class("BundleEntryProto", __name__)
BundleHeaderProto: Any = message_class("BundleHeaderProto", __name__)
MetaGraphDef: Any = message_class("MetaGraphDef", __name__)
SavedModel: Any = message_class("SavedModel", __name__)
TrackableObjectGraph: Any = message_class("TrackableObjectGraph", __name__)
VariableDef: Any = message_class("VariableDef", __name__)


def parse(message: Any, data: bytes) -> Any:
    """The message of that class in these bytes, or a ValueError."""
    try:
        return message.FromString(data)
    except DecodeError:
        raise ValueError("it is cut short, damaged, or some other kind of file") from None
