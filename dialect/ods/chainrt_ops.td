// Generated from the op table. To regenerate: CHAINRT_REGENERATE=1 cargo test

#ifndef CHAINRT_CHAINRT_OPS_TD
#define CHAINRT_CHAINRT_OPS_TD

include "base.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Chainrt_AllocatorOp : Op<Chainrt_Dialect, "allocator", []> {
  let summary = "An allocator of the `kind` `system`, `pool`, `arena` or `pinned`. `capacity` limits its bytes; an arena needs one.";
  let arguments = (ins
    StrAttr:$kind,
    OptionalAttr<I64Attr>:$capacity,
    OptionalAttr<StrAttr>:$name);
  let results = (outs
    TfrtFallback_TfAllocatorType:$allocator);
  let description = [{
    `kind` is one of the three. `capacity` is not negative, and an arena has one.
  }];
  let hasVerifier = 1;
}

def Chainrt_DevicePutOp : Op<Chainrt_Dialect, "device_put", []> {
  let summary = "The tensor on `device`. To the transfer guard the copy is explicit.";
  let arguments = (ins
    TfrtFallback_TfTensorType:$tensor,
    StrAttr:$device);
  let results = (outs
    TfrtFallback_TfTensorType:$copy);
}

def Chainrt_DeviceGetOp : Op<Chainrt_Dialect, "device_get", []> {
  let summary = "The tensor on the host. To the transfer guard the copy is explicit.";
  let arguments = (ins
    TfrtFallback_TfTensorType:$tensor);
  let results = (outs
    TfrtFallback_TfTensorType:$copy);
}

def Chainrt_RegionOp : Op<Chainrt_Dialect, "region", [IsolatedFromAbove]> {
  let summary = "Pure `executeop`s of one device, and their constants, which the optimiser compiles together. An error poisons only the results that depend on it. `sizes` lists the operands that are computed from shapes.";
  let arguments = (ins
    Variadic<TfrtFallback_TfTensorType>:$args,
    OptionalAttr<I64ArrayAttr>:$sizes);
  let results = (outs
    Variadic<TfrtFallback_TfTensorType>:$results);
  let regions = (region
    SizedRegion<1>:$body);
  let description = [{
    The body is one block that takes the operands' types and returns the results'.
  }];
  let hasVerifier = 1;
}

def Chainrt_WhileOp : Op<Chainrt_Dialect, "while", []> {
  let summary = "As `tfrt.while`, but before a first iteration `preheader_fn` is called with `args`. Each iteration is given its results after the carried values.";
  let arguments = (ins
    I1:$condition,
    Variadic<AnyType>:$args,
    FlatSymbolRefAttr:$preheader_fn,
    FlatSymbolRefAttr:$body_fn,
    OptionalAttr<I64Attr>:$parallel_iterations);
  let results = (outs
    Variadic<AnyType>:$results);
  let description = [{
    As for `tfrt.while`. The preheader takes the types of `args`, and the body takes its results after those.
  }];
  let hasVerifier = 1;
}

#endif // CHAINRT_CHAINRT_OPS_TD
