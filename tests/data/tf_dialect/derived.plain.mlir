module attributes {tf.versions = {bad_consumers = [], min_consumer = 0 : i32, producer = 2288 : i32}} {
  func.func @__inference_derived_attributes_196(%arg0: tensor<?x2xf32> {tf._user_specified_name = "x"}, %arg1: tensor<?x!tf_type.string> {tf._user_specified_name = "examples"}) -> (tensor<*xi64>, tensor<*xf32>, tensor<*xi32>, tensor<*xf32>, tensor<*xi64>, tensor<*xf32>, tensor<*xi64>, tensor<*xi32>, tensor<*xi64>, tensor<*xf32>) attributes {allow_soft_placement = false, tf.entry_function = {control_outputs = "", inputs = "x,examples", outputs = "identity_RetVal,identity_1_RetVal,identity_2_RetVal,identity_3_RetVal,identity_4_RetVal,identity_5_RetVal,identity_6_RetVal,identity_7_RetVal,identity_8_RetVal,identity_9_RetVal"}} {
    %0:10 = tf_executor.graph {
      %outputs, %control = tf_executor.island wraps "tf.Const"() <{value = dense<0> : tensor<i32>}> {device = ""} : () -> tensor<i32>
      %outputs_0, %control_1 = tf_executor.island wraps "tf.Const"() <{value = #tf_type<tensor_proto : "0x746674656E736F722464747970653A2044545F5155494E54382074656E736F725F7368617065207B2064696D207B2073697A653A2032207D207D2074656E736F725F636F6E74656E743A20225C3030305C33373722"> : tensor<2x!tf_type.quint8>}> {device = ""} : () -> tensor<2x!tf_type.quint8>
      %outputs_2, %control_3 = tf_executor.island wraps "tf.Const"() <{value = dense<2.550000e+02> : tensor<f32>}> {device = ""} : () -> tensor<f32>
      %outputs_4, %control_5 = tf_executor.island wraps "tf.Const"() <{value = dense<0.000000e+00> : tensor<f32>}> {device = ""} : () -> tensor<f32>
      %outputs_6, %control_7 = tf_executor.island wraps "tf.Dequantize"(%outputs_0, %outputs_4, %outputs_2) <{axis = -1 : i64, mode = "MIN_COMBINED", narrow_range = false}> {device = ""} : (tensor<2x!tf_type.quint8>, tensor<f32>, tensor<f32>) -> tensor<*xf32>
      %outputs_8, %control_9 = tf_executor.island wraps "tf.Identity"(%outputs_6) {device = ""} : (tensor<*xf32>) -> tensor<*xf32>
      %outputs_10, %control_11 = tf_executor.island wraps "tf.Const"() <{value = dense<> : tensor<0xi64>}> {device = ""} : () -> tensor<0xi64>
      %outputs_12, %control_13 = tf_executor.island wraps "tf.Const"() <{value = dense<"dense"> : tensor<1x!tf_type.string>}> {device = ""} : () -> tensor<1x!tf_type.string>
      %outputs_14, %control_15 = tf_executor.island wraps "tf.Const"() <{value = dense<> : tensor<0x!tf_type.string>}> {device = ""} : () -> tensor<0x!tf_type.string>
      %outputs_16, %control_17 = tf_executor.island wraps "tf.Const"() <{value = dense<"ragged"> : tensor<1x!tf_type.string>}> {device = ""} : () -> tensor<1x!tf_type.string>
      %outputs_18, %control_19 = tf_executor.island wraps "tf.Const"() <{value = dense<"sparse"> : tensor<1x!tf_type.string>}> {device = ""} : () -> tensor<1x!tf_type.string>
      %outputs_20, %control_21 = tf_executor.island wraps "tf.Const"() <{value = dense<2> : tensor<1xi32>}> {device = ""} : () -> tensor<1xi32>
      %outputs_22, %control_23 = tf_executor.island wraps "tf.Const"() <{value = dense<1> : tensor<i32>}> {device = ""} : () -> tensor<i32>
      %outputs_24, %control_25 = tf_executor.island wraps "tf.TensorListReserve"(%outputs_20, %outputs_22) {device = ""} : (tensor<1xi32>, tensor<i32>) -> tensor<!tf_type.variant<tensor<*xf32>>>
      %outputs_26, %control_27 = tf_executor.island wraps "tf.Const"() <{value = dense<0> : tensor<i32>}> {device = ""} : () -> tensor<i32>
      %outputs_28, %control_29 = tf_executor.island wraps "tf.Const"() <{value = dense<2> : tensor<1xi32>}> {device = ""} : () -> tensor<1xi32>
      %outputs_30:6, %control_31 = tf_executor.island wraps "tf.ParseExampleV2"(%arg1, %outputs_14, %outputs_18, %outputs_12, %outputs_16, %outputs_10) <{dense_shapes = [#tf_type.shape<>], num_sparse = 1 : i64, resultSegmentSizes = array<i32: 1, 1, 1, 1, 1, 1>}> {device = ""} : (tensor<?x!tf_type.string>, tensor<0x!tf_type.string>, tensor<1x!tf_type.string>, tensor<1x!tf_type.string>, tensor<1x!tf_type.string>, tensor<0xi64>) -> (tensor<*xi64>, tensor<*xf32>, tensor<*xi64>, tensor<*xi64>, tensor<*xi64>, tensor<*xi32>)
      %outputs_32, %control_33 = tf_executor.island wraps "tf.Identity"(%outputs_30#3) {device = ""} : (tensor<*xi64>) -> tensor<*xi64>
      %outputs_34, %control_35 = tf_executor.island wraps "tf.Identity"(%outputs_30#1) {device = ""} : (tensor<*xf32>) -> tensor<*xf32>
      %outputs_36, %control_37 = tf_executor.island wraps "tf.Identity"(%outputs_30#5) {device = ""} : (tensor<*xi32>) -> tensor<*xi32>
      %outputs_38, %control_39 = tf_executor.island wraps "tf.Const"() <{value = dense<1> : tensor<i32>}> {device = ""} : () -> tensor<i32>
      %outputs_40, %control_41 = tf_executor.island wraps "tf.Const"() <{value = dense<0> : tensor<1xi32>}> {device = ""} : () -> tensor<1xi32>
      %outputs_42, %control_43 = tf_executor.island wraps "tf.Const"() <{value = dense<1> : tensor<1xi32>}> {device = ""} : () -> tensor<1xi32>
      %outputs_44, %control_45 = tf_executor.island wraps "tf.Const"() <{value = dense<1> : tensor<1xi32>}> {device = ""} : () -> tensor<1xi32>
      %outputs_46, %control_47 = tf_executor.island wraps "tf.Const"() <{value = dense<0> : tensor<2xi32>}> {device = ""} : () -> tensor<2xi32>
      %outputs_48, %control_49 = tf_executor.island wraps "tf.Const"() <{value = dense<[0, 1]> : tensor<2xi32>}> {device = ""} : () -> tensor<2xi32>
      %outputs_50, %control_51 = tf_executor.island wraps "tf.Const"() <{value = dense<1> : tensor<2xi32>}> {device = ""} : () -> tensor<2xi32>
      %outputs_52, %control_53 = tf_executor.island wraps "tf.ArgMax"(%arg0, %outputs) {device = ""} : (tensor<?x2xf32>, tensor<i32>) -> tensor<*xi32>
      %outputs_54, %control_55 = tf_executor.island wraps "tf.Identity"(%outputs_52) {device = ""} : (tensor<*xi32>) -> tensor<*xi32>
      %outputs_56, %control_57 = tf_executor.island wraps "tf.Cast"(%arg0) <{Truncate = false}> {device = ""} : (tensor<?x2xf32>) -> tensor<*xi64>
      %outputs_58:2, %control_59 = tf_executor.island wraps "tf.Split"(%outputs_38, %outputs_56) {device = ""} : (tensor<i32>, tensor<*xi64>) -> (tensor<*xi64>, tensor<*xi64>)
      %outputs_60, %control_61 = tf_executor.island wraps "tf.Identity"(%outputs_58#1) {device = ""} : (tensor<*xi64>) -> tensor<*xi64>
      %outputs_62, %control_63 = tf_executor.island wraps "tf.Shape"(%arg0) {device = ""} : (tensor<?x2xf32>) -> tensor<*xi64>
      %outputs_64, %control_65 = tf_executor.island wraps "tf.Identity"(%outputs_62) {device = ""} : (tensor<*xi64>) -> tensor<*xi64>
      %outputs_66, %control_67 = tf_executor.island wraps "tf.StridedSlice"(%arg0, %outputs_40, %outputs_42, %outputs_44) <{begin_mask = 0 : i64, ellipsis_mask = 0 : i64, end_mask = 0 : i64, new_axis_mask = 0 : i64, shrink_axis_mask = 1 : i64}> {device = ""} : (tensor<?x2xf32>, tensor<1xi32>, tensor<1xi32>, tensor<1xi32>) -> tensor<*xf32>
      %outputs_68, %control_69 = tf_executor.island wraps "tf.TensorListSetItem"(%outputs_24, %outputs_26, %outputs_66) <{resize_if_index_out_of_bounds = false}> {device = ""} : (tensor<!tf_type.variant<tensor<*xf32>>>, tensor<i32>, tensor<*xf32>) -> tensor<*x!tf_type.variant>
      %outputs_70, %control_71 = tf_executor.island wraps "tf.TensorListStack"(%outputs_68, %outputs_28) <{num_elements = -1 : i64}> {device = ""} : (tensor<*x!tf_type.variant>, tensor<1xi32>) -> tensor<*xf32>
      %outputs_72, %control_73 = tf_executor.island wraps "tf.Identity"(%outputs_70) {device = ""} : (tensor<*xf32>) -> tensor<*xf32>
      %outputs_74, %control_75 = tf_executor.island wraps "tf.StridedSlice"(%arg0, %outputs_46, %outputs_48, %outputs_50) <{begin_mask = 1 : i64, ellipsis_mask = 0 : i64, end_mask = 1 : i64, new_axis_mask = 0 : i64, shrink_axis_mask = 2 : i64}> {device = ""} : (tensor<?x2xf32>, tensor<2xi32>, tensor<2xi32>, tensor<2xi32>) -> tensor<*xf32>
      %outputs_76:2, %control_77 = tf_executor.island wraps "tf.Unique"(%outputs_74) {device = ""} : (tensor<*xf32>) -> (tensor<*xf32>, tensor<*xi64>)
      %outputs_78, %control_79 = tf_executor.island wraps "tf.Identity"(%outputs_76#1) {device = ""} : (tensor<*xi64>) -> tensor<*xi64>
      %outputs_80:2, %control_81 = tf_executor.island wraps "tf.Unpack"(%arg0) <{axis = 1 : i64}> {device = ""} : (tensor<?x2xf32>) -> (tensor<*xf32>, tensor<*xf32>)
      %outputs_82, %control_83 = tf_executor.island wraps "tf.Identity"(%outputs_80#1) {device = ""} : (tensor<*xf32>) -> tensor<*xf32>
      tf_executor.fetch %outputs_32, %outputs_34, %outputs_36, %outputs_72, %outputs_60, %outputs_82, %outputs_64, %outputs_54, %outputs_78, %outputs_8 : tensor<*xi64>, tensor<*xf32>, tensor<*xi32>, tensor<*xf32>, tensor<*xi64>, tensor<*xf32>, tensor<*xi64>, tensor<*xi32>, tensor<*xi64>, tensor<*xf32>
    }
    return %0#0, %0#1, %0#2, %0#3, %0#4, %0#5, %0#6, %0#7, %0#8, %0#9 : tensor<*xi64>, tensor<*xf32>, tensor<*xi32>, tensor<*xf32>, tensor<*xi64>, tensor<*xf32>, tensor<*xi64>, tensor<*xi32>, tensor<*xi64>, tensor<*xf32>
  }
}
