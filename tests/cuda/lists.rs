//! Tensor lists whose items are on the GPU.

use chainrt::transfer_guard::{self, Level};
use chainrt::{DType, Device, Session, SessionOptions, Tensor};

use crate::common::program;
use crate::kernels::small;
use crate::{GPU, call, command, strictly_on};

/// A recurrent layer as Keras exports one: a list of inputs is read, and a list of outputs written, at each step.
const RECURRENT: &str = r#"
func.func private @step(%i: !T, %n: !T, %state: !T, %ins: !T, %outs: !T, %w: !T) -> (!T, !T, !T, !T, !T, !T, i1) {
  %any = const dense<-1> : tensor<i32>
  %one = const dense<1> : tensor<i32>
  %item = exec "tf.TensorListGetItem"(%ins, %i, %any) {element_dtype = f32} : 1
  %product = exec "tf.MatMul"(%item, %w) : 1
  %next_state = exec "tf.Sub"(%product, %state) : 1
  %written = exec "tf.TensorListSetItem"(%outs, %i, %next_state) : 1
  %next_outs = exec "tf.Identity"(%written) : 1
  %next = exec "tf.AddV2"(%i, %one) : 1
  %less = exec "tf.Less"(%next, %n) : 1
  %again = tfrt_fallback_async.predicate %less
  tfrt.return %next, %n, %next_state, %ins, %next_outs, %w, %again : !T, !T, !T, !T, !T, !T, i1
}
func.func @layer(%x: !T, %w: !T) -> !T {
  %any = const dense<-1> : tensor<i32>
  %zero = const dense<0> : tensor<i32>
  %state = const dense<0.0> : tensor<f32>
  %ins = exec "tf.TensorListFromTensor"(%x, %any) : 1
  %n = exec "tf.TensorListLength"(%ins) : 1
  %outs = exec "tf.TensorListReserve"(%any, %n) {element_dtype = f32} : 1
  %go = tfrt.constant.i1 true
  %end:6 = tfrt.while %go @step(%zero, %n, %state, %ins, %outs, %w) parallel_iterations(1)
      : (!T, !T, !T, !T, !T, !T) -> (!T, !T, !T, !T, !T, !T)
  %y = exec "tf.TensorListStack"(%end#4, %any) {element_dtype = f32} : 1
  tfrt.return %y : !T
}"#;

/// Calls a function on the CPU, and on the GPU with every implicit transfer refused.
#[track_caller]
fn assert_same_without_transfers(text: &str, function: &str, inputs: &[Tensor]) {
    let (program, _guard) = (program(text), transfer_guard::scope(None, Level::Disallow));
    let [cpu, gpu] = [Device::HOST, GPU].map(|device| {
        call(&strictly_on(device, &program), device, function, inputs).unwrap_or_else(|error| panic!("{error}"))
    });
    assert!(cpu == gpu, "the CPU gives {cpu:?}, and the GPU {gpu:?}");
}

#[test]
fn a_recurrent_layer_stays_on_the_gpu() {
    // The larger weight is multiplied ahead, and the longer list takes several launches to cut and to stack.
    for (steps, depth) in [(3, 5), (300, 5), (70, 64)] {
        let inputs = [small(DType::F32, &[steps, 3, depth]), small(DType::F32, &[depth, 131])];
        assert_same_without_transfers(RECURRENT, "layer", &inputs);
    }
}

#[test]
fn a_step_neither_transfers_nor_waits_and_its_matmul_is_made_ahead() {
    let counts = |steps: usize| {
        let text = format!(
            r#"{RECURRENT}
            func.func @main(%value: !T) -> !T {{
              %x_shape = const dense<[{steps}, 2, 64]> : tensor<3xi32>
              %w = const dense<0.5> : tensor<64x128xf32>
              %x = exec "tf.Fill"(%x_shape, %value) : 1
              %y = tfrt.call @layer(%x, %w) : (!T, !T) -> !T
              tfrt.return %y : !T
            }}"#
        );
        let variables = [("CUDA_DOUBLE_TRACE", "1"), ("CHAINRT_CUDA_EXACT_MEMORY", "0")];
        let run = command(&variables, "run - --entry main --device GPU:0 --input value=1.0", &text);
        assert_eq!(run.status, 0, "{}", run.stderr);
        ["upload", "download", "wait", "a product", "copies_"].map(|work| run.stderr.matches(work).count())
    };
    let (short, long) = (counts(32), counts(96));
    assert!(!short.contains(&0) && short[..3] == long[..3], "{short:?} and {long:?}");
    // The list is cut once and stacked once, and each 32 items are joined, multiplied and cut apart.
    assert_eq!((&short[3..], &long[3..]), (&[1, 4][..], &[3, 8][..]));
}

#[test]
fn every_list_op_keeps_items_of_any_dtype_on_the_gpu() {
    let text = r#"func.func @main(%x: !T) -> (!T, !T, !T, !T, !T, !T) {
      %any = const dense<-1> : tensor<i32>
      %nine = const dense<9> : tensor<i32>
      %row = const dense<[3]> : tensor<1xi32>
      %places = const dense<[6, 0, 2, 6, 3]> : tensor<5xi32>
      %others = const dense<[1, 2, 3, 4, 7]> : tensor<5xi32>
      %lengths = const dense<[2, 0, 1, 1, 1]> : tensor<5xi64>
      %leading = const dense<[0, 0, 0, 0, 0, 4, 1, 1, 0]> : tensor<9xi64>
      %scattered = exec "tf.TensorListScatterV2"(%x, %places, %row, %nine) : 1
      %more = exec "tf.TensorListScatterIntoExistingList"(%scattered, %x, %others) : 1
      %gathered = exec "tf.TensorListGather"(%more, %places, %any) {element_dtype = DTYPE} : 1
      %shorter, %unset = exec "tf.TensorListPopBack"(%more, %any) {element_dtype = DTYPE} : 2
      %empty = exec "tf.EmptyTensorList"(%row, %any) {element_dtype = DTYPE} : 1
      %pushed = exec "tf.TensorListPushBack"(%empty, %unset) : 1
      %longer = exec "tf.TensorListResize"(%pushed, %nine) : 1
      %zeros = exec "tf.ZerosLike"(%scattered) : 1
      %stacked_zeros = exec "tf.TensorListStack"(%zeros, %any) {element_dtype = DTYPE} : 1
      %sum = exec "tf.AddN"(%longer, %more, %scattered) : 1
      %shape = exec "tf.TensorListElementShape"(%sum) {shape_type = i32} : 1
      %stacked = exec "tf.TensorListStack"(%sum, %shape) {element_dtype = DTYPE} : 1
      %split = exec "tf.TensorListSplit"(%x, %any, %lengths) : 1
      %gaps = exec "tf.TensorListResize"(%split, %nine) : 1
      %joined, %sizes = exec "tf.TensorListConcatV2"(%gaps, %any, %leading) {element_dtype = DTYPE} : 2
      tfrt.return %gathered, %unset, %stacked_zeros, %stacked, %joined, %sizes : !T, !T, !T, !T, !T, !T
    }"#;
    let adding = text.to_owned();
    let moving = text.replace("AddN\"(%longer, %more, %scattered)", "Identity\"(%longer)");
    for (dtype, name, text) in [
        (DType::F32, "f32", &adding),
        (DType::BF16, "bf16", &adding),
        (DType::I64, "i64", &adding),
        (DType::Bool, "i1", &moving),
        (DType::F64, "f64", &moving),
        (DType::Complex128, "complex<f64>", &moving),
    ] {
        assert_same_without_transfers(&text.replace("DTYPE", name), "main", &[small(dtype, &[5, 3])]);
    }
    // No GPU adds f64, so those items go to the host and back.
    let (program, inputs) = (program(&adding.replace("DTYPE", "f64")), [small(DType::F64, &[5, 3])]);
    let [cpu, gpu] = [Device::HOST, GPU].map(|device| call(&strictly_on(device, &program), device, "main", &inputs));
    assert_eq!(cpu.unwrap(), gpu.unwrap());
}

#[test]
fn a_list_on_the_host_can_hold_one_on_the_gpu() {
    let text = r#"func.func @main(%x: !T) -> !T {
      %any = const dense<-1> : tensor<i32>
      %inner = exec "tf.TensorListFromTensor"(%x, %any) : 1
      %empty = exec "tf.EmptyTensorList"(%any, %any) {element_dtype = !corert.variant} : 1
      %outer = exec "tf.TensorListPushBack"(%empty, %inner) : 1
      %doubled = exec "tf.AddN"(%outer, %outer) : 1
      %rest, %sum = exec "tf.TensorListPopBack"(%doubled, %any) {element_dtype = !corert.variant} : 2
      %mixed = exec "tf.AddN"(%inner, %sum) : 1
      %y = exec "tf.TensorListStack"(%mixed, %any) {element_dtype = f32} : 1
      tfrt.return %y : !T
    }"#;
    let mut options = SessionOptions::default();
    options.device = GPU;
    let session = Session::with_options(&program(text), &options).unwrap();
    let [x, tripled] =
        [1_f32, 3.0].map(|factor| Tensor::new(&[2, 2], &[1.0, 2.0, 3.0, 4.0].map(|x| x * factor)).unwrap());
    assert_eq!(call(&session, GPU, "main", &[x]).unwrap(), [tripled]);
}
