// Generated from the op table. To regenerate: CHAINRT_REGENERATE=1 cargo test

#ifndef CHAINRT_TFRT_TEST_OPS_TD
#define CHAINRT_TFRT_TEST_OPS_TD

include "base.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def TfrtTest_DoAsyncOp : Op<TfrtTest_Dialect, "do.async", [IsolatedFromAbove]> {
  let summary = "Runs a region as a separate task.";
  let arguments = (ins
    Variadic<AnyType>:$args);
  let results = (outs
    Variadic<AnyType>:$results);
  let regions = (region
    SizedRegion<1>:$body);
  let description = [{
    The body is one block that takes the operands' types and returns the results'.
  }];
  let hasVerifier = 1;
  let hasCustomAssemblyFormat = 1;
}

def TfrtTest_BenchmarkOp : Op<TfrtTest_Dialect, "benchmark", [IsolatedFromAbove]> {
  let summary = "Times a region and prints the figures. After `num_warmup_runs` runs (1 by default), it runs until `duration_secs` have passed or `max_count` runs are done.";
  let arguments = (ins
    Variadic<AnyType>:$args,
    StrAttr:$name,
    I32Attr:$duration_secs,
    I32Attr:$max_count,
    OptionalAttr<I32Attr>:$num_warmup_runs);
  let results = (outs
    Tfrt_ChainType:$out_chain);
  let regions = (region
    SizedRegion<1>:$body);
  let description = [{
    The body is one block that takes the operands' types and returns one value. No number is negative.
  }];
  let hasVerifier = 1;
  let hasCustomAssemblyFormat = 1;
}

def TfrtTest_GetStringOp : Op<TfrtTest_Dialect, "get_string", []> {
  let summary = "A string.";
  let arguments = (ins
    StrAttr:$value);
  let results = (outs
    Tfrt_StringType:$text);
  let hasCustomAssemblyFormat = 1;
}

def TfrtTest_TestCostOp : Op<TfrtTest_Dialect, "test_cost", []> {
  let summary = "Prints its `id` and gives 0.";
  let arguments = (ins
    Variadic<AnyType>:$args,
    I64Attr:$id,
    I64Attr:$_tfrt_cost);
  let results = (outs
    I32:$result);
  let description = [{
    `_tfrt_cost` is larger than 0.
  }];
  let hasVerifier = 1;
  let hasCustomAssemblyFormat = 1;
}

def TfrtTest_Count3I32Op : Op<TfrtTest_Dialect, "count3.i32", [NoMemoryEffect]> {
  let summary = "The next three numbers.";
  let arguments = (ins
    I32:$value);
  let results = (outs
    I32:$first,
    I32:$second,
    I32:$third);
  let hasCustomAssemblyFormat = 1;
}

def TfrtTest_Count3I64Op : Op<TfrtTest_Dialect, "count3.i64", [NoMemoryEffect]> {
  let summary = "The next three numbers.";
  let arguments = (ins
    I64:$value);
  let results = (outs
    I64:$first,
    I64:$second,
    I64:$third);
  let hasCustomAssemblyFormat = 1;
}

#endif // CHAINRT_TFRT_TEST_OPS_TD
