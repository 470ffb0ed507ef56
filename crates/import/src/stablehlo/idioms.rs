//! The functions that JAX writes out, and that have a kernel of their own.
//!
//! Each is recognised by its whole structure and all its constants. A long one is written again from its presumed
//! operand: that gives the very same node only if every op and constant is the same.

use chainrt_core::tensor::{DType, DTypes};

use super::arrays::Array;
use super::graph::Graph;
use super::sizes::{Size, element_count};

/// The coefficients of the polynomials of CHLO's `erfc` in `f32`, from the highest power down.
const ERFC_BELOW_2: [f64; 9] = [
    2.32682e-2,
    -0.138703942,
    0.368742466,
    -0.582473278,
    0.621000468,
    -0.494451523,
    0.340488,
    -0.274112701,
    0.563825965,
];
const ERFC_FROM_2: [f64; 8] =
    [-10.477664, 12.9772, -7.49551868, 2.92101908, -1.01526523, 0.42184633, -0.282076746, 0.564189494];
const ERF_BELOW_1: [f64; 7] =
    [7.85386146e-5, -8.0101937e-4, 5.18832775e-3, -2.68538129e-2, 0.112835854, -0.37612626, 1.12837911];
/// Below this, the exponential of an `f32` is taken for 0.
const LOWEST_EXPONENT: f64 = -88.7228394;

impl Graph {
    /// The simpler form of an op on two floats, if it has one.
    pub fn binary_idiom(&mut self, op: &str, x: &Array, y: &Array) -> Option<Array> {
        let is_lowest = |it: &Array| self.number_of(it.port) == Some(f64::NEG_INFINITY);
        match op {
            _ if !x.is(DTypes::FLOATS) => None,
            "Maximum" if is_lowest(x) => Some(y.clone()),
            "RealDiv" => self.sigmoid(x, y).or_else(|| self.mean(x, y)).or_else(|| self.softmax(x, y)),
            _ => None,
        }
    }

    /// `1 / (1 + exp(-x))`
    fn sigmoid(&mut self, dividend: &Array, divisor: &Array) -> Option<Array> {
        let [one, exponential] = self.operands_of("AddV2", divisor.port)?;
        let [x] = self.operands_of("Neg", self.operands_of::<1>("Exp", exponential)?[0])?;
        (one == dividend.port && self.number_of(one) == Some(1.0))
            .then(|| divisor.with(self.op("Sigmoid", &[x]), divisor.dtype))
    }

    /// `sum(x, axes) / count`, where that is the number of elements in each sum.
    fn mean(&mut self, dividend: &Array, divisor: &Array) -> Option<Array> {
        let stored = dividend.stored_dims();
        let (sum, dims) = self.before_reshapes(dividend.port, &stored);
        let operands @ [_, axes] = self.operands_of("Sum", sum)?;
        let summed = self.operand_dims(sum)?;
        let sizes: Vec<Size> = self.value_of(axes)?.values::<i32>().iter().map(|&axis| summed[axis as usize]).collect();
        if self.number_of(divisor.port)? != element_count(&sizes).filter(|&count| count > 0)? as f64 {
            return None;
        }
        let mean = Array::new(self.op("Mean", &operands), dividend.dtype, dims);
        let mean = self.reshape(&mean, &stored);
        Some(dividend.with(self.full(&mean), dividend.dtype))
    }

    fn softmax(&mut self, dividend: &Array, divisor: &Array) -> Option<Array> {
        let [x, _] = self.operands_of("Sub", self.operands_of::<1>("Exp", dividend.port)?[0])?;
        let x = Some(dividend.with(x, dividend.dtype)).filter(|x| !x.axes.is_empty())?;
        let is_same = self.map("RealDiv", &[dividend, divisor]).port == self.softmax_as_written(&x).port;
        is_same.then(|| x.with(self.op("Softmax", &[x.port]), x.dtype))
    }

    /// `exp(x - max(x)) / sum(exp(x - max(x)))`, along the last axis that `x` is stored with.
    pub fn softmax_as_written(&mut self, x: &Array) -> Array {
        let along_rows = |graph: &mut Self, op: &str, x: &Array| {
            let (&last, others) = x.axes.split_last().expect("a softmax has an axis");
            let reduced = graph.reduce(op, x, &[last]);
            graph.squeezed(&Array { axes: others.to_vec(), ..x.with(reduced.port, x.dtype) })
        };
        let highest = along_rows(self, "Max", x);
        let shifted = self.map("Sub", &[x, &highest]);
        let exponentials = self.map("Exp", &[&shifted]);
        let total = along_rows(self, "Sum", &exponentials);
        self.map("RealDiv", &[&exponentials, &total])
    }

    /// The `erfc` whose expansion ends in this selection, if there is one.
    pub fn erfc_idiom(&mut self, selected: &Array) -> Option<Array> {
        let [is_small, _, _] = self.operands_of("SelectV2", selected.port).filter(|_| selected.dtype == DType::F32)?;
        let [x] = self.operands_of("Abs", self.operands_of::<2>("Less", is_small)?[0])?;
        let x = selected.with(x, DType::F32);
        (self.erfc_as_written(&x).port == selected.port).then(|| self.map("Erfc", &[&x]))
    }

    fn erfc_as_written(&mut self, x: &Array) -> Array {
        let [zero, one, two, lowest] = [0.0, 1.0, 2.0, LOWEST_EXPONENT].map(|value| self.like(x, value));
        let square = self.map("Mul", &[x, x]);
        let exponent = self.map("Neg", &[&square]);
        let magnitude = self.map("Abs", &[x]);

        let inverse_square = self.map("RealDiv", &[&one, &square]);
        let [near, far] = [&ERFC_BELOW_2[..], &ERFC_FROM_2].map(|terms| self.polynomial(terms, &inverse_square));
        let is_near = self.test("Less", &[&magnitude, &two]);
        let series = self.select(&is_near, &near, &far);
        let exponential = self.map("Exp", &[&exponent]);
        let inverse = self.map("RealDiv", &[&one, &magnitude]);
        let scale = self.map("Mul", &[&exponential, &inverse]);
        let tail = self.map("Mul", &[&scale, &series]);
        let underflows = self.test("Less", &[&exponent, &lowest]);
        let tail = self.select(&underflows, &zero, &tail);
        let is_negative = self.test("Less", &[x, &zero]);
        let mirrored = self.map("Sub", &[&two, &tail]);
        let large = self.select(&is_negative, &mirrored, &tail);

        let series = self.polynomial(&ERF_BELOW_1, &square);
        let erf = self.map("Mul", &[x, &series]);
        let small = self.map("Sub", &[&one, &erf]);
        let is_small = self.test("Less", &[&magnitude, &one]);
        self.select(&is_small, &small, &large)
    }

    fn polynomial(&mut self, coefficients: &[f64], x: &Array) -> Array {
        let highest = self.like(x, coefficients[0]);
        coefficients[1..].iter().fold(highest, |total, &coefficient| {
            let product = self.map("Mul", &[&total, x]);
            let coefficient = self.like(x, coefficient);
            self.map("AddV2", &[&product, &coefficient])
        })
    }
}
