// Generated from the op table. To regenerate: CHAINRT_REGENERATE=1 cargo test

#ifndef CHAINRT_CORERT_OPS_TD
#define CHAINRT_CORERT_OPS_TD

include "base.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Corert_ExecuteopOp : Op<Corert_Dialect, "executeop", [NoMemoryEffect]> {
  let summary = "Has the handler run the op of that name.";
  let arguments = (ins
    Corert_OphandlerType:$op_handler,
    Variadic<Corert_TensorhandleType>:$args,
    ArrayAttr:$op_attrs,
    ArrayAttr:$op_func_attrs,
    StrAttr:$op_name);
  let results = (outs
    Variadic<Corert_TensorhandleType>:$results);
  let description = [{
    Each item of `op_attrs` is a pair of a string and a value.
  }];
  let hasVerifier = 1;
  let hasCustomAssemblyFormat = 1;
}

def Corert_ExecuteopSeqOp : Op<Corert_Dialect, "executeop.seq", []> {
  let summary = "As `corert.executeop`, after its in chain and before its out chain.";
  let arguments = (ins
    Corert_OphandlerType:$op_handler,
    Tfrt_ChainType:$in_op_chain,
    Variadic<Corert_TensorhandleType>:$args,
    ArrayAttr:$op_attrs,
    ArrayAttr:$op_func_attrs,
    StrAttr:$op_name);
  let results = (outs
    Tfrt_ChainType:$out_op_chain,
    Variadic<Corert_TensorhandleType>:$results);
  let description = [{
    Each item of `op_attrs` is a pair of a string and a value.
  }];
  let hasVerifier = 1;
  let hasCustomAssemblyFormat = 1;
}

def Corert_GetOpHandlerOp : Op<Corert_Dialect, "get_op_handler", [NoMemoryEffect]> {
  let summary = "The handler registered under that name.";
  let arguments = (ins
    Tfrt_ChainType:$in_chain,
    StrAttr:$op_handler_name);
  let results = (outs
    Corert_OphandlerType:$op_handler);
  let hasCustomAssemblyFormat = 1;
}

def Corert_RegisterOpHandlerOp : Op<Corert_Dialect, "register_op_handler", []> {
  let summary = "Registers a handler, unless the name is taken.";
  let arguments = (ins
    Corert_OphandlerType:$op_handler,
    StrAttr:$op_handler_name);
  let results = (outs
    Tfrt_ChainType:$out_chain);
  let hasCustomAssemblyFormat = 1;
}

def Corert_ConstDenseTensorOp : Op<Corert_Dialect, "const_dense_tensor", [ConstantLike, Pure]> {
  let summary = "A numeric or boolean constant.";
  let arguments = (ins
    ElementsAttr:$value);
  let results = (outs
    Corert_TensorhandleType:$handle);
  let hasCustomAssemblyFormat = 1;
  let hasFolder = 1;
}

def Corert_ConstStringTensorOp : Op<Corert_Dialect, "const_string_tensor", [NoMemoryEffect]> {
  let summary = "A string constant. A single value fills the shape.";
  let arguments = (ins
    I64ArrayAttr:$shape,
    StrArrayAttr:$value);
  let results = (outs
    Corert_TensorhandleType:$handle);
  let description = [{
    `shape` has no negative size, and `value` has one item or one for each element.
  }];
  let hasVerifier = 1;
  let hasCustomAssemblyFormat = 1;
}

def Corert_CondOp : Op<Corert_Dialect, "cond", []> {
  let summary = "Calls one of two functions, by the value of a one-element tensor.";
  let arguments = (ins
    Corert_TensorhandleType:$condition,
    Tfrt_ChainType:$in_chain,
    Variadic<AnyType>:$args,
    FlatSymbolRefAttr:$a_true_fn,
    FlatSymbolRefAttr:$b_false_fn);
  let results = (outs
    Tfrt_ChainType:$out_op_chain,
    Variadic<AnyType>:$fn_outputs);
  let description = [{
    Both functions exist, take the chain and `args`, and return the results' types.
  }];
  let hasVerifier = 1;
  let hasCustomAssemblyFormat = 1;
}

def Corert_WhileOp : Op<Corert_Dialect, "while", []> {
  let summary = "Calls the body for as long as the condition function gives true.";
  let arguments = (ins
    Tfrt_ChainType:$in_chain,
    Variadic<AnyType>:$args,
    FlatSymbolRefAttr:$a_cond_fn,
    FlatSymbolRefAttr:$b_body_fn);
  let results = (outs
    Tfrt_ChainType:$out_op_chain,
    Variadic<AnyType>:$fn_outputs);
  let description = [{
    The results have the operands' types, which both functions take. The body returns them, and the condition returns a chain and a handle.
  }];
  let hasVerifier = 1;
  let hasCustomAssemblyFormat = 1;
}

def Corert_TensorhandleToInt32Op : Op<Corert_Dialect, "tensorhandle_to_int32", [NoMemoryEffect]> {
  let summary = "The one element of an `i32` tensor.";
  let arguments = (ins
    Corert_TensorhandleType:$handle);
  let results = (outs
    I32:$result);
  let hasCustomAssemblyFormat = 1;
}

def Corert_GetDstTensorTypeOp : Op<Corert_Dialect, "get_dst_tensor_type", [NoMemoryEffect]> {
  let summary = "The representation that a tensor has on a device.";
  let arguments = (ins
    Corert_TensorhandleType:$handle,
    Tfrt_DeviceType:$device);
  let results = (outs
    Tfrt_TensorTypeType:$tensor_type);
  let hasCustomAssemblyFormat = 1;
}

def Corert_TransferOp : Op<Corert_Dialect, "transfer", [NoMemoryEffect]> {
  let summary = "Copies a tensor to a device.";
  let arguments = (ins
    Corert_TensorhandleType:$handle,
    Tfrt_DeviceType:$device,
    Tfrt_TensorTypeType:$tensor_type);
  let results = (outs
    Corert_TensorhandleType:$result);
  let hasCustomAssemblyFormat = 1;
}

def Corert_TransferInferredTensortypeOp : Op<Corert_Dialect, "transfer_inferred_tensortype", [NoMemoryEffect]> {
  let summary = "Copies a tensor to a device.";
  let arguments = (ins
    Corert_TensorhandleType:$handle,
    Tfrt_DeviceType:$device);
  let results = (outs
    Corert_TensorhandleType:$result);
  let hasCustomAssemblyFormat = 1;
}

def Corert_CreateDenseTensorI1Op : Op<Corert_Dialect, "create_dense_tensor.i1", [NoMemoryEffect]> {
  let summary = "A constant, given element by element.";
  let arguments = (ins
    I64ArrayAttr:$shape,
    ArrayAttr:$value);
  let results = (outs
    Corert_TensorhandleType:$handle);
  let hasCustomAssemblyFormat = 1;
}

def Corert_CreateDenseTensorI8Op : Op<Corert_Dialect, "create_dense_tensor.i8", [NoMemoryEffect]> {
  let summary = "A constant, given element by element.";
  let arguments = (ins
    I64ArrayAttr:$shape,
    ArrayAttr:$value);
  let results = (outs
    Corert_TensorhandleType:$handle);
  let hasCustomAssemblyFormat = 1;
}

def Corert_CreateDenseTensorI16Op : Op<Corert_Dialect, "create_dense_tensor.i16", [NoMemoryEffect]> {
  let summary = "A constant, given element by element.";
  let arguments = (ins
    I64ArrayAttr:$shape,
    ArrayAttr:$value);
  let results = (outs
    Corert_TensorhandleType:$handle);
  let hasCustomAssemblyFormat = 1;
}

def Corert_CreateDenseTensorI32Op : Op<Corert_Dialect, "create_dense_tensor.i32", [NoMemoryEffect]> {
  let summary = "A constant, given element by element.";
  let arguments = (ins
    I64ArrayAttr:$shape,
    ArrayAttr:$value);
  let results = (outs
    Corert_TensorhandleType:$handle);
  let hasCustomAssemblyFormat = 1;
}

def Corert_CreateDenseTensorI64Op : Op<Corert_Dialect, "create_dense_tensor.i64", [NoMemoryEffect]> {
  let summary = "A constant, given element by element.";
  let arguments = (ins
    I64ArrayAttr:$shape,
    ArrayAttr:$value);
  let results = (outs
    Corert_TensorhandleType:$handle);
  let hasCustomAssemblyFormat = 1;
}

def Corert_CreateDenseTensorUi8Op : Op<Corert_Dialect, "create_dense_tensor.ui8", [NoMemoryEffect]> {
  let summary = "A constant, given element by element.";
  let arguments = (ins
    I64ArrayAttr:$shape,
    ArrayAttr:$value);
  let results = (outs
    Corert_TensorhandleType:$handle);
  let hasCustomAssemblyFormat = 1;
}

def Corert_CreateDenseTensorUi16Op : Op<Corert_Dialect, "create_dense_tensor.ui16", [NoMemoryEffect]> {
  let summary = "A constant, given element by element.";
  let arguments = (ins
    I64ArrayAttr:$shape,
    ArrayAttr:$value);
  let results = (outs
    Corert_TensorhandleType:$handle);
  let hasCustomAssemblyFormat = 1;
}

def Corert_CreateDenseTensorUi32Op : Op<Corert_Dialect, "create_dense_tensor.ui32", [NoMemoryEffect]> {
  let summary = "A constant, given element by element.";
  let arguments = (ins
    I64ArrayAttr:$shape,
    ArrayAttr:$value);
  let results = (outs
    Corert_TensorhandleType:$handle);
  let hasCustomAssemblyFormat = 1;
}

def Corert_CreateDenseTensorUi64Op : Op<Corert_Dialect, "create_dense_tensor.ui64", [NoMemoryEffect]> {
  let summary = "A constant, given element by element.";
  let arguments = (ins
    I64ArrayAttr:$shape,
    ArrayAttr:$value);
  let results = (outs
    Corert_TensorhandleType:$handle);
  let hasCustomAssemblyFormat = 1;
}

def Corert_CreateDenseTensorF16Op : Op<Corert_Dialect, "create_dense_tensor.f16", [NoMemoryEffect]> {
  let summary = "A constant, given element by element.";
  let arguments = (ins
    I64ArrayAttr:$shape,
    ArrayAttr:$value);
  let results = (outs
    Corert_TensorhandleType:$handle);
  let hasCustomAssemblyFormat = 1;
}

def Corert_CreateDenseTensorBf16Op : Op<Corert_Dialect, "create_dense_tensor.bf16", [NoMemoryEffect]> {
  let summary = "A constant, given element by element.";
  let arguments = (ins
    I64ArrayAttr:$shape,
    ArrayAttr:$value);
  let results = (outs
    Corert_TensorhandleType:$handle);
  let hasCustomAssemblyFormat = 1;
}

def Corert_CreateDenseTensorF32Op : Op<Corert_Dialect, "create_dense_tensor.f32", [NoMemoryEffect]> {
  let summary = "A constant, given element by element.";
  let arguments = (ins
    I64ArrayAttr:$shape,
    ArrayAttr:$value);
  let results = (outs
    Corert_TensorhandleType:$handle);
  let hasCustomAssemblyFormat = 1;
}

def Corert_CreateDenseTensorF64Op : Op<Corert_Dialect, "create_dense_tensor.f64", [NoMemoryEffect]> {
  let summary = "A constant, given element by element.";
  let arguments = (ins
    I64ArrayAttr:$shape,
    ArrayAttr:$value);
  let results = (outs
    Corert_TensorhandleType:$handle);
  let hasCustomAssemblyFormat = 1;
}

def Corert_CreateDenseTensorComplex64Op : Op<Corert_Dialect, "create_dense_tensor.complex64", [NoMemoryEffect]> {
  let summary = "A constant, given element by element.";
  let arguments = (ins
    I64ArrayAttr:$shape,
    ArrayAttr:$value);
  let results = (outs
    Corert_TensorhandleType:$handle);
  let hasCustomAssemblyFormat = 1;
}

def Corert_CreateDenseTensorComplex128Op : Op<Corert_Dialect, "create_dense_tensor.complex128", [NoMemoryEffect]> {
  let summary = "A constant, given element by element.";
  let arguments = (ins
    I64ArrayAttr:$shape,
    ArrayAttr:$value);
  let results = (outs
    Corert_TensorhandleType:$handle);
  let hasCustomAssemblyFormat = 1;
}

#endif // CHAINRT_CORERT_OPS_TD
