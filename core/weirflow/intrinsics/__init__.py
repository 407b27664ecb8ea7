"""The ops that the runtime itself knows: constants, control flow, variables and lists.

They register through the same hook as any package's. So do the optimiser's rules that are loaded
only for graphs with certain ops, in `REWRITES`.
"""

from weirflow.registry.hooks import Manifest, hookimpl

OPS = {
    "basic": "Const Placeholder PlaceholderWithDefault Identity IdentityN StopGradient "
    "PreventGradient Snapshot NoOp",
    "primitives": "Switch Merge Enter Exit NextIteration LoopCond ControlTrigger",
    "structured": "If While _CustomGradient _Recall",
    "variables": "VarHandleOp ReadVariableOp AssignVariableOp AssignAddVariableOp "
    "AssignSubVariableOp VarIsInitializedOp VariableShape ResourceGather _ScatterVariable",
    "transfers": "_Plan _StatefulPlan _Launch _StatefulLaunch _Send _Recv _Exchange _Agree",
    "fused": "_Fused",
    "row_blocks": "_RowBlocks",
    "legacy_arrays": "TensorArrayV3 TensorArrayGradV3 TensorArrayWriteV3 TensorArrayScatterV3 "
    "TensorArraySplitV3 TensorArrayReadV3 TensorArrayGatherV3 TensorArrayConcatV3 "
    "TensorArraySizeV3 TensorArrayCloseV3 StackV2 StackPushV2 StackPopV2 StackCloseV2 _NewArray "
    "_ArrayItems _ArrayAdd",
    "legacy_versions": "TopK BatchNormWithGlobalNormalization TileGrad MaxPoolV2 MaxPoolGradV2 "
    "TensorListScatter TensorListConcat",
    "variable_parts": "ResourceGatherNd ResourceScatterUpdate ResourceScatterAdd "
    "ResourceScatterSub ResourceScatterMul ResourceScatterDiv ResourceScatterMin "
    "ResourceScatterMax ResourceScatterNdUpdate ResourceScatterNdAdd ResourceScatterNdSub "
    "ResourceScatterNdMin ResourceScatterNdMax",
    "optionals": "OptionalNone OptionalFromValue OptionalHasValue OptionalGetValue "
    "TensorListElementShape",
    "keys": "_RunKey _AdvanceKey _AddAndRead RandomUniformInt",
    "callbacks": "EagerPyFunc",
    "lists": "TensorListZeros TensorListAdd TensorListReserve TensorListLength TensorListResize "
    "TensorListSetItem TensorListGetItem TensorListPushBack TensorListStack _ListWrite _ListTake "
    "_ListAccumulate _ListErase _ListAssemble",
    "list_composites": "EmptyTensorList TensorListFromTensor TensorListGather TensorListPopBack "
    "TensorListScatterIntoExistingList TensorListScatterV2 TensorListSplit TensorListConcatV2",
}
REWRITES = {
    "attention": "Softmax Max",
    "epilogues": "MatMul BatchMatMul BatchMatMulV2 Conv2D DepthwiseConv2dNative",
    "factors": "MatMul BatchMatMul BatchMatMulV2",
    "folding": "MatMul BatchMatMul BatchMatMulV2 Conv2D DepthwiseConv2dNative",
    "histories": "_ListTake",
    "pooling": "MaxPoolGrad",
    "scatters": "TensorScatterUpdate",
    "softmax": "Softmax Max",
    "windows": "StridedSlice _TensorStridedSliceAdd",
}


@hookimpl
def weirflow_manifest() -> Manifest:
    return Manifest(
        ops={f"{__name__}.{module}": names.split() for module, names in OPS.items()},
        rewrites={
            f"weirflow.passes.rules.{module}": names.split() for module, names in REWRITES.items()
        },
    )
