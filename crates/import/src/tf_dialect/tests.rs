use super::*;

fn read_text(text: &str) -> Result<Model, String> {
    read(Text::new("t", text), &Options::default()).map_err(|error| error.to_string())
}

#[test]
fn the_rarer_forms_of_the_executor_are_read() {
    let text = r#"func.func @f(%x: tensor<2xf32>, %i: tensor<*xi32>) -> tensor<*xf32> {
      %r = tf_executor.graph {
        %t = tf_executor.ControlTrigger
        %s:4 = tf_executor._SwitchN %x, %i of 3 (%t) : tensor<2xf32> {T = f32}
        %m:3 = tf_executor.Merge %s#0, %s#1, %s#2, %s#3 : (tensor<2xf32>, tensor<2xf32>, tensor<2xf32>,
            !tf_executor.control) -> (tensor<*xf32>, tensor<i32>, !tf_executor.control)
        %e:2 = tf_executor.Enter %m#0, %t frame "f" parallel_iterations 3 constant : tensor<*xf32>
        tf_executor.fetch %e#0, %m#2 : tensor<*xf32>, !tf_executor.control
      }
      return %r : tensor<*xf32>
    }"#;
    let Function { nodes, effects, .. } = read_text(text).unwrap().entries.remove(0).function;
    let edges: Vec<_> = nodes[2..].iter().map(|node| (&*node.op, node.inputs.len(), &node.controls[..])).collect();
    assert_eq!(edges, [("ControlTrigger", 0, &[][..]), ("_SwitchN", 2, &[2]), ("Merge", 3, &[3]), ("Enter", 1, &[2])]);
    let number = |node: usize, name| nodes[node].attr::<i64>(name).unwrap();
    assert_eq!([number(3, "num_outs"), number(4, "N"), number(5, "parallel_iterations")], [3; 3]);
    assert!(nodes[5].attr::<bool>("is_constant").unwrap() && effects == [4]);
}

#[test]
fn what_cannot_be_imported_is_located() {
    for (ops, wanted) in [
        (r#""mhlo.abs"() : () -> ()"#, "t:2:1: error: 'mhlo.abs' is not an op of TensorFlow's graphs"),
        (r#""tf.IfRegion"() ({^bb0:}) : () -> ()"#, "t:2:1: error: the number of regions must be 2"),
        (r#""tf.Other"() ({}) : () -> ()"#, "t:2:1: error: the regions of 'Other' cannot be imported"),
        ("tf_executor.Exit : tensor<f32>", "t:2:1: error: 'tf_executor.Exit' expects 1 operands, but has 0"),
        ("tf_executor.Enter %a : tensor<f32>", "t:2:22: error: expected 'frame'"),
        ("tf_executor.island wraps return", "t:2:26: error: expected an op in the generic form"),
        ("", "@main is empty, as TensorFlow's passes leave a graph; convert it with `pass_pipeline=\"\"`"),
    ] {
        let refusal = read_text(&format!("func.func @main() {{\n{ops}\nreturn\n}}")).err().unwrap();
        assert_eq!(refusal.lines().next(), Some(wanted));
    }
}
