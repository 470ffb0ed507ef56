//! What the optimiser may change, held element by element on zeros, small integers, outliers and non-finite values.
//!
//! An elementwise op must give the bits of `-O0`. A sum may differ by a small share of its own terms' magnitudes, and
//! not at all if those terms are small integers.

use chainrt::Tensor;
use fastrand::Rng;

use crate::common::session;
use crate::elementwise::{EDGE_CASES, assert_same_bits, elementwise_tail, floats, pick};
use crate::graph::Graph;

/// How far a sum may be from that of `-O0`, as a share of the sum of its terms' magnitudes. A sum of 288 terms can
/// differ by twice as much from one order to another.
const SUM_TOLERANCE: f32 = 1.7e-5;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Data {
    Signed,
    Positive,
    SmallIntegers,
    /// Long runs of zeros lie between positive values.
    Holes,
    /// A few values in a thousand are tiny, huge or not finite.
    Outliers,
    /// Each run of values has another scale, over twelve orders of magnitude.
    Steps,
    /// Nine values in ten are zero.
    Sparse,
}

impl Data {
    const ALL: [Self; 7] =
        [Self::Signed, Self::Positive, Self::SmallIntegers, Self::Holes, Self::Outliers, Self::Steps, Self::Sparse];

    fn draw(self, rng: &mut Rng, len: usize) -> Vec<f32> {
        let scales = [(); 7].map(|()| 10_f32.powi(rng.i32(-6..=6)));
        let value = |at: usize| {
            let run = at * scales.len() / len;
            match self {
                Self::SmallIntegers => rng.i8(-3..=3).into(),
                Self::Holes if run % 3 == 1 => 0.0,
                Self::Outliers if rng.usize(..len) < 3 => EDGE_CASES[rng.usize(6..EDGE_CASES.len())],
                Self::Sparse if rng.u8(..10) > 0 => 0.0,
                Self::Signed | Self::Sparse => 2.0 * rng.f32() - 1.0,
                Self::Steps => scales[run] * (0.1 + rng.f32()),
                Self::Positive | Self::Holes | Self::Outliers => 0.1 + rng.f32(),
            }
        };
        (0..len).map(value).collect()
    }
}

fn evaluate(g: &Graph, result: &String, as_written: bool) -> Tensor {
    session(&g.program(&[result], as_written), 1).call("main", g.inputs.clone()).unwrap().remove(0)
}

#[derive(Clone, Copy, Debug)]
enum Layer {
    Dense,
    Convolution,
    Winograd,
    Depthwise,
    ExpandingDepthwise,
    DepthwiseMean,
    Concatenation,
    GatedProduct,
    Scores,
}

/// A layer, and the kinds of data that its inputs and its weights hold.
#[derive(Clone, Copy, Debug)]
struct Case {
    seed: u64,
    layer: Layer,
    inputs: Data,
    weights: Data,
}

/// Writes the graph of a case, with each value or with its magnitude.
struct Writer {
    g: Graph,
    case: Case,
    takes_magnitudes: bool,
}

impl Writer {
    fn values(&mut self, data: Data, shape: &[usize]) -> Vec<f32> {
        let values = data.draw(&mut self.g.rng, shape.iter().product());
        if self.takes_magnitudes { values.into_iter().map(f32::abs).collect() } else { values }
    }

    fn input(&mut self, shape: &[usize]) -> String {
        let values = self.values(self.case.inputs, shape);
        self.g.given(Tensor::new(shape, &values).unwrap())
    }

    fn with_weight(&mut self, op: &str, x: &String, shape: &[usize]) -> String {
        let values = self.values(self.case.weights, shape);
        let weight = self.g.constant(shape, &values);
        self.g.op(op, &[x, &weight])
    }

    fn convolve(&mut self, op: &str, x: &String, filter: [usize; 4]) -> String {
        let padding = pick(&mut self.g.rng, &["SAME", "VALID"]);
        self.with_weight(&format!("{op} strides = [1, 1, 1, 1], padding = \"{padding}\""), x, &filter)
    }

    fn layer(&mut self) -> String {
        let [rows, columns] = [(); 2].map(|()| self.g.rng.usize(14..19));
        let [channels, filters] = [(); 2].map(|()| self.g.rng.usize(2..20));
        let channels = if let Layer::Winograd = self.case.layer { 32 } else { channels };
        let x = self.input(&[1, rows, columns, channels]);
        match self.case.layer {
            Layer::Dense => self.with_weight("BatchMatMulV2", &x, &[channels, filters]),
            Layer::Convolution => self.convolve("Conv2D", &x, [3, 2, channels, filters]),
            Layer::Winograd => self.convolve("Conv2D", &x, [3, 3, 32, 32]),
            Layer::Depthwise => self.convolve("DepthwiseConv2dNative", &x, [3, 3, channels, 1]),
            Layer::ExpandingDepthwise => {
                let wide = self.convolve("Conv2D", &x, [1, 1, channels, 24]);
                self.convolve("DepthwiseConv2dNative", &wide, [3, 3, 24, 1])
            }
            Layer::DepthwiseMean => {
                let sums = self.convolve("DepthwiseConv2dNative", &x, [3, 3, channels, 1]);
                self.g.with_ints("Mean", &sums, &[1, 2])
            }
            Layer::Concatenation => {
                let other = self.input(&[1, rows, columns, filters]);
                let axis = self.g.ints(&[3]);
                self.g.op("ConcatV2", &[&x, &other, &axis])
            }
            Layer::GatedProduct => {
                let gate = self.input(&[1, 1, 1, channels]);
                let gated = self.g.op("Mul", &[&x, &gate]);
                self.convolve("Conv2D", &gated, [1, 1, channels, filters])
            }
            Layer::Scores => {
                let keys = self.input(&[1, rows, channels, filters]);
                self.g.op("BatchMatMulV2", &[&x, &keys])
            }
        }
    }
}

impl Case {
    fn write(self, takes_magnitudes: bool) -> (Graph, String) {
        let mut writer = Writer { g: Graph::new(self.seed), case: self, takes_magnitudes };
        let sums = writer.layer();
        (writer.g, sums)
    }

    /// Holds each sum to its own terms, and gives the sums.
    fn check_sums(self) -> Tensor {
        let (g, sums) = self.write(false);
        let found = evaluate(&g, &sums, false);
        let expected = evaluate(&g, &sums, true);
        if self.inputs == Data::SmallIntegers && self.weights == Data::SmallIntegers {
            assert_same_bits(&found, &expected, &g);
            return found;
        }
        let (g, sums) = self.write(true);
        let terms = evaluate(&g, &sums, true);
        for (at, ((found, expected), terms)) in
            floats(&found).iter().zip(floats(&expected)).zip(floats(&terms)).enumerate()
        {
            let is_close =
                expected.is_finite() && found.is_finite() && (found - expected).abs() <= SUM_TOLERANCE * terms;
            let is_same = found == expected || found.is_nan() && expected.is_nan();
            assert!(
                is_close || is_same,
                "element {at} is {found}, but {expected} at -O0, from terms of {terms}: {self:?}"
            );
        }
        found
    }

    /// Whatever follows the layer must treat its `sums` as it does at `-O0`.
    fn check_tail(self, sums: &Tensor, seed: u64) {
        let (mut fused, y) = self.write(false);
        let y = elementwise_tail(&mut fused, y, sums.shape(), seed);
        let mut apart = Graph::new(0);
        let x = apart.given(sums.clone());
        let expected = elementwise_tail(&mut apart, x, sums.shape(), seed);
        assert_same_bits(&evaluate(&fused, &y, false), &evaluate(&apart, &expected, true), &fused);
    }
}

fn check_layer(layer: Layer) {
    let mut seed = 1000 * layer as u64;
    for inputs in Data::ALL {
        for weights in Data::ALL {
            seed += 1;
            let case = Case { seed, layer, inputs, weights };
            case.check_tail(&case.check_sums(), seed);
        }
    }
}

#[test]
fn winograd_keeps_each_sum_to_its_own_terms() {
    check_layer(Layer::Winograd);
}

#[test]
fn products_keep_each_sum_to_its_own_terms() {
    for layer in [Layer::Dense, Layer::Convolution, Layer::Concatenation, Layer::GatedProduct, Layer::Scores] {
        check_layer(layer);
    }
}

#[test]
fn depthwise_layers_keep_each_sum_to_its_own_terms() {
    for layer in [Layer::Depthwise, Layer::ExpandingDepthwise, Layer::DepthwiseMean] {
        check_layer(layer);
    }
}

#[test]
fn elementwise_ops_give_the_bits_of_o0_alone_and_in_an_epilogue() {
    let shape = [1, 4, 5, 19];
    for seed in 0..1000 {
        let mut g = Graph::new(seed);
        let value = |_| match g.rng.u8(..3) {
            0 => pick(&mut g.rng, &EDGE_CASES),
            1 => g.rng.i8(-7..=7).into(),
            _ => 20.0 * g.rng.f32() - 10.0,
        };
        let values: Vec<f32> = (0..shape.iter().product()).map(value).collect();
        let mut x = g.given(Tensor::new(&shape, &values).unwrap());
        // A window of one tap makes a layer whose sums have one term, and so one order.
        if seed % 2 == 0 {
            let signs: Vec<f32> = (0..19).map(|_| pick(&mut g.rng, &[1.0, -1.0])).collect();
            let filter = g.constant(&[1, 1, 19, 1], &signs);
            x = g.op("DepthwiseConv2dNative strides = [1, 1, 1, 1], padding = \"SAME\"", &[&x, &filter]);
        }
        let y = elementwise_tail(&mut g, x, &shape, seed);
        assert_same_bits(&evaluate(&g, &y, false), &evaluate(&g, &y, true), &g);
    }
}

#[test]
fn the_logarithm_of_a_softmax_is_finite_as_in_tensorflow() {
    let mut g = Graph::new(0);
    let logits = g.given(Tensor::new(&[1, 2], &[50.0_f32, -45.0]).unwrap());
    let probabilities = g.op("Softmax", &[&logits]);
    let passed_on = g.op("Identity", &[&probabilities]);
    let y = g.op("Log", &[&passed_on]);
    assert_eq!(floats(&evaluate(&g, &y, false)), [0.0, -95.0]);
}
