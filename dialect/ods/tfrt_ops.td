// Generated from the op table. To regenerate: CHAINRT_REGENERATE=1 cargo test

#ifndef CHAINRT_TFRT_OPS_TD
#define CHAINRT_TFRT_OPS_TD

include "base.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Tfrt_NewChainOp : Op<Tfrt_Dialect, "new.chain", [NoMemoryEffect]> {
  let summary = "A chain that is ready.";
  let arguments = (ins);
  let results = (outs
    Tfrt_ChainType:$out_chain);
  let hasCustomAssemblyFormat = 1;
}

def Tfrt_MergeChainsOp : Op<Tfrt_Dialect, "merge.chains", [NoMemoryEffect]> {
  let summary = "A chain that is ready when all the operands are.";
  let arguments = (ins
    Variadic<AnyType>:$args);
  let results = (outs
    Tfrt_ChainType:$out_chain);
  let hasCustomAssemblyFormat = 1;
}

def Tfrt_ReturnOp : Op<Tfrt_Dialect, "return", [Terminator]> {
  let summary = "Ends a function or a region.";
  let arguments = (ins
    Variadic<AnyType>:$args);
  let results = (outs);
  let description = [{
    In a function, the operands have the function's result types.
  }];
  let hasVerifier = 1;
  let hasCustomAssemblyFormat = 1;
}

def Tfrt_CallOp : Op<Tfrt_Dialect, "call", []> {
  let summary = "Calls a function. Each result is available as soon as the callee has it.";
  let arguments = (ins
    Variadic<AnyType>:$args,
    FlatSymbolRefAttr:$callee);
  let results = (outs
    Variadic<AnyType>:$results);
  let description = [{
    The function exists, takes the operands' types and returns the results'.
  }];
  let hasVerifier = 1;
  let hasCustomAssemblyFormat = 1;
}

def Tfrt_OnceOp : Op<Tfrt_Dialect, "once", []> {
  let summary = "Calls a function the first time; later it gives the results of that call.";
  let arguments = (ins
    Variadic<AnyType>:$args,
    FlatSymbolRefAttr:$function);
  let results = (outs
    Variadic<AnyType>:$results);
  let description = [{
    The function exists, takes the operands' types and returns the results'.
  }];
  let hasVerifier = 1;
  let hasCustomAssemblyFormat = 1;
}

def Tfrt_CondOp : Op<Tfrt_Dialect, "cond", []> {
  let summary = "Calls one of two functions.";
  let arguments = (ins
    I1:$condition,
    Variadic<AnyType>:$args,
    FlatSymbolRefAttr:$a_true_fn,
    FlatSymbolRefAttr:$b_false_fn);
  let results = (outs
    Variadic<AnyType>:$results);
  let description = [{
    Both functions exist, take the types of `args` and return the results'.
  }];
  let hasVerifier = 1;
  let hasCustomAssemblyFormat = 1;
}

def Tfrt_CaseOp : Op<Tfrt_Dialect, "case", []> {
  let summary = "Calls the branch of that index, or the last if there is none.";
  let arguments = (ins
    I32:$branch_index,
    Variadic<AnyType>:$args,
    FlatSymbolRefArrayAttr:$branches);
  let results = (outs
    Variadic<AnyType>:$results);
  let description = [{
    There is a branch. Each exists, takes the types of `args` and returns the results'.
  }];
  let hasVerifier = 1;
  let hasCustomAssemblyFormat = 1;
}

def Tfrt_WhileOp : Op<Tfrt_Dialect, "while", []> {
  let summary = "Loops. The body returns the next operands, then the next condition.";
  let arguments = (ins
    I1:$condition,
    Variadic<AnyType>:$args,
    FlatSymbolRefAttr:$body_fn,
    OptionalAttr<I64Attr>:$parallel_iterations);
  let results = (outs
    Variadic<AnyType>:$results);
  let description = [{
    The results have the types of `args`. The body exists, takes those types, and returns them and an `i1`. `parallel_iterations` is larger than 0.
  }];
  let hasVerifier = 1;
  let hasCustomAssemblyFormat = 1;
}

def Tfrt_IfOp : Op<Tfrt_Dialect, "if", [IsolatedFromAbove]> {
  let summary = "Runs one of two regions.";
  let arguments = (ins
    I1:$condition,
    Variadic<AnyType>:$args);
  let results = (outs
    Variadic<AnyType>:$results);
  let regions = (region
    SizedRegion<1>:$then_region,
    SizedRegion<1>:$else_region);
  let description = [{
    Each region is one block that takes the types of `args` and returns the results'.
  }];
  let hasVerifier = 1;
  let hasCustomAssemblyFormat = 1;
}

def Tfrt_RepeatI32Op : Op<Tfrt_Dialect, "repeat.i32", [IsolatedFromAbove]> {
  let summary = "Runs a region a number of times, feeding its results back.";
  let arguments = (ins
    I32:$trip_count,
    Variadic<AnyType>:$args);
  let results = (outs
    Variadic<AnyType>:$results);
  let regions = (region
    SizedRegion<1>:$body);
  let description = [{
    The results have the types of `args`. The body is one block that takes and returns them.
  }];
  let hasVerifier = 1;
  let hasCustomAssemblyFormat = 1;
}

def Tfrt_ParallelForI32Op : Op<Tfrt_Dialect, "parallel_for.i32", [IsolatedFromAbove]> {
  let summary = "Runs a region for each block of a range, in parallel.";
  let arguments = (ins
    I32:$start,
    I32:$end,
    I32:$block_size,
    Variadic<AnyType>:$args);
  let results = (outs
    Tfrt_ChainType:$out_chain);
  let regions = (region
    SizedRegion<1>:$body);
  let description = [{
    The body is one block that takes two `i32` and `args`, and returns nothing or a chain.
  }];
  let hasVerifier = 1;
  let hasCustomAssemblyFormat = 1;
}

def Tfrt_ParallelCallI32Op : Op<Tfrt_Dialect, "parallel_call.i32", []> {
  let summary = "Calls a function for each block of a range, in parallel.";
  let arguments = (ins
    I32:$start,
    I32:$end,
    I32:$block_size,
    Variadic<AnyType>:$args,
    FlatSymbolRefAttr:$callee);
  let results = (outs
    Tfrt_ChainType:$out_chain);
  let description = [{
    The function exists, takes two `i32` and `args`, and returns nothing or a chain.
  }];
  let hasVerifier = 1;
  let hasCustomAssemblyFormat = 1;
}

def Tfrt_GetDeviceOp : Op<Tfrt_Dialect, "get_device", []> {
  let summary = "The device of that name.";
  let arguments = (ins
    Tfrt_ChainType:$in_chain,
    StrAttr:$device_name);
  let results = (outs
    Tfrt_DeviceType:$device);
  let hasCustomAssemblyFormat = 1;
}

def Tfrt_ConstantI1Op : Op<Tfrt_Dialect, "constant.i1", [ConstantLike, Pure]> {
  let summary = "A constant.";
  let arguments = (ins
    I1Attr:$value);
  let results = (outs
    I1:$result);
  let hasCustomAssemblyFormat = 1;
  let hasFolder = 1;
}

def Tfrt_ConstantI32Op : Op<Tfrt_Dialect, "constant.i32", [ConstantLike, Pure]> {
  let summary = "A constant.";
  let arguments = (ins
    I32Attr:$value);
  let results = (outs
    I32:$result);
  let hasCustomAssemblyFormat = 1;
  let hasFolder = 1;
}

def Tfrt_ConstantI64Op : Op<Tfrt_Dialect, "constant.i64", [ConstantLike, Pure]> {
  let summary = "A constant.";
  let arguments = (ins
    I64Attr:$value);
  let results = (outs
    I64:$result);
  let hasCustomAssemblyFormat = 1;
  let hasFolder = 1;
}

def Tfrt_ConstantUi32Op : Op<Tfrt_Dialect, "constant.ui32", [ConstantLike, Pure]> {
  let summary = "A constant.";
  let arguments = (ins
    UI32Attr:$value);
  let results = (outs
    UI32:$result);
  let hasCustomAssemblyFormat = 1;
  let hasFolder = 1;
}

def Tfrt_ConstantUi64Op : Op<Tfrt_Dialect, "constant.ui64", [ConstantLike, Pure]> {
  let summary = "A constant.";
  let arguments = (ins
    UI64Attr:$value);
  let results = (outs
    UI64:$result);
  let hasCustomAssemblyFormat = 1;
  let hasFolder = 1;
}

def Tfrt_ConstantF16Op : Op<Tfrt_Dialect, "constant.f16", [ConstantLike, Pure]> {
  let summary = "A constant.";
  let arguments = (ins
    ShortFloatAttr<F16>:$value);
  let results = (outs
    F16:$result);
  let hasCustomAssemblyFormat = 1;
  let hasFolder = 1;
}

def Tfrt_ConstantBf16Op : Op<Tfrt_Dialect, "constant.bf16", [ConstantLike, Pure]> {
  let summary = "A constant.";
  let arguments = (ins
    ShortFloatAttr<BF16>:$value);
  let results = (outs
    BF16:$result);
  let hasCustomAssemblyFormat = 1;
  let hasFolder = 1;
}

def Tfrt_ConstantF32Op : Op<Tfrt_Dialect, "constant.f32", [ConstantLike, Pure]> {
  let summary = "A constant.";
  let arguments = (ins
    F32Attr:$value);
  let results = (outs
    F32:$result);
  let hasCustomAssemblyFormat = 1;
  let hasFolder = 1;
}

def Tfrt_ConstantF64Op : Op<Tfrt_Dialect, "constant.f64", [ConstantLike, Pure]> {
  let summary = "A constant.";
  let arguments = (ins
    F64Attr:$value);
  let results = (outs
    F64:$result);
  let hasCustomAssemblyFormat = 1;
  let hasFolder = 1;
}

def Tfrt_ConstantComplex64Op : Op<Tfrt_Dialect, "constant.complex64", [NoMemoryEffect]> {
  let summary = "A constant.";
  let arguments = (ins
    F32Attr:$real,
    F32Attr:$imaginary);
  let results = (outs
    Complex<F32>:$result);
  let hasCustomAssemblyFormat = 1;
}

def Tfrt_ConstantComplex128Op : Op<Tfrt_Dialect, "constant.complex128", [NoMemoryEffect]> {
  let summary = "A constant.";
  let arguments = (ins
    F64Attr:$real,
    F64Attr:$imaginary);
  let results = (outs
    Complex<F64>:$result);
  let hasCustomAssemblyFormat = 1;
}

def Tfrt_AddI32Op : Op<Tfrt_Dialect, "add.i32", [NoMemoryEffect]> {
  let summary = "Adds.";
  let arguments = (ins
    I32:$lhs,
    I32:$rhs);
  let results = (outs
    I32:$result);
  let hasCustomAssemblyFormat = 1;
}

def Tfrt_MulI32Op : Op<Tfrt_Dialect, "mul.i32", [NoMemoryEffect]> {
  let summary = "Multiplies.";
  let arguments = (ins
    I32:$lhs,
    I32:$rhs);
  let results = (outs
    I32:$result);
  let hasCustomAssemblyFormat = 1;
}

def Tfrt_DivI32Op : Op<Tfrt_Dialect, "div.i32", [NoMemoryEffect]> {
  let summary = "The truncated quotient and the remainder. A zero divisor is an error.";
  let arguments = (ins
    I32:$lhs,
    I32:$rhs);
  let results = (outs
    I32:$result,
    I32:$remainder);
  let hasCustomAssemblyFormat = 1;
}

def Tfrt_EqualI32Op : Op<Tfrt_Dialect, "equal.i32", [NoMemoryEffect]> {
  let summary = "Compares for equality.";
  let arguments = (ins
    I32:$lhs,
    I32:$rhs);
  let results = (outs
    I1:$result);
  let hasCustomAssemblyFormat = 1;
}

def Tfrt_AddI64Op : Op<Tfrt_Dialect, "add.i64", [NoMemoryEffect]> {
  let summary = "Adds.";
  let arguments = (ins
    I64:$lhs,
    I64:$rhs);
  let results = (outs
    I64:$result);
  let hasCustomAssemblyFormat = 1;
}

def Tfrt_MulI64Op : Op<Tfrt_Dialect, "mul.i64", [NoMemoryEffect]> {
  let summary = "Multiplies.";
  let arguments = (ins
    I64:$lhs,
    I64:$rhs);
  let results = (outs
    I64:$result);
  let hasCustomAssemblyFormat = 1;
}

def Tfrt_DivI64Op : Op<Tfrt_Dialect, "div.i64", [NoMemoryEffect]> {
  let summary = "The truncated quotient and the remainder. A zero divisor is an error.";
  let arguments = (ins
    I64:$lhs,
    I64:$rhs);
  let results = (outs
    I64:$result,
    I64:$remainder);
  let hasCustomAssemblyFormat = 1;
}

def Tfrt_EqualI64Op : Op<Tfrt_Dialect, "equal.i64", [NoMemoryEffect]> {
  let summary = "Compares for equality.";
  let arguments = (ins
    I64:$lhs,
    I64:$rhs);
  let results = (outs
    I1:$result);
  let hasCustomAssemblyFormat = 1;
}

def Tfrt_AddF32Op : Op<Tfrt_Dialect, "add.f32", [NoMemoryEffect]> {
  let summary = "Adds.";
  let arguments = (ins
    F32:$lhs,
    F32:$rhs);
  let results = (outs
    F32:$result);
  let hasCustomAssemblyFormat = 1;
}

def Tfrt_AddF64Op : Op<Tfrt_Dialect, "add.f64", [NoMemoryEffect]> {
  let summary = "Adds.";
  let arguments = (ins
    F64:$lhs,
    F64:$rhs);
  let results = (outs
    F64:$result);
  let hasCustomAssemblyFormat = 1;
}

def Tfrt_AndI1Op : Op<Tfrt_Dialect, "and.i1", [NoMemoryEffect]> {
  let summary = "Whether both are true.";
  let arguments = (ins
    I1:$lhs,
    I1:$rhs);
  let results = (outs
    I1:$result);
  let hasCustomAssemblyFormat = 1;
}

def Tfrt_PrintI1Op : Op<Tfrt_Dialect, "print.i1", []> {
  let summary = "Prints a line with the value.";
  let arguments = (ins
    I1:$value,
    Tfrt_ChainType:$in_chain);
  let results = (outs
    Tfrt_ChainType:$out_chain);
  let hasCustomAssemblyFormat = 1;
}

def Tfrt_PrintI32Op : Op<Tfrt_Dialect, "print.i32", []> {
  let summary = "Prints a line with the value.";
  let arguments = (ins
    I32:$value,
    Tfrt_ChainType:$in_chain);
  let results = (outs
    Tfrt_ChainType:$out_chain);
  let hasCustomAssemblyFormat = 1;
}

def Tfrt_PrintI64Op : Op<Tfrt_Dialect, "print.i64", []> {
  let summary = "Prints a line with the value.";
  let arguments = (ins
    I64:$value,
    Tfrt_ChainType:$in_chain);
  let results = (outs
    Tfrt_ChainType:$out_chain);
  let hasCustomAssemblyFormat = 1;
}

def Tfrt_PrintF32Op : Op<Tfrt_Dialect, "print.f32", []> {
  let summary = "Prints a line with the value.";
  let arguments = (ins
    F32:$value,
    Tfrt_ChainType:$in_chain);
  let results = (outs
    Tfrt_ChainType:$out_chain);
  let hasCustomAssemblyFormat = 1;
}

def Tfrt_PrintF64Op : Op<Tfrt_Dialect, "print.f64", []> {
  let summary = "Prints a line with the value.";
  let arguments = (ins
    F64:$value,
    Tfrt_ChainType:$in_chain);
  let results = (outs
    Tfrt_ChainType:$out_chain);
  let hasCustomAssemblyFormat = 1;
}

#endif // CHAINRT_TFRT_OPS_TD
