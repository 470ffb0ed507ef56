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

#endif // CHAINRT_CHAINRT_OPS_TD
