// Generated from the op table. To regenerate: CHAINRT_REGENERATE=1 cargo test
//
// IRDL refuses a dot in a name, so each is written as an underscore. It has no terminators, no optional attributes
// and no constraints inside an attribute, and it holds all the values of a variadic port to one type.

irdl.dialect @tfrt_fallback_async {
  // tfrt_fallback_async.createop
  irdl.operation @createop {
    %in_ch = irdl.base @tfrt::@chain
    %out_ch = irdl.base @tfrt::@chain
    %device = irdl.base "#builtin.string"
    %op_attrs = irdl.base "#builtin.array"
    %op_func_attrs = irdl.base "#builtin.array"
    %op_key = irdl.base "#builtin.integer"
    %op_name = irdl.base "#builtin.string"
    %num_args = irdl.base "#builtin.integer"
    irdl.operands(in_ch: %in_ch)
    irdl.results(out_ch: %out_ch)
    irdl.attributes {"device" = %device, "op_attrs" = %op_attrs, "op_func_attrs" = %op_func_attrs, "op_key" = %op_key, "op_name" = %op_name, "num_args" = %num_args}
  }

  // tfrt_fallback_async.executeop
  irdl.operation @executeop {
    %args = irdl.base @tfrt_fallback::@tf_tensor
    %results = irdl.base @tfrt_fallback::@tf_tensor
    %_tfrt_cost = irdl.base "#builtin.integer"
    %device = irdl.base "#builtin.string"
    %op_attrs = irdl.base "#builtin.array"
    %op_func_attrs = irdl.base "#builtin.array"
    %op_key = irdl.base "#builtin.integer"
    %op_name = irdl.base "#builtin.string"
    irdl.operands(args: variadic %args)
    irdl.results(results: variadic %results)
    irdl.attributes {"_tfrt_cost" = %_tfrt_cost, "device" = %device, "op_attrs" = %op_attrs, "op_func_attrs" = %op_func_attrs, "op_key" = %op_key, "op_name" = %op_name}
  }

  // tfrt_fallback_async.executeop.seq
  irdl.operation @executeop_seq {
    %in_op_chain = irdl.base @tfrt::@chain
    %args = irdl.base @tfrt_fallback::@tf_tensor
    %out_op_chain = irdl.base @tfrt::@chain
    %results = irdl.base @tfrt_fallback::@tf_tensor
    %_tfrt_cost = irdl.base "#builtin.integer"
    %device = irdl.base "#builtin.string"
    %op_attrs = irdl.base "#builtin.array"
    %op_func_attrs = irdl.base "#builtin.array"
    %op_key = irdl.base "#builtin.integer"
    %op_name = irdl.base "#builtin.string"
    irdl.operands(in_op_chain: %in_op_chain, args: variadic %args)
    irdl.results(out_op_chain: %out_op_chain, results: variadic %results)
    irdl.attributes {"_tfrt_cost" = %_tfrt_cost, "device" = %device, "op_attrs" = %op_attrs, "op_func_attrs" = %op_func_attrs, "op_key" = %op_key, "op_name" = %op_name}
  }

  // tfrt_fallback_async.executeop.allocator
  irdl.operation @executeop_allocator {
    %allocator = irdl.base @tfrt_fallback::@tf_allocator
    %args = irdl.base @tfrt_fallback::@tf_tensor
    %results = irdl.base @tfrt_fallback::@tf_tensor
    %_tfrt_cost = irdl.base "#builtin.integer"
    %device = irdl.base "#builtin.string"
    %op_attrs = irdl.base "#builtin.array"
    %op_func_attrs = irdl.base "#builtin.array"
    %op_key = irdl.base "#builtin.integer"
    %op_name = irdl.base "#builtin.string"
    irdl.operands(allocator: %allocator, args: variadic %args)
    irdl.results(results: variadic %results)
    irdl.attributes {"_tfrt_cost" = %_tfrt_cost, "device" = %device, "op_attrs" = %op_attrs, "op_func_attrs" = %op_func_attrs, "op_key" = %op_key, "op_name" = %op_name}
  }

  // tfrt_fallback_async.executeop.seq.allocator
  irdl.operation @executeop_seq_allocator {
    %in_op_chain = irdl.base @tfrt::@chain
    %allocator = irdl.base @tfrt_fallback::@tf_allocator
    %args = irdl.base @tfrt_fallback::@tf_tensor
    %out_op_chain = irdl.base @tfrt::@chain
    %results = irdl.base @tfrt_fallback::@tf_tensor
    %_tfrt_cost = irdl.base "#builtin.integer"
    %device = irdl.base "#builtin.string"
    %op_attrs = irdl.base "#builtin.array"
    %op_func_attrs = irdl.base "#builtin.array"
    %op_key = irdl.base "#builtin.integer"
    %op_name = irdl.base "#builtin.string"
    irdl.operands(in_op_chain: %in_op_chain, allocator: %allocator, args: variadic %args)
    irdl.results(out_op_chain: %out_op_chain, results: variadic %results)
    irdl.attributes {"_tfrt_cost" = %_tfrt_cost, "device" = %device, "op_attrs" = %op_attrs, "op_func_attrs" = %op_func_attrs, "op_key" = %op_key, "op_name" = %op_name}
  }

  // tfrt_fallback_async.batch_function
  irdl.operation @batch_function {
    %args = irdl.base @tfrt_fallback::@tf_tensor
    %results = irdl.base @tfrt_fallback::@tf_tensor
    %device = irdl.base "#builtin.string"
    %f = irdl.base "#builtin.symbol_ref"
    %op_attrs = irdl.base "#builtin.array"
    irdl.operands(args: variadic %args)
    irdl.results(results: variadic %results)
    irdl.attributes {"device" = %device, "f" = %f, "op_attrs" = %op_attrs}
  }

  // tfrt_fallback_async.const_dense_tensor
  irdl.operation @const_dense_tensor {
    %tensor = irdl.base @tfrt_fallback::@tf_tensor
    %value.dense_int_or_fp_elements = irdl.base "#builtin.dense_int_or_fp_elements"
    %value.dense_string_elements = irdl.base "#builtin.dense_string_elements"
    %value.dense_resource_elements = irdl.base "#builtin.dense_resource_elements"
    %value.sparse_elements = irdl.base "#builtin.sparse_elements"
    %value = irdl.any_of(%value.dense_int_or_fp_elements, %value.dense_string_elements, %value.dense_resource_elements, %value.sparse_elements)
    irdl.results(tensor: %tensor)
    irdl.attributes {"value" = %value}
  }

  // tfrt_fallback_async.const_string_tensor
  irdl.operation @const_string_tensor {
    %tensor = irdl.base @tfrt_fallback::@tf_tensor
    %shape = irdl.base "#builtin.array"
    %value = irdl.base "#builtin.array"
    irdl.results(tensor: %tensor)
    irdl.attributes {"shape" = %shape, "value" = %value}
  }

  // tfrt_fallback_async.const_tensor_proto
  irdl.operation @const_tensor_proto {
    %tensor = irdl.base @tfrt_fallback::@tf_tensor
    %serialized_tensor_proto = irdl.base "#builtin.string"
    irdl.results(tensor: %tensor)
    irdl.attributes {"serialized_tensor_proto" = %serialized_tensor_proto}
  }

  // tfrt_fallback_async.predicate
  irdl.operation @predicate {
    %tensor = irdl.base @tfrt_fallback::@tf_tensor
    %result = irdl.is i1
    irdl.operands(tensor: %tensor)
    irdl.results(result: %result)
  }

  // tfrt_fallback_async.copy_if_small
  irdl.operation @copy_if_small {
    %tensor = irdl.base @tfrt_fallback::@tf_tensor
    %results = irdl.base @tfrt_fallback::@tf_tensor
    irdl.operands(tensor: %tensor)
    irdl.results(results: variadic %results)
  }

  // tfrt_fallback_async.set_resource
  irdl.operation @set_resource {
    %in_ch = irdl.base @tfrt::@chain
    %tensor = irdl.base @tfrt_fallback::@tf_tensor
    %out_ch = irdl.base @tfrt::@chain
    %device = irdl.base "#builtin.string"
    %index = irdl.base "#builtin.integer"
    irdl.operands(in_ch: %in_ch, tensor: %tensor)
    irdl.results(out_ch: %out_ch)
    irdl.attributes {"device" = %device, "index" = %index}
  }

  // tfrt_fallback_async.get_resource
  irdl.operation @get_resource {
    %in_ch = irdl.base @tfrt::@chain
    %out_ch = irdl.base @tfrt::@chain
    %results = irdl.base @tfrt_fallback::@tf_tensor
    %device = irdl.base "#builtin.string"
    %indices = irdl.base "#builtin.array"
    irdl.operands(in_ch: %in_ch)
    irdl.results(out_ch: %out_ch, results: variadic %results)
    irdl.attributes {"device" = %device, "indices" = %indices}
  }

  // tfrt_fallback_async.corert_tensorhandle_to_fallback_tensor
  irdl.operation @corert_tensorhandle_to_fallback_tensor {
    %args = irdl.base @corert::@tensorhandle
    %results = irdl.base @tfrt_fallback::@tf_tensor
    %device = irdl.base "#builtin.string"
    irdl.operands(args: variadic %args)
    irdl.results(results: variadic %results)
    irdl.attributes {"device" = %device}
  }

  // tfrt_fallback_async.fallback_tensor_to_corert_tensorhandle
  irdl.operation @fallback_tensor_to_corert_tensorhandle {
    %args = irdl.base @tfrt_fallback::@tf_tensor
    %results = irdl.base @corert::@tensorhandle
    %device = irdl.base "#builtin.string"
    irdl.operands(args: variadic %args)
    irdl.results(results: variadic %results)
    irdl.attributes {"device" = %device}
  }
}

irdl.dialect @tfrt_fallback {
  irdl.type @tf_tensor

  irdl.type @tf_allocator
}

irdl.dialect @tfrt {
  irdl.type @chain

  irdl.type @string

  irdl.type @device

  irdl.type @tensor_type

  // tfrt.new.chain
  irdl.operation @new_chain {
    %out_chain = irdl.base @tfrt::@chain
    irdl.results(out_chain: %out_chain)
  }

  // tfrt.merge.chains
  irdl.operation @merge_chains {
    %args = irdl.any
    %out_chain = irdl.base @tfrt::@chain
    irdl.operands(args: variadic %args)
    irdl.results(out_chain: %out_chain)
  }

  // tfrt.call
  irdl.operation @call {
    %args = irdl.any
    %results = irdl.any
    %callee = irdl.base "#builtin.symbol_ref"
    irdl.operands(args: variadic %args)
    irdl.results(results: variadic %results)
    irdl.attributes {"callee" = %callee}
  }

  // tfrt.once
  irdl.operation @once {
    %args = irdl.any
    %results = irdl.any
    %function = irdl.base "#builtin.symbol_ref"
    irdl.operands(args: variadic %args)
    irdl.results(results: variadic %results)
    irdl.attributes {"function" = %function}
  }

  // tfrt.cond
  irdl.operation @cond {
    %condition = irdl.is i1
    %args = irdl.any
    %results = irdl.any
    %a_true_fn = irdl.base "#builtin.symbol_ref"
    %b_false_fn = irdl.base "#builtin.symbol_ref"
    irdl.operands(condition: %condition, args: variadic %args)
    irdl.results(results: variadic %results)
    irdl.attributes {"a_true_fn" = %a_true_fn, "b_false_fn" = %b_false_fn}
  }

  // tfrt.case
  irdl.operation @case {
    %branch_index = irdl.is i32
    %args = irdl.any
    %results = irdl.any
    %branches = irdl.base "#builtin.array"
    irdl.operands(branch_index: %branch_index, args: variadic %args)
    irdl.results(results: variadic %results)
    irdl.attributes {"branches" = %branches}
  }

  // tfrt.while
  irdl.operation @while {
    %condition = irdl.is i1
    %args = irdl.any
    %results = irdl.any
    %body_fn = irdl.base "#builtin.symbol_ref"
    irdl.operands(condition: %condition, args: variadic %args)
    irdl.results(results: variadic %results)
    irdl.attributes {"body_fn" = %body_fn}
  }

  // tfrt.if
  irdl.operation @if {
    %condition = irdl.is i1
    %args = irdl.any
    %results = irdl.any
    %then_region = irdl.region with size 1
    %else_region = irdl.region with size 1
    irdl.operands(condition: %condition, args: variadic %args)
    irdl.results(results: variadic %results)
    irdl.regions(then_region: %then_region, else_region: %else_region)
  }

  // tfrt.repeat.i32
  irdl.operation @repeat_i32 {
    %trip_count = irdl.is i32
    %args = irdl.any
    %results = irdl.any
    %body = irdl.region with size 1
    irdl.operands(trip_count: %trip_count, args: variadic %args)
    irdl.results(results: variadic %results)
    irdl.regions(body: %body)
  }

  // tfrt.parallel_for.i32
  irdl.operation @parallel_for_i32 {
    %start = irdl.is i32
    %end = irdl.is i32
    %block_size = irdl.is i32
    %args = irdl.any
    %out_chain = irdl.base @tfrt::@chain
    %body = irdl.region with size 1
    irdl.operands(start: %start, end: %end, block_size: %block_size, args: variadic %args)
    irdl.results(out_chain: %out_chain)
    irdl.regions(body: %body)
  }

  // tfrt.parallel_call.i32
  irdl.operation @parallel_call_i32 {
    %start = irdl.is i32
    %end = irdl.is i32
    %block_size = irdl.is i32
    %args = irdl.any
    %out_chain = irdl.base @tfrt::@chain
    %callee = irdl.base "#builtin.symbol_ref"
    irdl.operands(start: %start, end: %end, block_size: %block_size, args: variadic %args)
    irdl.results(out_chain: %out_chain)
    irdl.attributes {"callee" = %callee}
  }

  // tfrt.get_device
  irdl.operation @get_device {
    %in_chain = irdl.base @tfrt::@chain
    %device = irdl.base @tfrt::@device
    %device_name = irdl.base "#builtin.string"
    irdl.operands(in_chain: %in_chain)
    irdl.results(device: %device)
    irdl.attributes {"device_name" = %device_name}
  }

  // tfrt.constant.i1
  irdl.operation @constant_i1 {
    %result = irdl.is i1
    %value = irdl.base "#builtin.integer"
    irdl.results(result: %result)
    irdl.attributes {"value" = %value}
  }

  // tfrt.constant.i32
  irdl.operation @constant_i32 {
    %result = irdl.is i32
    %value = irdl.base "#builtin.integer"
    irdl.results(result: %result)
    irdl.attributes {"value" = %value}
  }

  // tfrt.constant.i64
  irdl.operation @constant_i64 {
    %result = irdl.is i64
    %value = irdl.base "#builtin.integer"
    irdl.results(result: %result)
    irdl.attributes {"value" = %value}
  }

  // tfrt.constant.ui32
  irdl.operation @constant_ui32 {
    %result = irdl.is ui32
    %value = irdl.base "#builtin.integer"
    irdl.results(result: %result)
    irdl.attributes {"value" = %value}
  }

  // tfrt.constant.ui64
  irdl.operation @constant_ui64 {
    %result = irdl.is ui64
    %value = irdl.base "#builtin.integer"
    irdl.results(result: %result)
    irdl.attributes {"value" = %value}
  }

  // tfrt.constant.f16
  irdl.operation @constant_f16 {
    %result = irdl.is f16
    %value = irdl.base "#builtin.float"
    irdl.results(result: %result)
    irdl.attributes {"value" = %value}
  }

  // tfrt.constant.bf16
  irdl.operation @constant_bf16 {
    %result = irdl.is bf16
    %value = irdl.base "#builtin.float"
    irdl.results(result: %result)
    irdl.attributes {"value" = %value}
  }

  // tfrt.constant.f32
  irdl.operation @constant_f32 {
    %result = irdl.is f32
    %value = irdl.base "#builtin.float"
    irdl.results(result: %result)
    irdl.attributes {"value" = %value}
  }

  // tfrt.constant.f64
  irdl.operation @constant_f64 {
    %result = irdl.is f64
    %value = irdl.base "#builtin.float"
    irdl.results(result: %result)
    irdl.attributes {"value" = %value}
  }

  // tfrt.constant.complex64
  irdl.operation @constant_complex64 {
    %result = irdl.is complex<f32>
    %real = irdl.base "#builtin.float"
    %imaginary = irdl.base "#builtin.float"
    irdl.results(result: %result)
    irdl.attributes {"real" = %real, "imaginary" = %imaginary}
  }

  // tfrt.constant.complex128
  irdl.operation @constant_complex128 {
    %result = irdl.is complex<f64>
    %real = irdl.base "#builtin.float"
    %imaginary = irdl.base "#builtin.float"
    irdl.results(result: %result)
    irdl.attributes {"real" = %real, "imaginary" = %imaginary}
  }

  // tfrt.add.i32
  irdl.operation @add_i32 {
    %lhs = irdl.is i32
    %rhs = irdl.is i32
    %result = irdl.is i32
    irdl.operands(lhs: %lhs, rhs: %rhs)
    irdl.results(result: %result)
  }

  // tfrt.mul.i32
  irdl.operation @mul_i32 {
    %lhs = irdl.is i32
    %rhs = irdl.is i32
    %result = irdl.is i32
    irdl.operands(lhs: %lhs, rhs: %rhs)
    irdl.results(result: %result)
  }

  // tfrt.div.i32
  irdl.operation @div_i32 {
    %lhs = irdl.is i32
    %rhs = irdl.is i32
    %result = irdl.is i32
    %remainder = irdl.is i32
    irdl.operands(lhs: %lhs, rhs: %rhs)
    irdl.results(result: %result, remainder: %remainder)
  }

  // tfrt.equal.i32
  irdl.operation @equal_i32 {
    %lhs = irdl.is i32
    %rhs = irdl.is i32
    %result = irdl.is i1
    irdl.operands(lhs: %lhs, rhs: %rhs)
    irdl.results(result: %result)
  }

  // tfrt.add.i64
  irdl.operation @add_i64 {
    %lhs = irdl.is i64
    %rhs = irdl.is i64
    %result = irdl.is i64
    irdl.operands(lhs: %lhs, rhs: %rhs)
    irdl.results(result: %result)
  }

  // tfrt.mul.i64
  irdl.operation @mul_i64 {
    %lhs = irdl.is i64
    %rhs = irdl.is i64
    %result = irdl.is i64
    irdl.operands(lhs: %lhs, rhs: %rhs)
    irdl.results(result: %result)
  }

  // tfrt.div.i64
  irdl.operation @div_i64 {
    %lhs = irdl.is i64
    %rhs = irdl.is i64
    %result = irdl.is i64
    %remainder = irdl.is i64
    irdl.operands(lhs: %lhs, rhs: %rhs)
    irdl.results(result: %result, remainder: %remainder)
  }

  // tfrt.equal.i64
  irdl.operation @equal_i64 {
    %lhs = irdl.is i64
    %rhs = irdl.is i64
    %result = irdl.is i1
    irdl.operands(lhs: %lhs, rhs: %rhs)
    irdl.results(result: %result)
  }

  // tfrt.add.f32
  irdl.operation @add_f32 {
    %lhs = irdl.is f32
    %rhs = irdl.is f32
    %result = irdl.is f32
    irdl.operands(lhs: %lhs, rhs: %rhs)
    irdl.results(result: %result)
  }

  // tfrt.add.f64
  irdl.operation @add_f64 {
    %lhs = irdl.is f64
    %rhs = irdl.is f64
    %result = irdl.is f64
    irdl.operands(lhs: %lhs, rhs: %rhs)
    irdl.results(result: %result)
  }

  // tfrt.and.i1
  irdl.operation @and_i1 {
    %lhs = irdl.is i1
    %rhs = irdl.is i1
    %result = irdl.is i1
    irdl.operands(lhs: %lhs, rhs: %rhs)
    irdl.results(result: %result)
  }

  // tfrt.print.i1
  irdl.operation @print_i1 {
    %value = irdl.is i1
    %in_chain = irdl.base @tfrt::@chain
    %out_chain = irdl.base @tfrt::@chain
    irdl.operands(value: %value, in_chain: %in_chain)
    irdl.results(out_chain: %out_chain)
  }

  // tfrt.print.i32
  irdl.operation @print_i32 {
    %value = irdl.is i32
    %in_chain = irdl.base @tfrt::@chain
    %out_chain = irdl.base @tfrt::@chain
    irdl.operands(value: %value, in_chain: %in_chain)
    irdl.results(out_chain: %out_chain)
  }

  // tfrt.print.i64
  irdl.operation @print_i64 {
    %value = irdl.is i64
    %in_chain = irdl.base @tfrt::@chain
    %out_chain = irdl.base @tfrt::@chain
    irdl.operands(value: %value, in_chain: %in_chain)
    irdl.results(out_chain: %out_chain)
  }

  // tfrt.print.f32
  irdl.operation @print_f32 {
    %value = irdl.is f32
    %in_chain = irdl.base @tfrt::@chain
    %out_chain = irdl.base @tfrt::@chain
    irdl.operands(value: %value, in_chain: %in_chain)
    irdl.results(out_chain: %out_chain)
  }

  // tfrt.print.f64
  irdl.operation @print_f64 {
    %value = irdl.is f64
    %in_chain = irdl.base @tfrt::@chain
    %out_chain = irdl.base @tfrt::@chain
    irdl.operands(value: %value, in_chain: %in_chain)
    irdl.results(out_chain: %out_chain)
  }
}

irdl.dialect @corert {
  irdl.type @tensorhandle

  irdl.type @ophandler

  // corert.executeop
  irdl.operation @executeop {
    %op_handler = irdl.base @corert::@ophandler
    %args = irdl.base @corert::@tensorhandle
    %results = irdl.base @corert::@tensorhandle
    %op_attrs = irdl.base "#builtin.array"
    %op_func_attrs = irdl.base "#builtin.array"
    %op_name = irdl.base "#builtin.string"
    irdl.operands(op_handler: %op_handler, args: variadic %args)
    irdl.results(results: variadic %results)
    irdl.attributes {"op_attrs" = %op_attrs, "op_func_attrs" = %op_func_attrs, "op_name" = %op_name}
  }

  // corert.executeop.seq
  irdl.operation @executeop_seq {
    %op_handler = irdl.base @corert::@ophandler
    %in_op_chain = irdl.base @tfrt::@chain
    %args = irdl.base @corert::@tensorhandle
    %out_op_chain = irdl.base @tfrt::@chain
    %results = irdl.base @corert::@tensorhandle
    %op_attrs = irdl.base "#builtin.array"
    %op_func_attrs = irdl.base "#builtin.array"
    %op_name = irdl.base "#builtin.string"
    irdl.operands(op_handler: %op_handler, in_op_chain: %in_op_chain, args: variadic %args)
    irdl.results(out_op_chain: %out_op_chain, results: variadic %results)
    irdl.attributes {"op_attrs" = %op_attrs, "op_func_attrs" = %op_func_attrs, "op_name" = %op_name}
  }

  // corert.get_op_handler
  irdl.operation @get_op_handler {
    %in_chain = irdl.base @tfrt::@chain
    %op_handler = irdl.base @corert::@ophandler
    %op_handler_name = irdl.base "#builtin.string"
    irdl.operands(in_chain: %in_chain)
    irdl.results(op_handler: %op_handler)
    irdl.attributes {"op_handler_name" = %op_handler_name}
  }

  // corert.register_op_handler
  irdl.operation @register_op_handler {
    %op_handler = irdl.base @corert::@ophandler
    %out_chain = irdl.base @tfrt::@chain
    %op_handler_name = irdl.base "#builtin.string"
    irdl.operands(op_handler: %op_handler)
    irdl.results(out_chain: %out_chain)
    irdl.attributes {"op_handler_name" = %op_handler_name}
  }

  // corert.const_dense_tensor
  irdl.operation @const_dense_tensor {
    %handle = irdl.base @corert::@tensorhandle
    %value.dense_int_or_fp_elements = irdl.base "#builtin.dense_int_or_fp_elements"
    %value.dense_string_elements = irdl.base "#builtin.dense_string_elements"
    %value.dense_resource_elements = irdl.base "#builtin.dense_resource_elements"
    %value.sparse_elements = irdl.base "#builtin.sparse_elements"
    %value = irdl.any_of(%value.dense_int_or_fp_elements, %value.dense_string_elements, %value.dense_resource_elements, %value.sparse_elements)
    irdl.results(handle: %handle)
    irdl.attributes {"value" = %value}
  }

  // corert.const_string_tensor
  irdl.operation @const_string_tensor {
    %handle = irdl.base @corert::@tensorhandle
    %shape = irdl.base "#builtin.array"
    %value = irdl.base "#builtin.array"
    irdl.results(handle: %handle)
    irdl.attributes {"shape" = %shape, "value" = %value}
  }

  // corert.cond
  irdl.operation @cond {
    %condition = irdl.base @corert::@tensorhandle
    %in_chain = irdl.base @tfrt::@chain
    %args = irdl.any
    %out_op_chain = irdl.base @tfrt::@chain
    %fn_outputs = irdl.any
    %a_true_fn = irdl.base "#builtin.symbol_ref"
    %b_false_fn = irdl.base "#builtin.symbol_ref"
    irdl.operands(condition: %condition, in_chain: %in_chain, args: variadic %args)
    irdl.results(out_op_chain: %out_op_chain, fn_outputs: variadic %fn_outputs)
    irdl.attributes {"a_true_fn" = %a_true_fn, "b_false_fn" = %b_false_fn}
  }

  // corert.while
  irdl.operation @while {
    %in_chain = irdl.base @tfrt::@chain
    %args = irdl.any
    %out_op_chain = irdl.base @tfrt::@chain
    %fn_outputs = irdl.any
    %a_cond_fn = irdl.base "#builtin.symbol_ref"
    %b_body_fn = irdl.base "#builtin.symbol_ref"
    irdl.operands(in_chain: %in_chain, args: variadic %args)
    irdl.results(out_op_chain: %out_op_chain, fn_outputs: variadic %fn_outputs)
    irdl.attributes {"a_cond_fn" = %a_cond_fn, "b_body_fn" = %b_body_fn}
  }

  // corert.tensorhandle_to_int32
  irdl.operation @tensorhandle_to_int32 {
    %handle = irdl.base @corert::@tensorhandle
    %result = irdl.is i32
    irdl.operands(handle: %handle)
    irdl.results(result: %result)
  }

  // corert.get_dst_tensor_type
  irdl.operation @get_dst_tensor_type {
    %handle = irdl.base @corert::@tensorhandle
    %device = irdl.base @tfrt::@device
    %tensor_type = irdl.base @tfrt::@tensor_type
    irdl.operands(handle: %handle, device: %device)
    irdl.results(tensor_type: %tensor_type)
  }

  // corert.transfer
  irdl.operation @transfer {
    %handle = irdl.base @corert::@tensorhandle
    %device = irdl.base @tfrt::@device
    %tensor_type = irdl.base @tfrt::@tensor_type
    %result = irdl.base @corert::@tensorhandle
    irdl.operands(handle: %handle, device: %device, tensor_type: %tensor_type)
    irdl.results(result: %result)
  }

  // corert.transfer_inferred_tensortype
  irdl.operation @transfer_inferred_tensortype {
    %handle = irdl.base @corert::@tensorhandle
    %device = irdl.base @tfrt::@device
    %result = irdl.base @corert::@tensorhandle
    irdl.operands(handle: %handle, device: %device)
    irdl.results(result: %result)
  }

  // corert.create_dense_tensor.i1
  irdl.operation @create_dense_tensor_i1 {
    %handle = irdl.base @corert::@tensorhandle
    %shape = irdl.base "#builtin.array"
    %value = irdl.base "#builtin.array"
    irdl.results(handle: %handle)
    irdl.attributes {"shape" = %shape, "value" = %value}
  }

  // corert.create_dense_tensor.i8
  irdl.operation @create_dense_tensor_i8 {
    %handle = irdl.base @corert::@tensorhandle
    %shape = irdl.base "#builtin.array"
    %value = irdl.base "#builtin.array"
    irdl.results(handle: %handle)
    irdl.attributes {"shape" = %shape, "value" = %value}
  }

  // corert.create_dense_tensor.i16
  irdl.operation @create_dense_tensor_i16 {
    %handle = irdl.base @corert::@tensorhandle
    %shape = irdl.base "#builtin.array"
    %value = irdl.base "#builtin.array"
    irdl.results(handle: %handle)
    irdl.attributes {"shape" = %shape, "value" = %value}
  }

  // corert.create_dense_tensor.i32
  irdl.operation @create_dense_tensor_i32 {
    %handle = irdl.base @corert::@tensorhandle
    %shape = irdl.base "#builtin.array"
    %value = irdl.base "#builtin.array"
    irdl.results(handle: %handle)
    irdl.attributes {"shape" = %shape, "value" = %value}
  }

  // corert.create_dense_tensor.i64
  irdl.operation @create_dense_tensor_i64 {
    %handle = irdl.base @corert::@tensorhandle
    %shape = irdl.base "#builtin.array"
    %value = irdl.base "#builtin.array"
    irdl.results(handle: %handle)
    irdl.attributes {"shape" = %shape, "value" = %value}
  }

  // corert.create_dense_tensor.ui8
  irdl.operation @create_dense_tensor_ui8 {
    %handle = irdl.base @corert::@tensorhandle
    %shape = irdl.base "#builtin.array"
    %value = irdl.base "#builtin.array"
    irdl.results(handle: %handle)
    irdl.attributes {"shape" = %shape, "value" = %value}
  }

  // corert.create_dense_tensor.ui16
  irdl.operation @create_dense_tensor_ui16 {
    %handle = irdl.base @corert::@tensorhandle
    %shape = irdl.base "#builtin.array"
    %value = irdl.base "#builtin.array"
    irdl.results(handle: %handle)
    irdl.attributes {"shape" = %shape, "value" = %value}
  }

  // corert.create_dense_tensor.ui32
  irdl.operation @create_dense_tensor_ui32 {
    %handle = irdl.base @corert::@tensorhandle
    %shape = irdl.base "#builtin.array"
    %value = irdl.base "#builtin.array"
    irdl.results(handle: %handle)
    irdl.attributes {"shape" = %shape, "value" = %value}
  }

  // corert.create_dense_tensor.ui64
  irdl.operation @create_dense_tensor_ui64 {
    %handle = irdl.base @corert::@tensorhandle
    %shape = irdl.base "#builtin.array"
    %value = irdl.base "#builtin.array"
    irdl.results(handle: %handle)
    irdl.attributes {"shape" = %shape, "value" = %value}
  }

  // corert.create_dense_tensor.f16
  irdl.operation @create_dense_tensor_f16 {
    %handle = irdl.base @corert::@tensorhandle
    %shape = irdl.base "#builtin.array"
    %value = irdl.base "#builtin.array"
    irdl.results(handle: %handle)
    irdl.attributes {"shape" = %shape, "value" = %value}
  }

  // corert.create_dense_tensor.bf16
  irdl.operation @create_dense_tensor_bf16 {
    %handle = irdl.base @corert::@tensorhandle
    %shape = irdl.base "#builtin.array"
    %value = irdl.base "#builtin.array"
    irdl.results(handle: %handle)
    irdl.attributes {"shape" = %shape, "value" = %value}
  }

  // corert.create_dense_tensor.f32
  irdl.operation @create_dense_tensor_f32 {
    %handle = irdl.base @corert::@tensorhandle
    %shape = irdl.base "#builtin.array"
    %value = irdl.base "#builtin.array"
    irdl.results(handle: %handle)
    irdl.attributes {"shape" = %shape, "value" = %value}
  }

  // corert.create_dense_tensor.f64
  irdl.operation @create_dense_tensor_f64 {
    %handle = irdl.base @corert::@tensorhandle
    %shape = irdl.base "#builtin.array"
    %value = irdl.base "#builtin.array"
    irdl.results(handle: %handle)
    irdl.attributes {"shape" = %shape, "value" = %value}
  }

  // corert.create_dense_tensor.complex64
  irdl.operation @create_dense_tensor_complex64 {
    %handle = irdl.base @corert::@tensorhandle
    %shape = irdl.base "#builtin.array"
    %value = irdl.base "#builtin.array"
    irdl.results(handle: %handle)
    irdl.attributes {"shape" = %shape, "value" = %value}
  }

  // corert.create_dense_tensor.complex128
  irdl.operation @create_dense_tensor_complex128 {
    %handle = irdl.base @corert::@tensorhandle
    %shape = irdl.base "#builtin.array"
    %value = irdl.base "#builtin.array"
    irdl.results(handle: %handle)
    irdl.attributes {"shape" = %shape, "value" = %value}
  }
}

irdl.dialect @tfrt_test {
  // tfrt_test.do.async
  irdl.operation @do_async {
    %args = irdl.any
    %results = irdl.any
    %body = irdl.region with size 1
    irdl.operands(args: variadic %args)
    irdl.results(results: variadic %results)
    irdl.regions(body: %body)
  }

  // tfrt_test.benchmark
  irdl.operation @benchmark {
    %args = irdl.any
    %out_chain = irdl.base @tfrt::@chain
    %name = irdl.base "#builtin.string"
    %duration_secs = irdl.base "#builtin.integer"
    %max_count = irdl.base "#builtin.integer"
    %body = irdl.region with size 1
    irdl.operands(args: variadic %args)
    irdl.results(out_chain: %out_chain)
    irdl.attributes {"name" = %name, "duration_secs" = %duration_secs, "max_count" = %max_count}
    irdl.regions(body: %body)
  }

  // tfrt_test.get_string
  irdl.operation @get_string {
    %text = irdl.base @tfrt::@string
    %value = irdl.base "#builtin.string"
    irdl.results(text: %text)
    irdl.attributes {"value" = %value}
  }

  // tfrt_test.test_cost
  irdl.operation @test_cost {
    %args = irdl.any
    %result = irdl.is i32
    %id = irdl.base "#builtin.integer"
    %_tfrt_cost = irdl.base "#builtin.integer"
    irdl.operands(args: variadic %args)
    irdl.results(result: %result)
    irdl.attributes {"id" = %id, "_tfrt_cost" = %_tfrt_cost}
  }

  // tfrt_test.count3.i32
  irdl.operation @count3_i32 {
    %value = irdl.is i32
    %first = irdl.is i32
    %second = irdl.is i32
    %third = irdl.is i32
    irdl.operands(value: %value)
    irdl.results(first: %first, second: %second, third: %third)
  }

  // tfrt_test.count3.i64
  irdl.operation @count3_i64 {
    %value = irdl.is i64
    %first = irdl.is i64
    %second = irdl.is i64
    %third = irdl.is i64
    irdl.operands(value: %value)
    irdl.results(first: %first, second: %second, third: %third)
  }
}

irdl.dialect @chainrt {
  // chainrt.allocator
  irdl.operation @allocator {
    %allocator = irdl.base @tfrt_fallback::@tf_allocator
    %kind = irdl.base "#builtin.string"
    irdl.results(allocator: %allocator)
    irdl.attributes {"kind" = %kind}
  }

  // chainrt.device_put
  irdl.operation @device_put {
    %tensor = irdl.base @tfrt_fallback::@tf_tensor
    %copy = irdl.base @tfrt_fallback::@tf_tensor
    %device = irdl.base "#builtin.string"
    irdl.operands(tensor: %tensor)
    irdl.results(copy: %copy)
    irdl.attributes {"device" = %device}
  }

  // chainrt.device_get
  irdl.operation @device_get {
    %tensor = irdl.base @tfrt_fallback::@tf_tensor
    %copy = irdl.base @tfrt_fallback::@tf_tensor
    irdl.operands(tensor: %tensor)
    irdl.results(copy: %copy)
  }

  // chainrt.region
  irdl.operation @region {
    %args = irdl.base @tfrt_fallback::@tf_tensor
    %results = irdl.base @tfrt_fallback::@tf_tensor
    %body = irdl.region with size 1
    irdl.operands(args: variadic %args)
    irdl.results(results: variadic %results)
    irdl.regions(body: %body)
  }

  // chainrt.while
  irdl.operation @while {
    %condition = irdl.is i1
    %args = irdl.any
    %results = irdl.any
    %preheader_fn = irdl.base "#builtin.symbol_ref"
    %body_fn = irdl.base "#builtin.symbol_ref"
    irdl.operands(condition: %condition, args: variadic %args)
    irdl.results(results: variadic %results)
    irdl.attributes {"preheader_fn" = %preheader_fn, "body_fn" = %body_fn}
  }
}
