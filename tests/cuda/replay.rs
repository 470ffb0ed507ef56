//! Calls that repeat, and so run as CUDA graphs.

use chainrt::{Session, Tensor};

use crate::common::{program, tensor, vector};
use crate::{GPU, Queued, call, command, strictly_on};

/// `@main` looks rows up in the variable, adds up what comes before each in eight rounds, and stores the sums.
fn text() -> String {
    let round = |round: usize| format!("%s{} = exec \"tf.Cumsum\"(%s{round}, %zero) : 1\n", round + 1);
    format!(
        r#"func.func @fill(%ch: !C, %x: !T) -> !C {{
          %v = exec "tf.VarHandleOp"() {{shared_name = "table"}} : 1
          %done = exec.seq(%ch) "tf.AssignVariableOp"(%v, %x)
          tfrt.return %done : !C
        }}
        func.func @add(%ch: !C, %x: !T) -> !C {{
          %v = exec "tf.VarHandleOp"() {{shared_name = "table"}} : 1
          %done = exec.seq(%ch) "tf.AssignAddVariableOp"(%v, %x)
          tfrt.return %done : !C
        }}
        func.func @stored(%ch: !C) -> (!C, !T) {{
          %v = exec "tf.VarHandleOp"() {{shared_name = "sums"}} : 1
          %done, %x = exec.seq(%ch) "tf.ReadVariableOp"(%v) {{dtype = f32}} : 1
          tfrt.return %done, %x : !C, !T
        }}
        func.func @main(%ch: !C, %at: !T) -> (!C, !T) {{
          %zero = const dense<0> : tensor<i32>
          %v = exec "tf.VarHandleOp"() {{shared_name = "table"}} : 1
          %sums = exec "tf.VarHandleOp"() {{shared_name = "sums"}} : 1
          %read, %table = exec.seq(%ch) "tf.ReadVariableOp"(%v) {{dtype = f32}} : 1
          %s0 = exec "tf.Gather"(%table, %at) : 1
          {}
          %done = exec.seq(%read) "tf.AssignVariableOp"(%sums, %s8)
          tfrt.return %done, %s8 : !C, !T
        }}"#,
        (0..8).map(round).collect::<String>()
    )
}

fn session_with(table: &[f32]) -> Session {
    let session = strictly_on(GPU, &program(&text()));
    call(&session, GPU, "fill", &[vector(table)]).unwrap();
    session
}

fn expected(table: &[f32], indices: &[i32]) -> Tensor {
    let mut sums: Vec<f32> = indices.iter().map(|&index| table[index as usize]).collect();
    for _ in 0..8 {
        (1..sums.len()).for_each(|at| sums[at] += sums[at - 1]);
    }
    vector(&sums)
}

#[test]
fn a_graph_sees_new_inputs_and_new_variables_and_leaves_earlier_results_alone() {
    let mut table = [1.0, 2.0, 3.0];
    let session = session_with(&table);
    let mut kept = Vec::new();
    for round in 0..24 {
        match round {
            // The first changes the variable where it is, and the second moves it.
            8 | 10 => {
                call(&session, GPU, "add", &[vector(&[5_f32; 3])]).unwrap();
                table = table.map(|value| value + 5.0);
            }
            14 | 20 => {
                table.reverse();
                call(&session, GPU, "fill", &[vector(&table)]).unwrap();
            }
            _ => {}
        }
        // A longer call needs a larger arena, in which the graph of the shorter one cannot run.
        let indices: Vec<i32> = (0..if round % 6 == 5 { 4 } else { 3 }).map(|at| (at + round) % 3).collect();
        let sums = session.call("main", [vector(&indices).device_put(GPU).unwrap()]).unwrap().remove(0);
        kept.push((sums, expected(&table, &indices)));
    }
    kept.iter().for_each(|(found, expected)| assert_eq!(found.device_get().unwrap(), *expected));
    assert_eq!(session.plan_fallbacks(), 0);
}

#[test]
fn a_bad_index_in_a_graph_fails_its_op_before_any_write() {
    let table = [1.0, 2.0, 3.0];
    let session = session_with(&table);
    for good in [[0, 1], [1, 2], [2, 0], [2, 2]] {
        assert_eq!(call(&session, GPU, "main", &[vector(&good)]).unwrap(), [expected(&table, &good)]);
        let error = call(&session, GPU, "main", &[vector(&[0, 7])]).unwrap_err().to_string();
        assert!(error.contains("tf.Gather: indices[1] = 7 is not in [0, 3)"), "{error}");
        assert_eq!(call(&session, GPU, "stored", &[]).unwrap(), [expected(&table, &good)]);
    }
    assert_eq!(session.plan_fallbacks(), 0);
}

#[test]
fn more_callers_than_streams_get_their_own_answers() {
    let table: Vec<f32> = (0..16).map(|value| value as f32).collect();
    let session = session_with(&table);
    std::thread::scope(|scope| {
        for caller in 0..12 {
            let (session, table) = (&session, &table);
            scope.spawn(move || {
                for round in 0..40 {
                    let indices = &[caller, round % 16, 3, 1][..2 + caller as usize % 3];
                    assert_eq!(call(session, GPU, "main", &[vector(indices)]).unwrap(), [expected(table, indices)]);
                }
            });
        }
    });
    assert_eq!(session.plan_fallbacks(), 0);
}

/// Eight running sums of `%x`, whose axis is `AXIS`.
fn sums_along(axis: &str) -> String {
    let round = |round: usize| format!("%s{} = exec \"tf.Cumsum\"(%s{round}, {axis}) : 1\n", round + 1);
    format!(
        "func.func @main(%s0: !T {{chainrt.type = tensor<2x2xf32>}}, %given: !T {{chainrt.type = tensor<i32>}}) -> !T {{
          %fixed = const dense<0> : tensor<i32>
          {}
          tfrt.return %s8 : !T
        }}",
        (0..8).map(round).collect::<String>()
    )
}

#[test]
fn an_operand_that_steers_a_kernel_is_never_captured() {
    Queued::by_a_steady_call("", &sums_along("%fixed")).assert_is_one_graph();
    let session = strictly_on(GPU, &program(&sums_along("%given")));
    for axis in [0, 0, 0, 1, 1, 0] {
        let sums = call(&session, GPU, "main", &[tensor(&[2, 2], &[1_f32, 0.0, 0.0, 0.0]), Tensor::scalar(axis)]);
        let expected = if axis == 0 { [1_f32, 0.0, 8.0, 0.0] } else { [1.0, 8.0, 0.0, 0.0] };
        assert_eq!(sums.unwrap(), [tensor(&[2, 2], &expected)]);
    }
}

#[test]
fn a_call_survives_the_refusal_of_any_one_allocation() {
    let arguments = "bench - --device GPU:0 --json --iterations 2";
    for allocation in 1..12 {
        let variables =
            [("CUDA_DOUBLE_FAIL_ALLOCATION", allocation.to_string()), ("CHAINRT_CUDA_EXACT_MEMORY", "0".into())];
        assert!(command(&variables, arguments, &sums_along("%fixed")).success().contains("\"plan_fallbacks\":0"));
    }
}

#[test]
fn a_fault_inside_a_graph_fails_the_call() {
    let run = command(&[("CUDA_DOUBLE_FAULT_LAUNCH", "20")], "bench - --device GPU:0", &sums_along("%fixed"));
    run.assert_fails(1, "GPU:0 failed in this op or an earlier one");
}
