module attributes {tf.versions = {bad_consumers = [], min_consumer = 0 : i32, producer = 2288 : i32}} {
  func.func @__inference_control_flow_138(%arg0: tensor<?x2xf32> {tf._user_specified_name = "x"}, %arg1: tensor<i32> {tf._user_specified_name = "k"}) -> tensor<*xf32> attributes {allow_soft_placement = false, tf.entry_function = {control_outputs = "", inputs = "x,k", outputs = "identity_RetVal"}} {
    %0 = tf_executor.graph {
      %outputs, %control = tf_executor.island wraps "tf.Const"() <{value = dense<[0, 1]> : tensor<2xi32>}> {device = ""} : () -> tensor<2xi32>
      %outputs_0, %control_1 = tf_executor.island wraps "tf.Const"() <{value = dense<0> : tensor<i32>}> {device = ""} : () -> tensor<i32>
      %outputs_2, %control_3 = tf_executor.island wraps "tf.Const"() <{value = dense<0> : tensor<i32>}> {device = ""} : () -> tensor<i32>
      %outputs_4, %control_5 = tf_executor.island wraps "tf.Greater"(%arg1, %outputs_2) {device = ""} : (tensor<i32>, tensor<i32>) -> tensor<*xi1>
      %outputs_6, %control_7 = tf_executor.island wraps "tf.Const"() <{value = dense<0> : tensor<i32>}> {device = ""} : () -> tensor<i32>
      %outputs_8, %control_9 = tf_executor.island wraps "tf.Const"() <{value = dense<-1> : tensor<i32>}> {device = ""} : () -> tensor<i32>
      %outputs_10, %control_11 = tf_executor.island wraps "tf.Max"(%arg0, %outputs) <{keep_dims = false}> {device = ""} : (tensor<?x2xf32>, tensor<2xi32>) -> tensor<*xf32>
      %outputs_12, %control_13 = tf_executor.island {
        %1 = "tf.ToBool"(%outputs_4) {_lower_using_switch_merge = true, _read_only_resource_inputs = [], device = ""} : (tensor<*xi1>) -> tensor<i1>
        %2 = "tf.IfRegion"(%1) <{_else_func_name = "cond_false_690", _then_func_name = "cond_true_680", is_stateless = true}> ({
          %3 = "tf.Cast"(%outputs_10) <{Truncate = false}> : (tensor<*xf32>) -> tensor<f32>
          %4 = func.call @cond_true_680(%arg0, %3) : (tensor<?x2xf32>, tensor<f32>) -> tensor<*xf32>
          "tf.Yield"(%4) : (tensor<*xf32>) -> ()
        }, {
          %3 = "tf.Cast"(%outputs_10) <{Truncate = false}> : (tensor<*xf32>) -> tensor<f32>
          %4 = func.call @cond_false_690(%arg0, %3) : (tensor<?x2xf32>, tensor<f32>) -> tensor<*xf32>
          "tf.Yield"(%4) : (tensor<*xf32>) -> ()
        }) {_lower_using_switch_merge = true, _read_only_resource_inputs = [], device = ""} : (tensor<i1>) -> tensor<*xf32>
        tf_executor.yield %2 : tensor<*xf32>
      }
      %outputs_14, %control_15 = tf_executor.island wraps "tf.Identity"(%outputs_12) {device = ""} : (tensor<*xf32>) -> tensor<*xf32>
      %outputs_16:7, %control_17 = tf_executor.island wraps "tf.WhileRegion"(%outputs_6, %outputs_8, %outputs_0, %outputs_14, %arg1, %arg0, %outputs_10) <{is_stateless = true, parallel_iterations = 10 : i64, shape_invariant}> ({
      ^bb0(%arg2: tensor<i32>, %arg3: tensor<i32>, %arg4: tensor<i32>, %arg5: tensor<?x2xf32>, %arg6: tensor<i32>, %arg7: tensor<*xf32>, %arg8: tensor<*xf32>):
        %2 = func.call @while_cond_830(%arg2, %arg3, %arg4, %arg5, %arg6, %arg7, %arg8) : (tensor<i32>, tensor<i32>, tensor<i32>, tensor<?x2xf32>, tensor<i32>, tensor<*xf32>, tensor<*xf32>) -> tensor<*xi1>
        %3 = "tf.ToBool"(%2) : (tensor<*xi1>) -> tensor<i1>
        "tf.Yield"(%3) : (tensor<i1>) -> ()
      }, {
      ^bb0(%arg2: tensor<i32>, %arg3: tensor<i32>, %arg4: tensor<i32>, %arg5: tensor<?x2xf32>, %arg6: tensor<i32>, %arg7: tensor<?x2xf32>, %arg8: tensor<f32>):
        %2:7 = func.call @while_body_840(%arg2, %arg3, %arg4, %arg5, %arg6, %arg7, %arg8) : (tensor<i32>, tensor<i32>, tensor<i32>, tensor<?x2xf32>, tensor<i32>, tensor<?x2xf32>, tensor<f32>) -> (tensor<*xi32>, tensor<*xi32>, tensor<*xi32>, tensor<*xf32>, tensor<i32>, tensor<?x2xf32>, tensor<f32>)
        "tf.Yield"(%2#0, %2#1, %2#2, %2#3, %2#4, %2#5, %2#6) : (tensor<*xi32>, tensor<*xi32>, tensor<*xi32>, tensor<*xf32>, tensor<i32>, tensor<?x2xf32>, tensor<f32>) -> ()
      }) {_lower_using_switch_merge = true, _num_original_outputs = 7 : i64, _read_only_resource_inputs = [], device = ""} : (tensor<i32>, tensor<i32>, tensor<i32>, tensor<*xf32>, tensor<i32>, tensor<?x2xf32>, tensor<*xf32>) -> (tensor<i32>, tensor<i32>, tensor<i32>, tensor<?x2xf32>, tensor<i32>, tensor<?x2xf32>, tensor<f32>)
      %outputs_18, %control_19 = tf_executor.island wraps "tf.CaseRegion"(%arg1) <{is_stateless = true}> ({
        %2 = func.call @switch_case_indexed_case_branch0_1240(%outputs_16#3, %arg0) : (tensor<?x2xf32>, tensor<?x2xf32>) -> tensor<*xf32>
        "tf.Yield"(%2) : (tensor<*xf32>) -> ()
      }, {
        %2 = func.call @switch_case_indexed_case_branch1_1250(%outputs_16#3, %arg0) : (tensor<?x2xf32>, tensor<?x2xf32>) -> tensor<*xf32>
        "tf.Yield"(%2) : (tensor<*xf32>) -> ()
      }) {_lower_using_switch_merge = true, _read_only_resource_inputs = [], device = ""} : (tensor<i32>) -> tensor<*xf32>
      %outputs_20, %control_21 = tf_executor.island wraps "tf.Identity"(%outputs_18) {device = ""} : (tensor<*xf32>) -> tensor<*xf32>
      %outputs_22, %control_23 = tf_executor.island wraps "tf.Identity"(%outputs_20) {device = ""} : (tensor<*xf32>) -> tensor<*xf32>
      tf_executor.fetch %outputs_22 : tensor<*xf32>
    }
    return %0 : tensor<*xf32>
  }
  func.func private @cond_false_690(%arg0: tensor<?x2xf32> {tf._user_specified_name = "x"}, %arg1: tensor<f32>) -> tensor<*xf32> attributes {tf._construction_context = "kEagerRuntime"} {
    %0 = tf_executor.graph {
      %outputs, %control = tf_executor.island wraps "tf.Neg"(%arg0) {device = ""} : (tensor<?x2xf32>) -> tensor<*xf32>
      %outputs_0, %control_1 = tf_executor.island wraps "tf.Identity"(%outputs) {device = ""} : (tensor<*xf32>) -> tensor<*xf32>
      tf_executor.fetch %outputs_0 : tensor<*xf32>
    }
    return %0 : tensor<*xf32>
  }
  func.func private @cond_true_680(%arg0: tensor<?x2xf32> {tf._user_specified_name = "x"}, %arg1: tensor<f32> {tf._user_specified_name = "Max"}) -> tensor<*xf32> attributes {tf._construction_context = "kEagerRuntime"} {
    %0 = tf_executor.graph {
      %outputs, %control = tf_executor.island wraps "tf.Mul"(%arg0, %arg1) {device = ""} : (tensor<?x2xf32>, tensor<f32>) -> tensor<*xf32>
      %outputs_0, %control_1 = tf_executor.island wraps "tf.Identity"(%outputs) {device = ""} : (tensor<*xf32>) -> tensor<*xf32>
      tf_executor.fetch %outputs_0 : tensor<*xf32>
    }
    return %0 : tensor<*xf32>
  }
  func.func private @while_body_840(%arg0: tensor<i32> {tf._user_specified_name = "while/loop_counter"}, %arg1: tensor<i32> {tf._user_specified_name = "while/maximum_iterations"}, %arg2: tensor<i32>, %arg3: tensor<?x2xf32>, %arg4: tensor<i32> {tf._user_specified_name = "k"}, %arg5: tensor<?x2xf32> {tf._user_specified_name = "x"}, %arg6: tensor<f32> {tf._user_specified_name = "Max"}) -> (tensor<*xi32>, tensor<*xi32>, tensor<*xi32>, tensor<*xf32>, tensor<i32>, tensor<?x2xf32>, tensor<f32>) attributes {tf._construction_context = "kEagerRuntime"} {
    %0:7 = tf_executor.graph {
      %outputs, %control = tf_executor.island wraps "tf.Const"() <{value = dense<1> : tensor<i32>}> {device = ""} : () -> tensor<i32>
      %outputs_0, %control_1 = tf_executor.island wraps "tf.Const"() <{value = dense<1> : tensor<i32>}> {device = ""} : () -> tensor<i32>
      %outputs_2, %control_3 = tf_executor.island wraps "tf.Mul"(%arg5, %arg6) {device = ""} : (tensor<?x2xf32>, tensor<f32>) -> tensor<*xf32>
      %outputs_4, %control_5 = tf_executor.island wraps "tf.AddV2"(%arg2, %outputs) {device = ""} : (tensor<i32>, tensor<i32>) -> tensor<*xi32>
      %outputs_6, %control_7 = tf_executor.island wraps "tf.Identity"(%outputs_4) {device = ""} : (tensor<*xi32>) -> tensor<*xi32>
      %outputs_8, %control_9 = tf_executor.island wraps "tf.AddV2"(%arg3, %outputs_2) {device = ""} : (tensor<?x2xf32>, tensor<*xf32>) -> tensor<*xf32>
      %outputs_10, %control_11 = tf_executor.island wraps "tf.Identity"(%outputs_8) {device = ""} : (tensor<*xf32>) -> tensor<*xf32>
      %outputs_12, %control_13 = tf_executor.island wraps "tf.AddV2"(%arg0, %outputs_0) {device = ""} : (tensor<i32>, tensor<i32>) -> tensor<*xi32>
      %outputs_14, %control_15 = tf_executor.island wraps "tf.Identity"(%outputs_12) {device = ""} : (tensor<*xi32>) -> tensor<*xi32>
      %outputs_16, %control_17 = tf_executor.island wraps "tf.Identity"(%arg1) {device = ""} : (tensor<i32>) -> tensor<*xi32>
      tf_executor.fetch %outputs_14, %outputs_16, %outputs_6, %outputs_10, %arg4, %arg5, %arg6 : tensor<*xi32>, tensor<*xi32>, tensor<*xi32>, tensor<*xf32>, tensor<i32>, tensor<?x2xf32>, tensor<f32>
    }
    return %0#0, %0#1, %0#2, %0#3, %0#4, %0#5, %0#6 : tensor<*xi32>, tensor<*xi32>, tensor<*xi32>, tensor<*xf32>, tensor<i32>, tensor<?x2xf32>, tensor<f32>
  }
  func.func private @while_cond_830(%arg0: tensor<i32> {tf._user_specified_name = "while/loop_counter"}, %arg1: tensor<i32> {tf._user_specified_name = "while/maximum_iterations"}, %arg2: tensor<i32>, %arg3: tensor<?x2xf32>, %arg4: tensor<i32> {tf._user_specified_name = "k"}, %arg5: tensor<*xf32>, %arg6: tensor<*xf32>) -> tensor<*xi1> attributes {tf._construction_context = "kEagerRuntime"} {
    %0 = tf_executor.graph {
      %outputs, %control = tf_executor.island wraps "tf.Const"() <{value = dense<2> : tensor<i32>}> {device = ""} : () -> tensor<i32>
      %outputs_0, %control_1 = tf_executor.island wraps "tf.AddV2"(%arg4, %outputs) {device = ""} : (tensor<i32>, tensor<i32>) -> tensor<*xi32>
      %outputs_2, %control_3 = tf_executor.island wraps "tf.Less"(%arg2, %outputs_0) {device = ""} : (tensor<i32>, tensor<*xi32>) -> tensor<*xi1>
      %outputs_4, %control_5 = tf_executor.island wraps "tf.Identity"(%outputs_2) {device = ""} : (tensor<*xi1>) -> tensor<*xi1>
      tf_executor.fetch %outputs_4 : tensor<*xi1>
    }
    return %0 : tensor<*xi1>
  }
  func.func private @switch_case_indexed_case_branch0_1240(%arg0: tensor<?x2xf32> {tf._user_specified_name = "while"}, %arg1: tensor<?x2xf32>) -> tensor<*xf32> attributes {tf._construction_context = "kEagerRuntime"} {
    %0 = tf_executor.graph {
      %outputs, %control = tf_executor.island wraps "tf.Identity"(%arg0) {device = ""} : (tensor<?x2xf32>) -> tensor<*xf32>
      tf_executor.fetch %outputs : tensor<*xf32>
    }
    return %0 : tensor<*xf32>
  }
  func.func private @switch_case_indexed_case_branch1_1250(%arg0: tensor<?x2xf32> {tf._user_specified_name = "while"}, %arg1: tensor<?x2xf32> {tf._user_specified_name = "x"}) -> tensor<*xf32> attributes {tf._construction_context = "kEagerRuntime"} {
    %0 = tf_executor.graph {
      %outputs, %control = tf_executor.island wraps "tf.AddV2"(%arg0, %arg1) {device = ""} : (tensor<?x2xf32>, tensor<?x2xf32>) -> tensor<*xf32>
      %outputs_0, %control_1 = tf_executor.island wraps "tf.Identity"(%outputs) {device = ""} : (tensor<*xf32>) -> tensor<*xf32>
      tf_executor.fetch %outputs_0 : tensor<*xf32>
    }
    return %0 : tensor<*xf32>
  }
}
