module attributes {tf.versions = {bad_consumers = [], min_consumer = 0 : i32, producer = 2288 : i32}} {
  func.func @__inference_control_flow_138(%arg0: tensor<?x2xf32> {tf._user_specified_name = "x"}, %arg1: tensor<i32> {tf._user_specified_name = "k"}) -> tensor<?x2xf32> attributes {allow_soft_placement = false, tf.entry_function = {control_outputs = "", inputs = "x,k", outputs = "identity_RetVal"}} {
    %cst = "tf.Const"() <{value = dense<-1> : tensor<i32>}> {device = ""} : () -> tensor<i32>
    %cst_0 = "tf.Const"() <{value = dense<[0, 1]> : tensor<2xi32>}> {device = ""} : () -> tensor<2xi32>
    %cst_1 = "tf.Const"() <{value = dense<0> : tensor<i32>}> {device = ""} : () -> tensor<i32>
    %0 = "tf.Greater"(%arg1, %cst_1) {device = ""} : (tensor<i32>, tensor<i32>) -> tensor<i1>
    %1 = "tf.Max"(%arg0, %cst_0) <{keep_dims = false}> {device = ""} : (tensor<?x2xf32>, tensor<2xi32>) -> tensor<f32>
    %2 = "tf.If"(%0, %arg0, %1) <{else_branch = @cond_false_690, is_stateless = true, then_branch = @cond_true_680}> {Tcond = i1, Tin = [f32, f32], Tout = [f32], _lower_using_switch_merge = true, _read_only_resource_inputs = [], device = ""} : (tensor<i1>, tensor<?x2xf32>, tensor<f32>) -> tensor<?x2xf32>
    %3 = "tf.Identity"(%2) {device = ""} : (tensor<?x2xf32>) -> tensor<?x2xf32>
    %4:7 = "tf.While"(%cst_1, %cst, %cst_1, %3, %arg1, %arg0, %1) <{body = @while_body_840, cond = @while_cond_830, is_stateless = true, parallel_iterations = 10 : i64, shape_invariant}> {T = [i32, i32, i32, f32, i32, f32, f32], _lower_using_switch_merge = true, _num_original_outputs = 7 : i64, _read_only_resource_inputs = [], device = "", output_shapes = [#tf_type.shape<>, #tf_type.shape<>, #tf_type.shape<>, #tf_type.shape<?x2>, #tf_type.shape<>, #tf_type.shape<?x2>, #tf_type.shape<>]} : (tensor<i32>, tensor<i32>, tensor<i32>, tensor<?x2xf32>, tensor<i32>, tensor<?x2xf32>, tensor<f32>) -> (tensor<i32>, tensor<i32>, tensor<i32>, tensor<?x2xf32>, tensor<i32>, tensor<?x2xf32>, tensor<f32>)
    %5 = "tf.Case"(%arg1, %4#3, %arg0) <{branches = [@switch_case_indexed_case_branch0_1240, @switch_case_indexed_case_branch1_1250], is_stateless = true}> {Tin = [f32, f32], Tout = [f32], _lower_using_switch_merge = true, _read_only_resource_inputs = [], device = ""} : (tensor<i32>, tensor<?x2xf32>, tensor<?x2xf32>) -> tensor<?x2xf32>
    %6 = "tf.Identity"(%5) {device = ""} : (tensor<?x2xf32>) -> tensor<?x2xf32>
    %7 = "tf.Identity"(%6) {device = ""} : (tensor<?x2xf32>) -> tensor<?x2xf32>
    return %7 : tensor<?x2xf32>
  }
  func.func private @cond_false_690(%arg0: tensor<?x2xf32> {tf._user_specified_name = "x"}, %arg1: tensor<f32>) -> tensor<?x2xf32> attributes {tf._construction_context = "kEagerRuntime"} {
    %0 = "tf.Neg"(%arg0) {device = ""} : (tensor<?x2xf32>) -> tensor<?x2xf32>
    %1 = "tf.Identity"(%0) {device = ""} : (tensor<?x2xf32>) -> tensor<?x2xf32>
    return %1 : tensor<?x2xf32>
  }
  func.func private @cond_true_680(%arg0: tensor<?x2xf32> {tf._user_specified_name = "x"}, %arg1: tensor<f32> {tf._user_specified_name = "Max"}) -> tensor<?x2xf32> attributes {tf._construction_context = "kEagerRuntime"} {
    %0 = "tf.Mul"(%arg0, %arg1) {device = ""} : (tensor<?x2xf32>, tensor<f32>) -> tensor<?x2xf32>
    %1 = "tf.Identity"(%0) {device = ""} : (tensor<?x2xf32>) -> tensor<?x2xf32>
    return %1 : tensor<?x2xf32>
  }
  func.func private @while_body_840(%arg0: tensor<i32> {tf._user_specified_name = "while/loop_counter"}, %arg1: tensor<i32> {tf._user_specified_name = "while/maximum_iterations"}, %arg2: tensor<i32>, %arg3: tensor<?x2xf32>, %arg4: tensor<i32> {tf._user_specified_name = "k"}, %arg5: tensor<?x2xf32> {tf._user_specified_name = "x"}, %arg6: tensor<f32> {tf._user_specified_name = "Max"}) -> (tensor<i32>, tensor<i32>, tensor<i32>, tensor<?x2xf32>, tensor<i32>, tensor<?x2xf32>, tensor<f32>) attributes {tf._construction_context = "kEagerRuntime"} {
    %cst = "tf.Const"() <{value = dense<1> : tensor<i32>}> {device = ""} : () -> tensor<i32>
    %0 = "tf.Mul"(%arg5, %arg6) {device = ""} : (tensor<?x2xf32>, tensor<f32>) -> tensor<?x2xf32>
    %1 = "tf.AddV2"(%arg2, %cst) {device = ""} : (tensor<i32>, tensor<i32>) -> tensor<i32>
    %2 = "tf.Identity"(%1) {device = ""} : (tensor<i32>) -> tensor<i32>
    %3 = "tf.AddV2"(%arg3, %0) {device = ""} : (tensor<?x2xf32>, tensor<?x2xf32>) -> tensor<?x2xf32>
    %4 = "tf.Identity"(%3) {device = ""} : (tensor<?x2xf32>) -> tensor<?x2xf32>
    %5 = "tf.AddV2"(%arg0, %cst) {device = ""} : (tensor<i32>, tensor<i32>) -> tensor<i32>
    %6 = "tf.Identity"(%5) {device = ""} : (tensor<i32>) -> tensor<i32>
    %7 = "tf.Identity"(%arg1) {device = ""} : (tensor<i32>) -> tensor<i32>
    return %6, %7, %2, %4, %arg4, %arg5, %arg6 : tensor<i32>, tensor<i32>, tensor<i32>, tensor<?x2xf32>, tensor<i32>, tensor<?x2xf32>, tensor<f32>
  }
  func.func private @while_cond_830(%arg0: tensor<i32> {tf._user_specified_name = "while/loop_counter"}, %arg1: tensor<i32> {tf._user_specified_name = "while/maximum_iterations"}, %arg2: tensor<i32>, %arg3: tensor<?x2xf32>, %arg4: tensor<i32> {tf._user_specified_name = "k"}, %arg5: tensor<?x2xf32>, %arg6: tensor<f32>) -> tensor<i1> attributes {tf._construction_context = "kEagerRuntime"} {
    %cst = "tf.Const"() <{value = dense<2> : tensor<i32>}> {device = ""} : () -> tensor<i32>
    %0 = "tf.AddV2"(%arg4, %cst) {device = ""} : (tensor<i32>, tensor<i32>) -> tensor<i32>
    %1 = "tf.Less"(%arg2, %0) {device = ""} : (tensor<i32>, tensor<i32>) -> tensor<i1>
    %2 = "tf.Identity"(%1) {device = ""} : (tensor<i1>) -> tensor<i1>
    return %2 : tensor<i1>
  }
  func.func private @switch_case_indexed_case_branch0_1240(%arg0: tensor<?x2xf32> {tf._user_specified_name = "while"}, %arg1: tensor<?x2xf32>) -> tensor<?x2xf32> attributes {tf._construction_context = "kEagerRuntime"} {
    %0 = "tf.Identity"(%arg0) {device = ""} : (tensor<?x2xf32>) -> tensor<?x2xf32>
    return %0 : tensor<?x2xf32>
  }
  func.func private @switch_case_indexed_case_branch1_1250(%arg0: tensor<?x2xf32> {tf._user_specified_name = "while"}, %arg1: tensor<?x2xf32> {tf._user_specified_name = "x"}) -> tensor<?x2xf32> attributes {tf._construction_context = "kEagerRuntime"} {
    %0 = "tf.AddV2"(%arg0, %arg1) {device = ""} : (tensor<?x2xf32>, tensor<?x2xf32>) -> tensor<?x2xf32>
    %1 = "tf.Identity"(%0) {device = ""} : (tensor<?x2xf32>) -> tensor<?x2xf32>
    return %1 : tensor<?x2xf32>
  }
}
