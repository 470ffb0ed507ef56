//! Writing a function op by op, and running it with and without the optimiser.

use std::fmt::Write;

use chainrt::{DType, Event, LoadOptions, Module, ParseOptions, Profile, Program, RunOptions, Source, Tensor};
use fastrand::Rng;

use crate::common::{expand, session, session_for_one_call};

/// A function under construction. Values are their SSA names.
pub struct Graph {
    pub rng: Rng,
    pub inputs: Vec<Tensor>,
    pub body: String,
    pub count: usize,
}

pub fn spelled(shape: &[usize], dtype: &str) -> String {
    format!("tensor<{}{dtype}>", shape.iter().map(|size| format!("{size}x")).collect::<String>())
}

impl Graph {
    pub fn new(seed: u64) -> Self {
        Self { rng: Rng::with_seed(seed), inputs: Vec::new(), body: String::new(), count: 0 }
    }

    pub fn random(&mut self, shape: &[usize], low: f32) -> Vec<f32> {
        (0..shape.iter().product()).map(|_| low + (1.0 - low) * self.rng.f32()).collect()
    }

    pub fn input(&mut self, shape: &[usize]) -> String {
        let values = self.random(shape, -1.0);
        self.given(Tensor::new(shape, &values).unwrap())
    }

    /// An argument with the given value.
    pub fn given(&mut self, value: Tensor) -> String {
        self.inputs.push(value);
        format!("%x{}", self.inputs.len() - 1)
    }

    pub fn define(&mut self, text: String, results: usize) -> String {
        self.count += 1;
        writeln!(self.body, "%v{}:{results} = {text}", self.count).unwrap();
        format!("%v{}#0", self.count)
    }

    pub fn constant(&mut self, shape: &[usize], values: &[f32]) -> String {
        let hex: String =
            values.iter().flat_map(|value| value.to_le_bytes()).map(|byte| format!("{byte:02X}")).collect();
        self.define(format!("const dense<\"0x{hex}\"> : {}", spelled(shape, "f32")), 1)
    }

    pub fn weight(&mut self, shape: &[usize]) -> String {
        let values = self.random(shape, -1.0);
        self.constant(shape, &values)
    }

    pub fn scalar(&mut self, value: f32) -> String {
        self.constant(&[], &[value])
    }

    pub fn ints(&mut self, values: &[i32]) -> String {
        self.define(format!("const dense<{values:?}> : tensor<{}xi32>", values.len()), 1)
    }

    /// `op` may have attributes after its name.
    pub fn op(&mut self, op: &str, operands: &[&String]) -> String {
        let (name, attrs) = op.split_once(' ').unwrap_or((op, ""));
        let operands = operands.iter().map(|operand| operand.as_str()).collect::<Vec<_>>().join(", ");
        let results = if name == "FusedBatchNormV3" { 6 } else { 1 };
        self.define(format!("exec \"tf.{name}\"({operands}) {{{attrs}}} : {results}"), results)
    }

    pub fn with_ints(&mut self, op: &str, x: &String, values: &[i32]) -> String {
        let values = self.ints(values);
        self.op(op, &[x, &values])
    }

    pub fn with_weight(&mut self, op: &str, x: &String, shape: &[usize]) -> String {
        let weight = self.weight(shape);
        self.op(op, &[x, &weight])
    }

    pub fn with_scalar(&mut self, op: &str, x: &String, value: f32) -> String {
        let value = self.scalar(value);
        self.op(op, &[x, &value])
    }

    pub fn convolve(&mut self, op: &str, x: &String, filter: [usize; 4], stride: usize, padding: &str) -> String {
        self.with_weight(&format!("{op} strides = [1, {stride}, {stride}, 1], padding = \"{padding}\""), x, &filter)
    }

    pub fn batch_norm(&mut self, x: &String, channels: usize, attrs: &str) -> String {
        let [scale, offset, mean] = [(); 3].map(|()| self.weight(&[channels]));
        let variances = self.random(&[channels], 0.5);
        let variance = self.constant(&[channels], &variances);
        self.op(&format!("FusedBatchNormV3 {attrs}"), &[x, &scale, &offset, &mean, &variance])
    }

    pub fn swish(&mut self, x: &String) -> String {
        let times_beta = self.with_scalar("Mul", x, 1.0);
        let gate = self.op("Sigmoid", &[&times_beta]);
        self.op("Mul", &[x, &gate])
    }

    pub fn pad(&mut self, x: &String, sides: [[usize; 2]; 4]) -> String {
        let sides = self.define(format!("const dense<{sides:?}> : tensor<4x2xi32>"), 1);
        self.op("Pad", &[x, &sides])
    }

    /// The function's ops, with long constants cut short.
    pub fn outline(&self) -> String {
        self.body.lines().map(|line| format!("{line:.150}\n")).collect()
    }

    /// The function, which states the types of its inputs.
    pub fn program(&self, results: &[&String], as_written: bool) -> Program {
        let stated =
            |input: &Tensor| format!("{{chainrt.type = {}}}", spelled(input.shape(), &input.dtype().to_string()));
        load(&self.text(results, stated), as_written)
    }

    /// The function without those types, so that every size is a symbol.
    pub fn open_program(&self, results: &[&String], as_written: bool) -> Program {
        load(&self.text(results, |_| String::new()), as_written)
    }

    /// `attributes` gives those of the argument for an input.
    pub fn text(&self, results: &[&String], attributes: impl Fn(&Tensor) -> String) -> String {
        let argument = |(index, input)| format!("%x{index}: !T {}", attributes(input));
        let arguments = self.inputs.iter().enumerate().map(argument).collect::<Vec<_>>().join(", ");
        let (types, results) =
            (vec!["!T"; results.len()].join(", "), results.iter().map(|it| it.as_str()).collect::<Vec<_>>().join(", "));
        format!("func.func @main({arguments}) -> ({types}) {{\n{}tfrt.return {results} : {types}\n}}", self.body)
    }

    /// Holds the results to those of `-O0`, and to each other on one thread and on three, with weights kept and not.
    /// Gives the kernels that ran.
    #[track_caller]
    pub fn run(&self, results: &[&String]) -> Vec<&'static str> {
        self.events(results).iter().map(|event| event.kernel).collect()
    }

    /// As [`Self::run`], with all that the profile has of each kernel.
    pub fn events(&self, results: &[&String]) -> Vec<Event> {
        let expected = session(&self.program(results, true), 1).call("main", self.inputs.clone()).unwrap();
        let (program, profile, mut options) = (self.program(results, false), Profile::default(), RunOptions::default());
        options.profile = Some(profile.clone());
        let serial = session(&program, 1);
        let found = serial.call_with("main", self.inputs.clone(), &options).unwrap();
        assert_eq!(serial.plan_fallbacks(), 0, "{}", self.outline());
        for threaded in [session(&program, 3), session_for_one_call(&program, 3)] {
            for _ in 0..2 {
                assert!(threaded.call("main", self.inputs.clone()).unwrap() == found, "{}", self.body);
            }
        }
        assert_close(&found, &expected, &self.outline());
        let open = session(&self.open_program(results, false), 1);
        assert_close(&open.call("main", self.inputs.clone()).unwrap(), &expected, &self.outline());
        assert_eq!(open.plan_fallbacks(), 0, "{}", self.outline());
        profile.take_events()
    }
}

#[track_caller]
pub fn assert_close(found: &[Tensor], expected: &[Tensor], context: &str) {
    assert_eq!(found.len(), expected.len());
    for (found, expected) in found.iter().zip(expected) {
        assert_eq!((found.dtype(), found.shape()), (expected.dtype(), expected.shape()), "{context}");
        let [found, expected] = [found, expected].map(|tensor| tensor.cast(DType::F64).unwrap());
        let [found, expected] = [&found, &expected].map(|tensor| tensor.as_slice::<f64>().unwrap());
        let largest =
            expected.iter().filter(|it| it.is_finite()).fold(1e-3_f64, |largest, value| largest.max(value.abs()));
        let agrees = |(a, b): &(&f64, &f64)| a == b || (a.is_nan() && b.is_nan()) || (*a - *b).abs() <= 2e-5 * largest;
        let wrong = found.iter().zip(expected).find(|pair| !agrees(pair));
        assert!(wrong.is_none(), "{wrong:?} in\n{context}");
    }
}

pub fn load(text: &str, as_written: bool) -> Program {
    let mut options = LoadOptions::default();
    options.as_written = as_written;
    let module = Module::parse(Source::new("test.mlir", expand(text)), &ParseOptions::default());
    module.and_then(|module| Program::new(module, &options)).unwrap_or_else(|error| panic!("{error}"))
}
