module attributes {tf.versions = {bad_consumers = [], min_consumer = 12 : i32, producer = 2288 : i32}, tf_saved_model.semantics} {
  "tf_saved_model.global_tensor"() <{is_mutable, sym_name = "__sm_node1__total", type = tensor<2xf32>, value = dense<[1.000000e+00, 2.000000e+00]> : tensor<2xf32>}> {tf_saved_model.exported_names = []} : () -> ()
  "tf_saved_model.global_tensor"() <{is_mutable, sym_name = "__sm_node2__scale", type = tensor<f32>, value = dense<3.000000e+00> : tensor<f32>}> {tf_saved_model.exported_names = []} : () -> ()
  func.func @__inference_step_2490(%arg0: tensor<?x2xf32> {tf._user_specified_name = "x", tf_saved_model.index_path = [0]}, %arg1: tensor<i1> {tf._user_specified_name = "options", tf_saved_model.index_path = [1, "add"]}, %arg2: tensor<!tf_type.resource<tensor<2xf32>>> {tf._user_specified_name = "resource", tf_saved_model.bound_input = @__sm_node1__total}, %arg3: tensor<!tf_type.resource<tensor<f32>>> {tf._user_specified_name = "resource", tf_saved_model.bound_input = @__sm_node2__scale}) -> (tensor<2xf32> {tf_saved_model.index_path = ["after"]}, tensor<2xf32> {tf_saved_model.index_path = ["before"]}) attributes {tf._construction_context = "kEagerRuntime", tf._input_shapes = [#tf_type.shape<?x2>, #tf_type.shape<>, #tf_type.shape<>, #tf_type.shape<>], tf.signature.is_stateful, tf_saved_model.exported_names = ["step"]} {
    %cst = "tf.Const"() <{value = dense<1> : tensor<1xi32>}> {device = ""} : () -> tensor<1xi32>
    %cst_0 = "tf.Const"() <{value = dense<0> : tensor<1xi32>}> {device = ""} : () -> tensor<1xi32>
    %0 = "tf.ReadVariableOp"(%arg3) {device = ""} : (tensor<!tf_type.resource<tensor<f32>>>) -> tensor<f32>
    %1 = "tf.ReadVariableOp"(%arg2) {device = ""} : (tensor<!tf_type.resource<tensor<2xf32>>>) -> tensor<2xf32>
    %2 = "tf.Identity"(%1) {device = ""} : (tensor<2xf32>) -> tensor<2xf32>
    %3 = "tf.IfRegion"(%arg1) <{_else_func_name = "cond_false_2220", _then_func_name = "cond_true_2210", is_stateless = false}> ({
      %8 = "tf.StridedSlice"(%arg0, %cst_0, %cst, %cst) <{begin_mask = 0 : i64, ellipsis_mask = 0 : i64, end_mask = 0 : i64, new_axis_mask = 0 : i64, shrink_axis_mask = 1 : i64}> {device = ""} : (tensor<?x2xf32>, tensor<1xi32>, tensor<1xi32>, tensor<1xi32>) -> tensor<2xf32>
      "tf.AssignAddVariableOp"(%arg2, %8) {_has_manual_control_dependencies = true, device = ""} : (tensor<!tf_type.resource<tensor<2xf32>>>, tensor<2xf32>) -> ()
      %9 = "tf.ReadVariableOp"(%arg2) {device = ""} : (tensor<!tf_type.resource<tensor<2xf32>>>) -> tensor<2xf32>
      %10 = "tf.Identity"(%9) {device = ""} : (tensor<2xf32>) -> tensor<2xf32>
      "tf.Yield"(%10) : (tensor<2xf32>) -> ()
    }, {
      %8 = "tf.StridedSlice"(%arg0, %cst_0, %cst, %cst) <{begin_mask = 0 : i64, ellipsis_mask = 0 : i64, end_mask = 0 : i64, new_axis_mask = 0 : i64, shrink_axis_mask = 1 : i64}> {device = ""} : (tensor<?x2xf32>, tensor<1xi32>, tensor<1xi32>, tensor<1xi32>) -> tensor<2xf32>
      "tf.AssignSubVariableOp"(%arg2, %8) {_has_manual_control_dependencies = true, device = ""} : (tensor<!tf_type.resource<tensor<2xf32>>>, tensor<2xf32>) -> ()
      %9 = "tf.ReadVariableOp"(%arg2) {device = ""} : (tensor<!tf_type.resource<tensor<2xf32>>>) -> tensor<2xf32>
      %10 = "tf.Identity"(%9) {device = ""} : (tensor<2xf32>) -> tensor<2xf32>
      "tf.Yield"(%10) : (tensor<2xf32>) -> ()
    }) {_lower_using_switch_merge = true, _read_only_resource_inputs = [], device = ""} : (tensor<i1>) -> tensor<2xf32>
    %4 = "tf.ReadVariableOp"(%arg2) {device = ""} : (tensor<!tf_type.resource<tensor<2xf32>>>) -> tensor<2xf32>
    %5 = "tf.Identity"(%2) {device = ""} : (tensor<2xf32>) -> tensor<2xf32>
    %6 = "tf.Mul"(%4, %0) {device = ""} : (tensor<2xf32>, tensor<f32>) -> tensor<2xf32>
    %7 = "tf.Identity"(%6) {device = ""} : (tensor<2xf32>) -> tensor<2xf32>
    return %7, %5 : tensor<2xf32>, tensor<2xf32>
  }
}
