//! What a steady call of a whole model queues. The models have their real sizes and the ops that Keras and Transformers
//! export, and every weight of a tensor is the same.

use chainrt::{DType, Tensor};

use crate::Queued;
use crate::elementwise::gelu;
use crate::graph::{Graph, spelled};

fn weight(g: &mut Graph, shape: &[usize]) -> String {
    g.define(format!("const dense<0.001> : {}", spelled(shape, "f32")), 1)
}

fn with_weight(g: &mut Graph, op: &str, x: &String, shape: &[usize]) -> String {
    let weight = weight(g, shape);
    g.op(op, &[x, &weight])
}

fn steady_call(g: &Graph, result: &String, arguments: &str) -> Queued {
    let stated = |input: &Tensor| format!("{{chainrt.type = {}}}", spelled(input.shape(), &input.dtype().to_string()));
    Queued::by_a_steady_call(arguments, &g.text(&[result], stated))
}

fn normalized_convolution(g: &mut Graph, x: &String, filter: [usize; 4], stride: usize, padding: &str) -> String {
    let sums =
        with_weight(g, &format!("Conv2D strides = [1, {stride}, {stride}, 1], padding = \"{padding}\""), x, &filter);
    let biased = with_weight(g, "BiasAdd", &sums, &filter[3..]);
    g.batch_norm(&biased, filter[3], "is_training = false")
}

#[test]
fn resnet50_is_one_graph_of_at_most_90_kernels() {
    let mut g = Graph::new(0);
    let image = g.input(&[1, 224, 224, 3]);
    let padded = g.pad(&image, [[0, 0], [3, 3], [3, 3], [0, 0]]);
    let stem = normalized_convolution(&mut g, &padded, [7, 7, 3, 64], 2, "VALID");
    let active = g.op("Relu", &[&stem]);
    let padded = g.pad(&active, [[0, 0], [1, 1], [1, 1], [0, 0]]);
    let mut x = g.op("MaxPool ksize = [1, 3, 3, 1], strides = [1, 2, 2, 1], padding = \"VALID\"", &[&padded]);
    let mut channels = 64;
    for (width, blocks) in [(64, 3), (128, 4), (256, 6), (512, 3)] {
        for block in 0..blocks {
            let stride = if block == 0 && width > 64 { 2 } else { 1 };
            let mut shortcut = x.clone();
            if block == 0 {
                shortcut = normalized_convolution(&mut g, &x, [1, 1, channels, 4 * width], stride, "VALID");
            }
            for (filter, stride) in [([1, 1, channels, width], stride), ([3, 3, width, width], 1)] {
                let sums = normalized_convolution(&mut g, &x, filter, stride, "SAME");
                x = g.op("Relu", &[&sums]);
            }
            channels = 4 * width;
            let sums = normalized_convolution(&mut g, &x, [1, 1, width, channels], 1, "VALID");
            let joined = g.op("AddV2", &[&shortcut, &sums]);
            x = g.op("Relu", &[&joined]);
        }
    }
    let features = g.with_ints("Mean", &x, &[1, 2]);
    let logits = dense(&mut g, &features, [2048, 1000]);
    let y = g.op("Softmax", &[&logits]);
    let queued = steady_call(&g, &y, "");
    queued.assert_is_one_graph();
    assert!((53..=90).contains(&queued.kernels()), "{:#?}", queued.0);
}

fn dense(g: &mut Graph, x: &String, shape: [usize; 2]) -> String {
    let sums = with_weight(g, "BatchMatMulV2", x, &shape);
    with_weight(g, "BiasAdd", &sums, &shape[1..])
}

fn layer_norm(g: &mut Graph, x: &String) -> String {
    let mean = g.with_ints("Mean keep_dims = true", x, &[2]);
    let stopped = g.op("StopGradient", &[&mean]);
    let squares = g.op("SquaredDifference", &[x, &stopped]);
    let variance = g.with_ints("Mean keep_dims = true", &squares, &[2]);
    let padded = g.with_scalar("AddV2", &variance, 1e-12);
    let inverse = g.op("Rsqrt", &[&padded]);
    let factors = with_weight(g, "Mul", &inverse, &[384]);
    let [scaled, shift] = [x, &mean].map(|term| g.op("Mul", &[term, &factors]));
    let beta = weight(g, &[384]);
    let offset = g.op("Sub", &[&beta, &shift]);
    g.op("AddV2", &[&scaled, &offset])
}

fn encoder_layer(g: &mut Graph, x: &String, mask: &String) -> String {
    let [queries, keys, values] = [(); 3].map(|()| {
        let projected = dense(g, x, [384, 384]);
        let heads = g.with_ints("Reshape", &projected, &[1, -1, 12, 32]);
        g.with_ints("Transpose", &heads, &[0, 2, 1, 3])
    });
    let scores = g.op("BatchMatMulV2 adj_y = true", &[&queries, &keys]);
    let scaled = g.with_scalar("RealDiv", &scores, 32_f32.sqrt());
    let masked = g.op("AddV2", &[&scaled, mask]);
    let weights = g.op("Softmax", &[&masked]);
    let heads = g.op("BatchMatMulV2", &[&weights, &values]);
    let tokens = g.with_ints("Transpose", &heads, &[0, 2, 1, 3]);
    let context = g.with_ints("Reshape", &tokens, &[1, -1, 384]);
    let attended = dense(g, &context, [384, 384]);
    let sum = g.op("AddV2", &[&attended, x]);
    let x = layer_norm(g, &sum);
    let wide = dense(g, &x, [384, 1536]);
    let active = gelu(g, &wide);
    let narrow = dense(g, &active, [1536, 384]);
    let sum = g.op("AddV2", &[&narrow, &x]);
    layer_norm(g, &sum)
}

#[test]
fn a_bert_of_six_layers_is_one_graph_of_at_most_100_kernels() {
    let mut g = Graph::new(0);
    let [ids, attended] = [(); 2].map(|()| g.given(Tensor::zeros(DType::I32, &[1, 128]).unwrap()));
    let limit = g.ints(&[30522]);
    let is_known = g.op("Less", &[&ids, &limit]);
    let all_known = g.with_ints("All", &is_known, &[0, 1]);
    g.body += &format!("%start = tfrt.new.chain\n%checked = exec.seq(%start) \"tf.Assert\"({all_known}, {ids})\n");
    let table = weight(&mut g, &[30522, 384]);
    let words = g.op("Gather", &[&table, &ids]);
    let placed = with_weight(&mut g, "AddV2", &words, &[1, 128, 384]);
    let mut x = layer_norm(&mut g, &placed);
    let keys = g.with_ints("Reshape", &attended, &[1, 1, 1, 128]);
    let [one, kept] = [g.scalar(1.0), g.op("Cast DstT = f32", &[&keys])];
    let hidden = g.op("Sub", &[&one, &kept]);
    let mask = g.with_scalar("Mul", &hidden, -10_000.0);
    for _ in 0..6 {
        x = encoder_layer(&mut g, &x, &mask);
    }
    let queued = steady_call(&g, &x, "");
    queued.assert_is_one_graph();
    assert!((60..=100).contains(&queued.kernels()), "{:#?}", queued.0);
    assert_eq!([queued.count("check_indices"), queued.count("transpose"), queued.count("upload")], [1, 0, 0]);
}

#[test]
fn tf32_is_used_only_when_it_is_asked_for() {
    let mut g = Graph::new(0);
    let images = g.input(&[1, 8, 8, 16]);
    let sums = normalized_convolution(&mut g, &images, [3, 3, 16, 16], 1, "SAME");
    let y = dense(&mut g, &sums, [16, 16]);
    assert_eq!(["", "--tf32"].map(|flag| steady_call(&g, &y, flag).count("in TF32")), [0, 2]);
}
