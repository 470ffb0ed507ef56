module attributes {tf.versions = {bad_consumers = [], min_consumer = 0 : i32, producer = 2288 : i32}} {
  func.func @main() {
    tf_executor.graph {
      %output, %token, %control = tf_executor.NextIteration.Source : tensor<*xf32> {T = f32, device = ""}
      %output_0, %token_1, %control_2 = tf_executor.NextIteration.Source : tensor<*xi32> {T = i32, device = ""}
      %outputs, %control_3 = tf_executor.island wraps "tf.Const"() <{value = dense<[0, 1]> : tensor<2xi32>}> {device = ""} : () -> tensor<2xi32>
      %outputs_4, %control_5 = tf_executor.island wraps "tf.Const"() <{value = dense<0.000000e+00> : tensor<f32>}> {device = ""} : () -> tensor<f32>
      %outputs_6, %control_7 = tf_executor.island wraps "tf.Const"() <{value = dense<9> : tensor<i32>}> {device = ""} : () -> tensor<i32>
      %outputs_8, %control_9 = tf_executor.island wraps "tf.Const"() <{value = dense<0> : tensor<i32>}> {device = ""} : () -> tensor<i32>
      %output_10, %control_11 = tf_executor.Enter %outputs_8 frame "while/while_context" parallel_iterations 2 : (tensor<i32>) -> (tensor<*xi32>, !tf_executor.control) {T = i32, device = ""}
      %output_12, %value_index, %control_13 = tf_executor.Merge %output_10, %output_0 : tensor<*xi32> {N = 2 : i64, T = i32, device = ""}
      %outputs_14, %control_15 = tf_executor.island(%control_13) wraps "tf.Const"() <{value = dense<3> : tensor<i32>}> {device = ""} : () -> tensor<i32>
      %outputs_16, %control_17 = tf_executor.island wraps "tf.Less"(%output_12, %outputs_14) {device = ""} : (tensor<*xi32>, tensor<i32>) -> tensor<*xi1>
      %output_18, %control_19 = tf_executor.LoopCond %outputs_16 : (tensor<*xi1>) -> (tensor<i1>, !tf_executor.control) {device = ""}
      %falseOutput, %trueOutput, %control_20 = tf_executor.Switch %output_12, %output_18 : tensor<*xi32> {T = i32, _class = ["loc:@while/Merge"], device = ""}
      %output_21, %control_22 = tf_executor.Exit %falseOutput : tensor<*xi32> {T = i32, device = ""}
      %outputs_23, %control_24 = tf_executor.island wraps "tf.Identity"(%trueOutput) {device = ""} : (tensor<*xi32>) -> tensor<*xi32>
      %outputs_25, %control_26 = tf_executor.island(%control_24) wraps "tf.Const"() <{value = dense<1> : tensor<i32>}> {device = ""} : () -> tensor<i32>
      %outputs_27, %control_28 = tf_executor.island wraps "tf.AddV2"(%outputs_23, %outputs_25) {device = ""} : (tensor<*xi32>, tensor<i32>) -> tensor<*xi32>
      tf_executor.NextIteration.Sink[%token_1] %outputs_27 : tensor<*xi32> {T = i32, device = ""}
      %outputs_29, %control_30 = tf_executor.island(%control_24) wraps "tf.Const"() <{value = dense<2.000000e+00> : tensor<f32>}> {device = ""} : () -> tensor<f32>
      %outputs_31, %control_32 = tf_executor.island wraps "tf.Placeholder"() {device = "", shape = #tf_type.shape<?x2>} : () -> tensor<?x2xf32>
      %outputs_33, %control_34 = tf_executor.island wraps "tf.Size"(%outputs_31) {device = ""} : (tensor<?x2xf32>) -> tensor<i32>
      %outputs_35, %control_36 = tf_executor.island wraps "tf.Greater"(%outputs_33, %outputs_6) {device = ""} : (tensor<i32>, tensor<i32>) -> tensor<i1>
      %falseOutput_37, %trueOutput_38, %control_39 = tf_executor.Switch %outputs_35, %outputs_35 : tensor<i1> {T = i1, device = ""}
      %outputs_40, %control_41 = tf_executor.island wraps "tf.Identity"(%falseOutput_37) {device = ""} : (tensor<i1>) -> tensor<i1>
      %outputs_42, %control_43 = tf_executor.island(%control_41) wraps "tf.Const"() <{value = dense<2.000000e+00> : tensor<f32>}> {device = ""} : () -> tensor<f32>
      %outputs_44, %control_45 = tf_executor.island wraps "tf.Identity"(%trueOutput_38) {device = ""} : (tensor<i1>) -> tensor<i1>
      %outputs_46, %control_47 = tf_executor.island(%control_45) wraps "tf.Const"() <{value = dense<1.000000e+00> : tensor<f32>}> {device = ""} : () -> tensor<f32>
      %output_48, %value_index_49, %control_50 = tf_executor.Merge %outputs_42, %outputs_46 : tensor<f32> {N = 2 : i64, T = f32, device = ""}
      %outputs_51, %control_52 = tf_executor.island wraps "tf.Identity"(%outputs_35) {device = ""} : (tensor<i1>) -> tensor<i1>
      %outputs_53, %control_54 = tf_executor.island wraps "tf.Sum"(%outputs_31, %outputs) <{keep_dims = false}> {device = ""} : (tensor<?x2xf32>, tensor<2xi32>) -> tensor<f32>
      %outputs_55, %control_56 = tf_executor.island wraps "tf.Greater"(%outputs_53, %outputs_4) {device = ""} : (tensor<f32>, tensor<f32>) -> tensor<i1>
      %falseOutput_57, %trueOutput_58, %control_59 = tf_executor.Switch %outputs_55, %outputs_55 : tensor<i1> {T = i1, device = ""}
      %outputs_60, %control_61 = tf_executor.island wraps "tf.Identity"(%falseOutput_57) {device = ""} : (tensor<i1>) -> tensor<i1>
      %outputs_62, %control_63 = tf_executor.island wraps "tf.Identity"(%trueOutput_58) {device = ""} : (tensor<i1>) -> tensor<i1>
      %outputs_64, %control_65 = tf_executor.island(%control_63) wraps "tf.Const"() <{value = dense<3.000000e+00> : tensor<f32>}> {device = ""} : () -> tensor<f32>
      %outputs_66, %control_67 = tf_executor.island wraps "tf.Identity"(%outputs_55) {device = ""} : (tensor<i1>) -> tensor<i1>
      %falseOutput_68, %trueOutput_69, %control_70 = tf_executor.Switch %outputs_31, %outputs_66 : tensor<?x2xf32> {T = f32, _class = ["loc:@x"], device = ""}
      %outputs_71, %control_72 = tf_executor.island wraps "tf.Neg"(%falseOutput_68) {device = ""} : (tensor<?x2xf32>) -> tensor<?x2xf32>
      %falseOutput_73, %trueOutput_74, %control_75 = tf_executor.Switch %outputs_31, %outputs_66 : tensor<?x2xf32> {T = f32, _class = ["loc:@x"], device = ""}
      %outputs_76, %control_77 = tf_executor.island wraps "tf.Mul"(%trueOutput_74, %outputs_64) {device = ""} : (tensor<?x2xf32>, tensor<f32>) -> tensor<?x2xf32>
      %output_78, %value_index_79, %control_80 = tf_executor.Merge %outputs_71, %outputs_76 : tensor<?x2xf32> {N = 2 : i64, T = f32, device = ""}
      %outputs_81, %control_82 = tf_executor.island wraps "tf.AddV2"(%output_78, %output_48) {device = ""} : (tensor<?x2xf32>, tensor<f32>) -> tensor<?x2xf32>
      %output_83, %control_84 = tf_executor.Enter %outputs_81 frame "while/while_context" parallel_iterations 2 : (tensor<?x2xf32>) -> (tensor<*xf32>, !tf_executor.control) {T = f32, device = ""}
      %output_85, %value_index_86, %control_87 = tf_executor.Merge %output_83, %output : tensor<*xf32> {N = 2 : i64, T = f32, device = ""}
      %falseOutput_88, %trueOutput_89, %control_90 = tf_executor.Switch %output_85, %output_18 : tensor<*xf32> {T = f32, _class = ["loc:@while/Merge_1"], device = ""}
      %output_91, %control_92 = tf_executor.Exit %falseOutput_88 : tensor<*xf32> {T = f32, device = ""}
      %outputs_93, %control_94 = tf_executor.island wraps "tf.Identity"(%output_91) {device = ""} : (tensor<*xf32>) -> tensor<*xf32>
      %outputs_95, %control_96 = tf_executor.island wraps "tf.Identity"(%trueOutput_89) {device = ""} : (tensor<*xf32>) -> tensor<*xf32>
      %outputs_97, %control_98 = tf_executor.island wraps "tf.Mul"(%outputs_95, %outputs_29) {device = ""} : (tensor<*xf32>, tensor<f32>) -> tensor<*xf32>
      %output_99, %control_100 = tf_executor.Enter %outputs_31 frame "while/while_context" parallel_iterations 2 constant  : tensor<?x2xf32> {T = f32, device = ""}
      %outputs_101, %control_102 = tf_executor.island wraps "tf.AddV2"(%outputs_97, %output_99) {device = ""} : (tensor<*xf32>, tensor<?x2xf32>) -> tensor<*xf32>
      tf_executor.NextIteration.Sink[%token] %outputs_101 : tensor<*xf32> {T = f32, device = ""}
      tf_executor.fetch
    }
    return
  }
}
