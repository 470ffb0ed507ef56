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

#[test]
fn attributes_are_derived_from_the_declaration() {
    use chainrt_core::tensor::DType::{self, F32, I32, I64};

    let text = r#"func.func @f(%x: tensor<2xf32>, %i: tensor<2xi32>, %n: tensor<i64>) {
      %0 = "tf.ConcatV2"(%x, %x, %x, %n) : (tensor<2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<i64>) -> tensor<6xf32>
      %1 = "tf.DynamicStitch"(%i, %i, %x, %x)
          : (tensor<2xi32>, tensor<2xi32>, tensor<2xf32>, tensor<2xf32>) -> tensor<?xf32>
      %2:3 = "tf.UniqueWithCounts"(%x) : (tensor<2xf32>) -> (tensor<?xf32>, tensor<2xi64>, tensor<?xi64>)
      %3 = "tf.BatchFunction"(%x, %i, %n) {f = @f, operandSegmentSizes = array<i32: 1, 2>}
          : (tensor<2xf32>, tensor<2xi32>, tensor<i64>) -> tensor<2xf32>
      %4 = "tf.EmptyTensorList"(%i, %i) : (tensor<2xi32>, tensor<2xi32>) -> tensor<!tf_type.variant<tensor<2xi64>>>
      %5 = "tf.DynamicStitch"(%i, %i, %x) : (tensor<2xi32>, tensor<2xi32>, tensor<2xf32>) -> tensor<?xf32>
      return
    }"#;
    let nodes = read_text(text).unwrap().entries.remove(0).function.nodes;
    let [concat, stitch, unique, batch, list, uneven] = &nodes[3..] else { panic!("{} nodes", nodes.len()) };
    assert_eq!(concat.attr::<i64>("N").unwrap(), 3);
    assert_eq!(concat.attr::<DType>("Tidx").unwrap(), I64);
    assert_eq!(stitch.attr::<i64>("N").unwrap(), 2);
    assert_eq!(stitch.attr::<DType>("T").unwrap(), F32);
    assert_eq!(unique.attr::<DType>("out_idx").unwrap(), I64);
    assert_eq!(batch.attr::<Vec<DType>>("Tin").unwrap(), [F32]);
    assert_eq!(batch.attr::<Vec<DType>>("Tcaptured").unwrap(), [I32, I64]);
    assert_eq!(list.attr::<DType>("element_dtype").unwrap(), I64);
    assert!(uneven.attrs.value("N").is_none());
}
