// Generated from the op table. To regenerate: CHAINRT_REGENERATE=1 cargo test

#ifndef CHAINRT_TFRT_FALLBACK_ASYNC_OPS_TD
#define CHAINRT_TFRT_FALLBACK_ASYNC_OPS_TD

include "base.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def TfrtFallbackAsync_CreateopOp : Op<TfrtFallbackAsync_Dialect, "createop", []> {
  let summary = "Builds a kernel and stores it under `op_key`.";
  let arguments = (ins
    Tfrt_ChainType:$in_ch,
    StrAttr:$device,
    ArrayAttr:$op_attrs,
    ArrayAttr:$op_func_attrs,
    I64Attr:$op_key,
    StrAttr:$op_name,
    I64Attr:$num_args);
  let results = (outs
    Tfrt_ChainType:$out_ch);
  let description = [{
    Each item of `op_attrs` is a pair of a string and a value.
    Each item of `op_func_attrs` is a pair of strings.
  }];
  let hasVerifier = 1;
  let hasCustomAssemblyFormat = 1;
}

def TfrtFallbackAsync_ExecuteopOp : Op<TfrtFallbackAsync_Dialect, "executeop", [NoMemoryEffect]> {
  let summary = "Runs the kernel stored under `op_key`, or else the one that it names itself.";
  let arguments = (ins
    Variadic<TfrtFallback_TfTensorType>:$args,
    I64Attr:$_tfrt_cost,
    StrAttr:$device,
    ArrayAttr:$op_attrs,
    ArrayAttr:$op_func_attrs,
    I64Attr:$op_key,
    StrAttr:$op_name);
  let results = (outs
    Variadic<TfrtFallback_TfTensorType>:$results);
  let description = [{
    `_tfrt_cost` is larger than 0.
    Each item of `op_attrs` is a pair of a string and a value.
    Each item of `op_func_attrs` is a pair of strings.
  }];
  let hasVerifier = 1;
  let hasCustomAssemblyFormat = 1;
}

def TfrtFallbackAsync_ExecuteopSeqOp : Op<TfrtFallbackAsync_Dialect, "executeop.seq", []> {
  let summary = "As `executeop`, after its in chain and before its out chain.";
  let arguments = (ins
    Tfrt_ChainType:$in_op_chain,
    Variadic<TfrtFallback_TfTensorType>:$args,
    I64Attr:$_tfrt_cost,
    StrAttr:$device,
    ArrayAttr:$op_attrs,
    ArrayAttr:$op_func_attrs,
    I64Attr:$op_key,
    StrAttr:$op_name);
  let results = (outs
    Tfrt_ChainType:$out_op_chain,
    Variadic<TfrtFallback_TfTensorType>:$results);
  let description = [{
    `_tfrt_cost` is larger than 0.
    Each item of `op_attrs` is a pair of a string and a value.
    Each item of `op_func_attrs` is a pair of strings.
  }];
  let hasVerifier = 1;
  let hasCustomAssemblyFormat = 1;
}

def TfrtFallbackAsync_ExecuteopAllocatorOp : Op<TfrtFallbackAsync_Dialect, "executeop.allocator", [NoMemoryEffect]> {
  let summary = "As `executeop`, with outputs and temporaries taken from the allocator.";
  let arguments = (ins
    TfrtFallback_TfAllocatorType:$allocator,
    Variadic<TfrtFallback_TfTensorType>:$args,
    I64Attr:$_tfrt_cost,
    StrAttr:$device,
    ArrayAttr:$op_attrs,
    ArrayAttr:$op_func_attrs,
    I64Attr:$op_key,
    StrAttr:$op_name);
  let results = (outs
    Variadic<TfrtFallback_TfTensorType>:$results);
  let description = [{
    `_tfrt_cost` is larger than 0.
    Each item of `op_attrs` is a pair of a string and a value.
  }];
  let hasVerifier = 1;
  let hasCustomAssemblyFormat = 1;
}

def TfrtFallbackAsync_ExecuteopSeqAllocatorOp : Op<TfrtFallbackAsync_Dialect, "executeop.seq.allocator", []> {
  let summary = "As `executeop.seq`, with outputs and temporaries taken from the allocator.";
  let arguments = (ins
    Tfrt_ChainType:$in_op_chain,
    TfrtFallback_TfAllocatorType:$allocator,
    Variadic<TfrtFallback_TfTensorType>:$args,
    I64Attr:$_tfrt_cost,
    StrAttr:$device,
    ArrayAttr:$op_attrs,
    ArrayAttr:$op_func_attrs,
    I64Attr:$op_key,
    StrAttr:$op_name);
  let results = (outs
    Tfrt_ChainType:$out_op_chain,
    Variadic<TfrtFallback_TfTensorType>:$results);
  let description = [{
    `_tfrt_cost` is larger than 0.
    Each item of `op_attrs` is a pair of a string and a value.
  }];
  let hasVerifier = 1;
  let hasCustomAssemblyFormat = 1;
}

def TfrtFallbackAsync_BatchFunctionOp : Op<TfrtFallbackAsync_Dialect, "batch_function", [NoMemoryEffect]> {
  let summary = "Joins concurrent calls of `f` along dimension 0.";
  let arguments = (ins
    Variadic<TfrtFallback_TfTensorType>:$args,
    StrAttr:$device,
    FlatSymbolRefAttr:$f,
    ArrayAttr:$op_attrs);
  let results = (outs
    Variadic<TfrtFallback_TfTensorType>:$results);
  let description = [{
    Each item of `op_attrs` is a pair of a string and a value.
    When the program is loaded to run: `f` exists, takes a chain and `args`, and returns a chain and `results`.
  }];
  let hasVerifier = 1;
  let hasCustomAssemblyFormat = 1;
}

def TfrtFallbackAsync_ConstDenseTensorOp : Op<TfrtFallbackAsync_Dialect, "const_dense_tensor", [ConstantLike, Pure]> {
  let summary = "A numeric or boolean constant.";
  let arguments = (ins
    ElementsAttr:$value);
  let results = (outs
    TfrtFallback_TfTensorType:$tensor);
  let hasCustomAssemblyFormat = 1;
  let hasFolder = 1;
}

def TfrtFallbackAsync_ConstStringTensorOp : Op<TfrtFallbackAsync_Dialect, "const_string_tensor", [NoMemoryEffect]> {
  let summary = "A string constant. A single value fills the shape.";
  let arguments = (ins
    I64ArrayAttr:$shape,
    StrArrayAttr:$value);
  let results = (outs
    TfrtFallback_TfTensorType:$tensor);
  let description = [{
    `shape` has no negative size, and `value` has one item or one for each element.
  }];
  let hasVerifier = 1;
  let hasCustomAssemblyFormat = 1;
}

def TfrtFallbackAsync_ConstTensorProtoOp : Op<TfrtFallbackAsync_Dialect, "const_tensor_proto", [NoMemoryEffect]> {
  let summary = "A constant given as a serialized `TensorProto`.";
  let arguments = (ins
    StrAttr:$serialized_tensor_proto);
  let results = (outs
    TfrtFallback_TfTensorType:$tensor);
  let hasCustomAssemblyFormat = 1;
}

def TfrtFallbackAsync_PredicateOp : Op<TfrtFallbackAsync_Dialect, "predicate", [NoMemoryEffect]> {
  let summary = "Whether a scalar is not zero or empty; at any other rank, whether it has elements.";
  let arguments = (ins
    TfrtFallback_TfTensorType:$tensor);
  let results = (outs
    I1:$result);
  let hasCustomAssemblyFormat = 1;
}

def TfrtFallbackAsync_CopyIfSmallOp : Op<TfrtFallbackAsync_Dialect, "copy_if_small", [NoMemoryEffect]> {
  let summary = "Gives its operand as every result.";
  let arguments = (ins
    TfrtFallback_TfTensorType:$tensor);
  let results = (outs
    Variadic<TfrtFallback_TfTensorType>:$results);
  let hasCustomAssemblyFormat = 1;
}

def TfrtFallbackAsync_SetResourceOp : Op<TfrtFallbackAsync_Dialect, "set_resource", []> {
  let summary = "Stores a tensor in the session's slot `index`, once.";
  let arguments = (ins
    Tfrt_ChainType:$in_ch,
    TfrtFallback_TfTensorType:$tensor,
    StrAttr:$device,
    I64Attr:$index);
  let results = (outs
    Tfrt_ChainType:$out_ch);
  let hasCustomAssemblyFormat = 1;
}

def TfrtFallbackAsync_GetResourceOp : Op<TfrtFallbackAsync_Dialect, "get_resource", []> {
  let summary = "Reads the session's slots `indices`.";
  let arguments = (ins
    Tfrt_ChainType:$in_ch,
    StrAttr:$device,
    I64ArrayAttr:$indices);
  let results = (outs
    Tfrt_ChainType:$out_ch,
    Variadic<TfrtFallback_TfTensorType>:$results);
  let description = [{
    There is one tensor result for each of `indices`.
  }];
  let hasVerifier = 1;
  let hasCustomAssemblyFormat = 1;
}

def TfrtFallbackAsync_CorertTensorhandleToFallbackTensorOp : Op<TfrtFallbackAsync_Dialect, "corert_tensorhandle_to_fallback_tensor", [NoMemoryEffect]> {
  let summary = "The tensor of each handle.";
  let arguments = (ins
    Variadic<Corert_TensorhandleType>:$args,
    StrAttr:$device);
  let results = (outs
    Variadic<TfrtFallback_TfTensorType>:$results);
  let description = [{
    There are as many results as operands.
  }];
  let hasVerifier = 1;
  let hasCustomAssemblyFormat = 1;
}

def TfrtFallbackAsync_FallbackTensorToCorertTensorhandleOp : Op<TfrtFallbackAsync_Dialect, "fallback_tensor_to_corert_tensorhandle", [NoMemoryEffect]> {
  let summary = "A handle for each tensor.";
  let arguments = (ins
    Variadic<TfrtFallback_TfTensorType>:$args,
    StrAttr:$device);
  let results = (outs
    Variadic<Corert_TensorhandleType>:$results);
  let description = [{
    There are as many results as operands.
  }];
  let hasVerifier = 1;
  let hasCustomAssemblyFormat = 1;
}

#endif // CHAINRT_TFRT_FALLBACK_ASYNC_OPS_TD
