// Generated from the op table. To regenerate: CHAINRT_REGENERATE=1 cargo test

#ifndef CHAINRT_BASE_TD
#define CHAINRT_BASE_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpBase.td"

def TfrtFallbackAsync_Dialect : Dialect {
  let name = "tfrt_fallback_async";
  let cppNamespace = "::mlir::tfrt_fallback_async";
  let summary = "TensorFlow's kernels, run asynchronously.";
  let description = "Its `initialize` must call `allowUnknownOperations` and `allowUnknownTypes`.";
}

def TfrtFallback_Dialect : Dialect {
  let name = "tfrt_fallback";
  let cppNamespace = "::mlir::tfrt_fallback";
  let summary = "The types that TensorFlow's kernels work on.";
  let useDefaultTypePrinterParser = 1;
}

def TfrtFallback_TfTensorType : TypeDef<TfrtFallback_Dialect, "TfTensor"> {
  let mnemonic = "tf_tensor";
  let summary = "!tfrt_fallback.tf_tensor";
  let description = "A tensor. Its dtype and shape are not part of the type.";
}

def TfrtFallback_TfAllocatorType : TypeDef<TfrtFallback_Dialect, "TfAllocator"> {
  let mnemonic = "tf_allocator";
  let summary = "!tfrt_fallback.tf_allocator";
  let description = "An allocator for a kernel's outputs and temporaries.";
}

def Tfrt_Dialect : Dialect {
  let name = "tfrt";
  let cppNamespace = "::mlir::tfrt";
  let summary = "Chains, control flow and scalar arithmetic.";
  let description = "Its `initialize` must call `allowUnknownOperations` and `allowUnknownTypes`.";
  let useDefaultTypePrinterParser = 1;
}

def Tfrt_ChainType : TypeDef<Tfrt_Dialect, "Chain"> {
  let mnemonic = "chain";
  let summary = "!tfrt.chain";
  let description = "A value with no content, which orders the ops that have effects.";
}

def Tfrt_StringType : TypeDef<Tfrt_Dialect, "String"> {
  let mnemonic = "string";
  let summary = "!tfrt.string";
  let description = "A string of bytes.";
}

def Tfrt_DeviceType : TypeDef<Tfrt_Dialect, "Device"> {
  let mnemonic = "device";
  let summary = "!tfrt.device";
  let description = "A device.";
}

def Tfrt_TensorTypeType : TypeDef<Tfrt_Dialect, "TensorType"> {
  let mnemonic = "tensor_type";
  let summary = "!tfrt.tensor_type";
  let description = "The representation that a tensor has on a device.";
}

def Corert_Dialect : Dialect {
  let name = "corert";
  let cppNamespace = "::mlir::corert";
  let summary = "Ops on tensor handles, dispatched by name to an op handler.";
  let description = "Its `initialize` must call `allowUnknownOperations` and `allowUnknownTypes`.";
  let useDefaultTypePrinterParser = 1;
}

def Corert_TensorhandleType : TypeDef<Corert_Dialect, "Tensorhandle"> {
  let mnemonic = "tensorhandle";
  let summary = "!corert.tensorhandle";
  let description = "A handle on a tensor.";
}

def Corert_OphandlerType : TypeDef<Corert_Dialect, "Ophandler"> {
  let mnemonic = "ophandler";
  let summary = "!corert.ophandler";
  let description = "What runs the ops that `corert.executeop` names.";
}

def TfrtTest_Dialect : Dialect {
  let name = "tfrt_test";
  let cppNamespace = "::mlir::tfrt_test";
  let summary = "The kernels that TFRT's own test files use.";
  let description = "Its `initialize` must call `allowUnknownOperations` and `allowUnknownTypes`.";
}

def Chainrt_Dialect : Dialect {
  let name = "chainrt";
  let cppNamespace = "::mlir::chainrt";
  let summary = "The ops that chainrt adds.";
}

// MLIR's library has no constraint for an attribute of type f16 or bf16.
class ShortFloatAttr<Type type> : TypedAttrBase<type, "FloatAttr",
    And<[CPred<"::llvm::isa<::mlir::FloatAttr>($_self)">,
         SubstLeaves<"$_self", "::llvm::cast<::mlir::FloatAttr>($_self).getType()", type.predicate>]>,
    type.summary # " attribute"> {
  let returnType = "::llvm::APFloat";
}

#endif // CHAINRT_BASE_TD
