module attributes {tf.versions = {bad_consumers = [], min_consumer = 0 : i32, producer = 2288 : i32}} {
  func.func @__inference_control_flow_138(%arg0: tensor<?x2xf32> {tf._user_specified_name = "x"}, %arg1: tensor<i32> {tf._user_specified_name = "k"}) -> tensor<?x2xf32> attributes {allow_soft_placement = false, tf.entry_function = {control_outputs = "", inputs = "x,k", outputs = "identity_RetVal"}} {
    %cst = "tf.Const"() <{value = dense<1> : tensor<i32>}> {device = ""} : () -> tensor<i32>
    %cst_0 = "tf.Const"() <{value = dense<2> : tensor<i32>}> {device = ""} : () -> tensor<i32>
    %cst_1 = "tf.Const"() <{value = dense<[0, 1]> : tensor<2xi32>}> {device = ""} : () -> tensor<2xi32>
    %cst_2 = "tf.Const"() <{value = dense<0> : tensor<i32>}> {device = ""} : () -> tensor<i32>
    %0 = "tf.Greater"(%arg1, %cst_2) {device = ""} : (tensor<i32>, tensor<i32>) -> tensor<i1>
    %1 = "tf.Max"(%arg0, %cst_1) <{keep_dims = false}> {device = ""} : (tensor<?x2xf32>, tensor<2xi32>) -> tensor<f32>
    %2 = "tf.IfRegion"(%0) <{_else_func_name = "cond_false_690", _then_func_name = "cond_true_680", is_stateless = true}> ({
      %8 = "tf.Mul"(%arg0, %1) {device = ""} : (tensor<?x2xf32>, tensor<f32>) -> tensor<?x2xf32>
      %9 = "tf.Identity"(%8) {device = ""} : (tensor<?x2xf32>) -> tensor<?x2xf32>
      "tf.Yield"(%9) : (tensor<?x2xf32>) -> ()
    }, {
      %8 = "tf.Neg"(%arg0) {device = ""} : (tensor<?x2xf32>) -> tensor<?x2xf32>
      %9 = "tf.Identity"(%8) {device = ""} : (tensor<?x2xf32>) -> tensor<?x2xf32>
      "tf.Yield"(%9) : (tensor<?x2xf32>) -> ()
    }) {_lower_using_switch_merge = true, _read_only_resource_inputs = [], device = ""} : (tensor<i1>) -> tensor<?x2xf32>
    %3 = "tf.Identity"(%2) {device = ""} : (tensor<?x2xf32>) -> tensor<?x2xf32>
    %4:3 = "tf.WhileRegion"(%cst_2, %cst_2, %3) <{is_stateless = true, parallel_iterations = 10 : i64, shape_invariant}> ({
    ^bb0(%arg2: tensor<i32>, %arg3: tensor<i32>, %arg4: tensor<?x2xf32>):
      %8 = "tf.AddV2"(%arg1, %cst_0) {device = ""} : (tensor<i32>, tensor<i32>) -> tensor<i32>
      %9 = "tf.Less"(%arg3, %8) {device = ""} : (tensor<i32>, tensor<i32>) -> tensor<i1>
      %10 = "tf.Identity"(%9) {device = ""} : (tensor<i1>) -> tensor<i1>
      "tf.Yield"(%10) : (tensor<i1>) -> ()
    }, {
    ^bb0(%arg2: tensor<i32>, %arg3: tensor<i32>, %arg4: tensor<?x2xf32>):
      %8 = "tf.Mul"(%arg0, %1) {device = ""} : (tensor<?x2xf32>, tensor<f32>) -> tensor<?x2xf32>
      %9 = "tf.AddV2"(%arg3, %cst) {device = ""} : (tensor<i32>, tensor<i32>) -> tensor<i32>
      %10 = "tf.Identity"(%9) {device = ""} : (tensor<i32>) -> tensor<i32>
      %11 = "tf.AddV2"(%arg4, %8) {device = ""} : (tensor<?x2xf32>, tensor<?x2xf32>) -> tensor<?x2xf32>
      %12 = "tf.Identity"(%11) {device = ""} : (tensor<?x2xf32>) -> tensor<?x2xf32>
      %13 = "tf.AddV2"(%arg2, %cst) {device = ""} : (tensor<i32>, tensor<i32>) -> tensor<i32>
      %14 = "tf.Identity"(%13) {device = ""} : (tensor<i32>) -> tensor<i32>
      "tf.Yield"(%14, %10, %12) : (tensor<i32>, tensor<i32>, tensor<?x2xf32>) -> ()
    }) {_lower_using_switch_merge = true, _num_original_outputs = 7 : i64, _read_only_resource_inputs = [], device = ""} : (tensor<i32>, tensor<i32>, tensor<?x2xf32>) -> (tensor<i32>, tensor<i32>, tensor<?x2xf32>)
    %5 = "tf.CaseRegion"(%arg1) <{is_stateless = true}> ({
      %8 = "tf.Identity"(%4#2) {device = ""} : (tensor<?x2xf32>) -> tensor<?x2xf32>
      "tf.Yield"(%8) : (tensor<?x2xf32>) -> ()
    }, {
      %8 = "tf.AddV2"(%4#2, %arg0) {device = ""} : (tensor<?x2xf32>, tensor<?x2xf32>) -> tensor<?x2xf32>
      %9 = "tf.Identity"(%8) {device = ""} : (tensor<?x2xf32>) -> tensor<?x2xf32>
      "tf.Yield"(%9) : (tensor<?x2xf32>) -> ()
    }) {_lower_using_switch_merge = true, _read_only_resource_inputs = [], device = ""} : (tensor<i32>) -> tensor<?x2xf32>
    %6 = "tf.Identity"(%5) {device = ""} : (tensor<?x2xf32>) -> tensor<?x2xf32>
    %7 = "tf.Identity"(%6) {device = ""} : (tensor<?x2xf32>) -> tensor<?x2xf32>
    return %7 : tensor<?x2xf32>
  }
}
