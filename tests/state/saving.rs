//! That a session which is saved and restored goes on as if it had not been, whatever kind of state it has.

use chainrt::{ByteString, DType, Session, Tensor};

use crate::common::{program, session, tensor, vector};
use crate::{files_in, folder_with, named, names, run, saved};

/// Calls `@main` with each input in one session, and in a new session each time, which must give the same. Gives the
/// last of the new sessions, and its results.
#[track_caller]
fn resumed(text: &str, inputs: impl IntoIterator<Item = Tensor>) -> (Session, Vec<Tensor>) {
    let program = program(text);
    let unbroken = session(&program, 1);
    let mut last = (session(&program, 1), Vec::new());
    for input in inputs {
        let next = session(&program, 1);
        next.set_variables(saved(&last.0)).unwrap();
        let results = next.call("main", [input.clone()]).unwrap();
        assert_eq!(results, unbroken.call("main", [input]).unwrap());
        assert_eq!(saved(&next), saved(&unbroken));
        last = (next, results);
    }
    // A session takes its own state back too, though some of that can be set only once.
    unbroken.set_variables(saved(&unbroken)).unwrap();
    assert_eq!(saved(&unbroken), saved(&last.0));
    last
}

#[track_caller]
fn assert_refused(session: &Session, values: Vec<(String, Tensor)>, message: &str) {
    let before = saved(session);
    let refusal = session.set_variables(values).unwrap_err().to_string();
    assert!(refusal.contains(message), "{refusal}");
    assert_eq!(saved(session), before);
}

fn scalars<const N: usize>(values: [i32; N]) -> [Tensor; N] {
    values.map(Tensor::scalar)
}

fn remembering(table: &str, dtype: &str) -> String {
    format!(
        r#"func.func @main(%c: !C, %x: !T) -> (!C, !T, !T) {{
          %t = exec "tf.MutableHashTableV2"() {{key_dtype = {dtype}, value_dtype = {dtype}{table}}} : 1
          %c1 = exec.seq(%c) "tf.LookupTableInsertV2"(%t, %x, %x)
          %c2, %k, %v = exec.seq(%c1) "tf.LookupTableExportV2"(%t) {{Tkeys = {dtype}, Tvalues = {dtype}}} : 2
          tfrt.return %c2, %k, %v : !C, !T, !T
        }}"#
    )
}

#[test]
fn a_mutable_table_is_kept_with_or_without_a_name() {
    for (attributes, name) in
        [(r#", shared_name = "t""#, "t"), (r#", container = "a", shared_name = "t""#, "a:t"), ("", "table=1")]
    {
        let (session, results) = resumed(&remembering(attributes, "i32"), scalars([3, 1, 3, 2]));
        assert_eq!(results[0], vector(&[3, 1, 2]));
        assert_eq!(names(&session), [format!("{name}#keys"), format!("{name}#values")]);
    }
}

#[test]
fn keys_that_differ_in_trailing_zeros_stay_apart() {
    let keys = ["a", "a\0", "", "\0\0"].map(ByteString::from);
    let results = resumed(&remembering("", "!corert.string"), keys.clone().map(Tensor::scalar)).1;
    assert_eq!(results, [vector(&keys), vector(&keys)]);
}

#[test]
fn a_key_that_was_removed_from_a_table_of_vectors_stays_away() {
    let table = r#""tf.MutableHashTableOfTensorsV2"() {key_dtype = i32, value_dtype = f32, value_shape = #corert.shape<2>, shared_name = "t"} : 1"#;
    let text = format!(
        r#"func.func @start(%c: !C) -> !C attributes {{chainrt.initializer}} {{
          %t = exec {table}
          %k = const dense<[1, 2, 3]> : tensor<3xi32>
          %v = const dense<[[1.0, 1.5], [2.0, 2.5], [3.0, 3.5]]> : tensor<3x2xf32>
          %c1 = exec.seq(%c) "tf.LookupTableInsertV2"(%t, %k, %v)
          tfrt.return %c1 : !C
        }}
        func.func @main(%c: !C, %x: !T) -> !C {{
          %t = exec {table}
          %c1 = exec.seq(%c) "tf.LookupTableRemoveV2"(%t, %x)
          tfrt.return %c1 : !C
        }}"#
    );
    let session = resumed(&text, scalars([1, 3])).0;
    assert_eq!(saved(&session), named([("t#keys", vector(&[2])), ("t#values", tensor(&[1, 2], &[2.0_f32, 2.5]))]));

    let keys = || ("t#keys", vector(&[7]));
    assert_refused(&session, named([keys()]), r#""t#values": it is missing"#);
    assert_refused(&session, named([keys(), ("t#values", vector(&[1.0_f32]))]), "needs [1,2]");
    assert_refused(&session, named([keys(), ("t#values", tensor(&[1, 2], &[1, 2]))]), "maps i32 to f32");
    assert_refused(&session, named([("t#key", vector(&[7]))]), "did you mean 't#keys'?");
}

#[test]
fn an_immutable_table_is_saved_only_if_a_call_has_filled_it() {
    let text = r#"
    func.func @start(%c: !C) -> !C attributes {chainrt.initializer} {
      %t = exec "tf.HashTableV2"() {key_dtype = i32, value_dtype = i32, shared_name = "fixed"} : 1
      %k = const dense<[1]> : tensor<1xi32>
      %c1 = exec.seq(%c) "tf.InitializeTableV2"(%t, %k, %k)
      tfrt.return %c1 : !C
    }
    func.func @main(%c: !C, %x: !T) -> (!C, !T) {
      %t = exec "tf.HashTableV2"() {key_dtype = i32, value_dtype = i32, shared_name = "late"} : 1
      %none = const dense<-1> : tensor<i32>
      %c1 = exec.seq(%c) "tf.InitializeTableV2"(%t, %x, %x)
      %c2, %y = exec.seq(%c1) "tf.LookupTableFindV2"(%t, %x, %none) : 1
      tfrt.return %c2, %y : !C, !T
    }"#;
    let (session, results) = resumed(text, [vector(&[4]), vector(&[5])]);
    assert_eq!(results, [vector(&[-1])]);
    assert_eq!(names(&session), ["late#keys", "late#values"]);
    assert_refused(&session, named([("late#keys", vector(&[9])), ("late#values", vector(&[9]))]), "is immutable");
}

#[test]
fn the_state_of_corert_ops_is_kept() {
    let text = r#"
    func.func @main(%c: !C, %x: !corert.tensorhandle) -> (!C, !corert.tensorhandle) {
      %cpu = corert.get_op_handler %c "/device:CPU:0"
      %t = corert.executeop(%cpu) "tf.MutableHashTableV2"() {key_dtype = i32, value_dtype = i32} : 1
      %v = corert.executeop(%cpu) "tf.VarHandleOp"() {shared_name = "last"} : 1
      %c1 = corert.executeop.seq(%cpu, %c) "tf.LookupTableInsertV2"(%t, %x, %x)
      %c2 = corert.executeop.seq(%cpu, %c1) "tf.AssignVariableOp"(%v, %x)
      %c3, %n = corert.executeop.seq(%cpu, %c2) "tf.LookupTableSizeV2"(%t) : 1
      tfrt.return %c3, %n : !C, !corert.tensorhandle
    }"#;
    let (session, results) = resumed(text, scalars([1, 2]));
    assert_eq!(results, [Tensor::scalar(2_i64)]);
    assert_eq!(names(&session), ["last", "table#keys", "table#values"]);
}

/// A program that appends its input to a variable of one element, which has these attributes.
fn appending(attributes: &str) -> String {
    format!(
        r#"func.func @start(%c: !C) -> !C attributes {{chainrt.initializer}} {{
          %v = exec "tf.VarHandleOp"() {{shared_name = "v"{attributes}}} : 1
          %x = const dense<[0]> : tensor<1xi32>
          %c1 = exec.seq(%c) "tf.AssignVariableOp"(%v, %x)
          tfrt.return %c1 : !C
        }}
        func.func @main(%c: !C, %x: !T) -> (!C, !T) {{
          %v = exec "tf.VarHandleOp"() {{shared_name = "v"{attributes}}} : 1
          %c1, %old = exec.seq(%c) "tf.ReadVariableOp"(%v) {{dtype = i32}} : 1
          %axis = const dense<0> : tensor<i32>
          %new = exec "tf.ConcatV2"(%old, %x, %axis) : 1
          %c2 = exec.seq(%c1) "tf.AssignVariableOp"(%v, %new)
          tfrt.return %c2, %new : !C, !T
        }}"#
    )
}

#[test]
fn a_variable_that_has_grown_is_restored_whatever_it_declares() {
    for (attributes, expected) in [
        (", shape = #corert.shape<?>", &["v"][..]),
        (", shape = #corert.shape<*>", &["v"]),
        (", shape = #corert.shape<1>", &["v", "v#reshaped"]),
        ("", &["v", "v#reshaped"]),
    ] {
        let (session, results) = resumed(&appending(attributes), [vector(&[1, 2]), vector::<i32>(&[]), vector(&[3])]);
        assert_eq!(results, [vector(&[0, 1, 2, 3])]);
        assert_eq!(names(&session), expected);
    }
}

#[test]
fn a_wrong_dtype_or_shape_is_refused() {
    for (attributes, value, message) in [
        (", shape = #corert.shape<?>", tensor(&[1, 2], &[1, 2]), "is i32[?], but its new value is i32[1,2]"),
        (", shape = #corert.shape<?>", vector(&[1.0_f32]), "is i32[?], but its new value is f32[1]"),
        (", shape = #corert.shape<1>", vector(&[1, 2]), "is i32[1], but its new value is i32[2]"),
        ("", vector(&[1, 2]), "is i32[1], but its new value is i32[2]"),
    ] {
        assert_refused(&session(&program(&appending(attributes)), 1), named([("v", value)]), message);
    }
}

#[test]
fn a_variable_without_an_initializer_is_restored_in_its_own_dtype() {
    let text = r#"
    func.func @main(%c: !C, %x: !T) -> !C {
      %v = exec "tf.VarHandleOp"() {shared_name = "v", dtype = !corert.qint8} : 1
      %c1 = exec.seq(%c) "tf.AssignVariableOp"(%v, %x)
      tfrt.return %c1 : !C
    }"#;
    let value = vector(&[-128_i8, 127]).cast("qint8".parse().unwrap()).unwrap();
    let restored = session(&program(text), 1);
    assert_refused(&restored, named([("v", vector(&[1]))]), "but its new value is i32[1]");
    restored.set_variables(saved(&resumed(text, [value.clone()]).0)).unwrap();
    assert_eq!(restored.variables().unwrap(), named([("v", value)]));
}

#[test]
fn a_variable_that_was_destroyed_stays_so() {
    let text = r#"
    func.func @start(%c: !C) -> !C attributes {chainrt.initializer} {
      %v = exec "tf.VarHandleOp"() {shared_name = "v"} : 1
      %x = const dense<1> : tensor<i32>
      %c1 = exec.seq(%c) "tf.AssignVariableOp"(%v, %x)
      tfrt.return %c1 : !C
    }
    func.func @main(%c: !C, %x: !T) -> (!C, !T) {
      %v = exec "tf.VarHandleOp"() {shared_name = "v"} : 1
      %c1, %y = exec.seq(%c) "tf.VarIsInitializedOp"(%v) : 1
      %c2 = exec.seq(%c1) "tf.DestroyResourceOp"(%v)
      tfrt.return %c2, %y : !C, !T
    }"#;
    assert_eq!(resumed(text, scalars([0, 0])).1, [Tensor::scalar(false)]);
}

#[test]
fn a_list_in_a_variable_is_kept() {
    let text = r#"
    func.func @start(%c: !C) -> !C attributes {chainrt.initializer} {
      %v = exec "tf.VarHandleOp"() {shared_name = "v"} : 1
      %shape = const dense<> : tensor<0xi32>
      %one = const dense<1> : tensor<i32>
      %list = exec "tf.TensorListReserve"(%shape, %one) {element_dtype = i32} : 1
      %c1 = exec.seq(%c) "tf.AssignVariableOp"(%v, %list)
      tfrt.return %c1 : !C
    }
    func.func @main(%c: !C, %x: !T) -> (!C, !T) {
      %v = exec "tf.VarHandleOp"() {shared_name = "v"} : 1
      %c1, %old = exec.seq(%c) "tf.ReadVariableOp"(%v) {dtype = !corert.variant} : 1
      %new = exec "tf.TensorListPushBack"(%old, %x) {element_dtype = i32} : 1
      %c2 = exec.seq(%c1) "tf.AssignVariableOp"(%v, %new)
      %shape = const dense<-1> : tensor<i32>
      %y = exec "tf.TensorListStack"(%new, %shape) {element_dtype = i32} : 1
      tfrt.return %c2, %y : !C, !T
    }"#;
    let (session, results) = resumed(text, scalars([5, 6]));
    assert_eq!(results, [vector(&[0, 5, 6])]);
    assert_eq!(names(&session), ["v#1", "v#2", "v#element_dtype", "v#element_shape", "v#list"]);
    for (name, wrong, message) in [
        ("v#1", Tensor::scalar(1.0_f32), "the list holds i32[]"),
        ("v#3", Tensor::scalar(1), r#"no variable "v#3""#),
        ("v#list", vector(&[-1_i64, -1]), "a length and a capacity"),
        ("v#list", vector(&[i64::MAX, -1]), "a list cannot have"),
        ("v#element_shape", Tensor::scalar(3_i64), "must be a shape"),
        ("v#element_dtype", Tensor::scalar(1), "must be one string"),
    ] {
        assert_refused(&session, [saved(&session), named([(name, wrong)])].concat(), message);
    }
}

const ANONYMOUS: &str = r#""tf.VarHandleOp"() {shared_name = "cd2c89b7-88b7-44c8-ad83-06c2a9158347"} : 1"#;

#[test]
fn a_function_that_runs_once_does_not_run_again() {
    for handle in [r#""tf.VarHandleOp"() {shared_name = "sum"} : 1"#, ANONYMOUS] {
        let text = format!(
            r#"func.func private @start(%c: !C, %x: !T) -> (!C, !T, !T, i32) {{
              %v = exec {handle}
              %c1 = exec.seq(%c) "tf.AssignVariableOp"(%v, %x)
              %n = tfrt.constant.i32 7
              tfrt.return %c1, %v, %x, %n : !C, !T, !T, i32
            }}
            func.func @main(%c: !C, %x: !T) -> (!C, !T, !T, i32) {{
              %c1, %v, %first, %n = tfrt.once @start(%c, %x) : (!C, !T) -> (!C, !T, !T, i32)
              %c2 = exec.seq(%c1) "tf.AssignAddVariableOp"(%v, %x)
              %c3, %sum = exec.seq(%c2) "tf.ReadVariableOp"(%v) {{dtype = i32}} : 1
              tfrt.return %c3, %sum, %first, %n : !C, !T, !T, i32
            }}"#
        );
        let (session, results) = resumed(&text, scalars([1, 10, 100]));
        assert_eq!(results, scalars([112, 1, 7]));
        let wrong = [saved(&session), named([("once=start#3", vector(&[1.0_f32]))])].concat();
        assert_refused(&session, wrong, "it must be i32[], but is f32[1]");
        assert_refused(&session, named([("once=start", Tensor::scalar(true))]), "it is missing");
    }
}

#[test]
fn a_slot_is_saved_if_a_call_has_set_it_and_so_is_a_variable_that_only_a_slot_names() {
    let text = format!(
        r#"func.func @_tfrt_resource_init(%c: !C) -> !C {{
          %v = exec {ANONYMOUS}
          %zero = const dense<0> : tensor<i32>
          %c1 = exec.seq(%c) "tf.AssignVariableOp"(%v, %zero)
          %c2 = tfrt_fallback_async.set_resource %c1, %v {{device = "CPU:0", index = 0 : i64}}
          %c3 = tfrt_fallback_async.set_resource %c2, %zero {{device = "CPU:0", index = 1 : i64}}
          tfrt.return %c3 : !C
        }}
        func.func private @keep(%c: !C, %x: !T) -> !C {{
          %c1 = tfrt_fallback_async.set_resource %c, %x {{device = "CPU:0", index = 2 : i64}}
          tfrt.return %c1 : !C
        }}
        func.func @main(%c: !C, %x: !T) -> (!C, !T, !T) {{
          %c1 = tfrt.once @keep(%c, %x) : (!C, !T) -> (!C)
          %c2, %v, %first = tfrt_fallback_async.get_resource %c1 {{device = "CPU:0", indices = [0, 2]}} : (!C) -> (!C, !T, !T)
          %c3 = exec.seq(%c2) "tf.AssignAddVariableOp"(%v, %x)
          %c4, %sum = exec.seq(%c3) "tf.ReadVariableOp"(%v) {{dtype = i32}} : 1
          tfrt.return %c4, %sum, %first : !C, !T, !T
        }}"#
    );
    let (session, results) = resumed(&text, scalars([1, 10]));
    assert_eq!(results, scalars([11, 1]));
    assert_eq!(names(&session), ["once=keep", "slot=0#variable", "slot=2"]);
    let wrong = named([("slot=0#variable", Tensor::scalar(0)), ("slot=2", Tensor::scalar(5))]);
    assert_refused(&session, wrong, "a slot is set once");
}

#[test]
fn names_that_would_be_equal_are_told_apart() {
    let text = r#"
    func.func @main(%c: !C, %x: !T) -> !C {
      %a = exec "tf.VarHandleOp"() {container = "a", shared_name = "b"} : 1
      %b = exec "tf.VarHandleOp"() {shared_name = "a:b"} : 1
      %y = exec "tf.Neg"(%x) : 1
      %c1 = exec.seq(%c) "tf.AssignVariableOp"(%a, %x)
      %c2 = exec.seq(%c1) "tf.AssignVariableOp"(%b, %y)
      tfrt.return %c2 : !C
    }"#;
    let restored = session(&program(text), 1);
    restored.set_variables(saved(&resumed(text, scalars([1])).0)).unwrap();
    assert_eq!(saved(&restored), named([("a:b", Tensor::scalar(1)), ("a:b~2", Tensor::scalar(-1))]));
}

#[test]
fn state_that_no_file_can_hold_is_refused_and_not_dropped() {
    let text = r#"
    func.func @_tfrt_resource_init(%c: !C) -> !C {
      %size = const dense<2> : tensor<i32>
      %array, %flow = exec "tf.TensorArrayV3"(%size) {dtype = f32} : 2
      %c1 = tfrt_fallback_async.set_resource %c, %array {device = "CPU:0", index = 4 : i64}
      tfrt.return %c1 : !C
    }
    func.func @main(%x: !T) -> !T { tfrt.return %x : !T }"#;
    assert_eq!(session(&program(text), 1).variables().unwrap()[0].1.dtype(), DType::Resource);
    let folder = folder_with(text);
    for line in ["run m.mlir -i x=1 --save-variables state.npz", "variables m.mlir -o state.npz"] {
        run(&folder, line).assert_fails(1, r#"the state "slot=4" cannot be saved: it holds a tensor array"#);
    }
    assert_eq!(files_in(&folder), ["m.mlir"]);
}

#[test]
fn the_command_lists_saves_and_restores_a_table() {
    let folder = folder_with(&remembering(r#", shared_name = "t""#, "i32"));
    assert_eq!(run(&folder, "variables m.mlir").success(), "t#keys: i32[0]\nt#values: i32[0]\n");
    run(&folder, "run m.mlir -i x=1 --save-variables state.npz").success();
    run(&folder, "compile m.mlir -o m.crt").success();
    let printed = run(&folder, "run m.crt -i x=2 --restore-variables state.npz -O0").success();
    assert_eq!(printed, "arr_0 = i32[2] [1, 2]\narr_1 = i32[2] [1, 2]\n");
}
