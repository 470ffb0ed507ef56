module attributes {tf.versions = {bad_consumers = [], min_consumer = 0 : i32, producer = 2288 : i32}, tf_saved_model.semantics} {
  "tf_saved_model.global_tensor"() <{is_mutable, sym_name = "weights", type = tensor<2xf32>, value = dense<[1.500000e+00, 2.500000e+00]> : tensor<2xf32>}> : () -> ()
  "tf_saved_model.session_initializer"() <{initializers = [@init_all_tables_1]}> : () -> ()
  "tf_saved_model.asset"() <{filename = "assets/words.txt", sym_name = "__tf_saved_model_asset0_words.txt"}> : () -> ()
  func.func @init_all_tables_1(%arg0: tensor<!tf_type.string> {tf_saved_model.bound_input = @__tf_saved_model_asset0_words.txt}) attributes {tf_saved_model.exported_names = ["__tf_saved_model_session_initializer_init_all_tables_1"], tf_saved_model.initializer_type = "init_op"} {
    %0 = "tf.HashTableV2"() <{container = "", key_dtype = !tf_type.string, shared_name = "hash_table_words.txt_-2_-1", use_node_name_sharing = false, value_dtype = i64}> {device = ""} : () -> tensor<!tf_type.resource>
    "tf.InitializeTableFromTextFileV2"(%0, %arg0) <{delimiter = "\09", key_index = -2 : i64, offset = 0 : i64, value_index = -1 : i64, vocab_size = -1 : i64}> {_has_manual_control_dependencies = true, device = ""} : (tensor<!tf_type.resource>, tensor<!tf_type.string>) -> ()
    return
  }
  func.func @serving_default(%arg0: tensor<?x!tf_type.string> {tf_saved_model.index_path = ["words"]}, %arg1: tensor<!tf_type.resource<tensor<2xf32>>> {tf_saved_model.bound_input = @weights}) -> (tensor<*xf32> {tf_saved_model.index_path = ["weights"]}) attributes {tf.entry_function = {control_outputs = "", inputs = "Placeholder:0", outputs = "Gather:0"}, tf_saved_model.exported_names = ["serving_default"]} {
    %cst = "tf.Const"() <{value = dense<-1> : tensor<i64>}> {device = ""} : () -> tensor<i64>
    %0 = "tf.HashTableV2"() <{container = "", key_dtype = !tf_type.string, shared_name = "hash_table_words.txt_-2_-1", use_node_name_sharing = false, value_dtype = i64}> {device = ""} : () -> tensor<!tf_type.resource>
    %1 = "tf.LookupTableFindV2"(%0, %arg0, %cst) {device = ""} : (tensor<!tf_type.resource>, tensor<?x!tf_type.string>, tensor<i64>) -> tensor<*xi64>
    %2 = "tf.ResourceGather"(%arg1, %1) <{batch_dims = 0 : i64, validate_indices = true}> {device = ""} : (tensor<!tf_type.resource<tensor<2xf32>>>, tensor<*xi64>) -> tensor<*xf32>
    return %2 : tensor<*xf32>
  }
}
