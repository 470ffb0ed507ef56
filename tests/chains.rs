//! Random chained programs give one answer, whatever the number of threads: the one that running them in order gives.

mod common;

use std::fmt::Write;

use chainrt::Tensor;
use common::{expand, session, vector};
use fastrand::Rng;

/// Long enough that tensors are not stored inline, and are overwritten in place.
const LEN: usize = 24;
const VARIABLES: usize = 3;

type Values = [i32; LEN];
type Operation = fn(i32, i32) -> i32;

/// Writes a program, and works out its values as it goes. `None` is a value that an error has poisoned.
struct Generator {
    rng: Rng,
    text: String,
    tensors: Vec<Option<Values>>,
    variables: [Variable; VARIABLES],
    chains: usize,
}

#[derive(Clone)]
struct Variable {
    value: Values,
    is_poisoned: bool,
    /// The chain of the last write, and those of the reads since, which may run in any order.
    written: String,
    reads: Vec<String>,
}

impl Generator {
    fn pick(&mut self) -> usize {
        let count = self.tensors.len();
        if self.rng.bool() { count - 1 } else { self.rng.usize(..count) }
    }

    fn line(&mut self, line: &str) {
        let cost = [1, 300, 5000][self.rng.usize(..3)];
        writeln!(
            self.text,
            "{}",
            expand(line).rsplit_once("tf_allocator ").unwrap().1.trim().replace("cost(5000)", &format!("cost({cost})"))
        )
        .unwrap();
    }

    fn chain(&mut self) -> String {
        self.chains += 1;
        format!("%c{}", self.chains)
    }

    fn arithmetic(&mut self) {
        let (a, b, next) = (self.pick(), self.pick(), self.tensors.len());
        let operations: [(&str, Operation); 3] =
            [("AddV2", i32::wrapping_add), ("Sub", i32::wrapping_sub), ("Mul", i32::wrapping_mul)];
        let (name, apply) = operations[self.rng.usize(..3)];
        match self.rng.u8(..6) {
            0 => self.line(&format!("%t{next} = tfrt.call @{name}(%t{a}, %t{b}) : (!T, !T) -> !T")),
            1 => self.line(&format!("%t{next} = exec.allocator(%pool) \"tf.{name}\"(%t{a}, %t{b}) : 1")),
            _ => self.line(&format!("%t{next} = exec \"tf.{name}\"(%t{a}, %t{b}) : 1")),
        }
        self.tensors
            .push(self.tensors[a].zip(self.tensors[b]).map(|(a, b)| std::array::from_fn(|i| apply(a[i], b[i]))));
    }

    fn read(&mut self, index: usize) {
        let (chain, next, variable) = (self.chain(), self.tensors.len(), self.variables[index].clone());
        self.line(&format!(
            "{chain}, %t{next} = exec.seq({}) \"tf.ReadVariableOp\"(%v{index}) {{dtype = i32}} : 1",
            variable.written
        ));
        self.tensors.push(Some(variable.value).filter(|_| !variable.is_poisoned));
        self.variables[index].reads.push(chain);
    }

    fn write(&mut self, index: usize) {
        let (merged, chain, source, adds) = (self.chain(), self.chain(), self.pick(), self.rng.bool());
        let earlier =
            [vec![self.variables[index].written.clone()], std::mem::take(&mut self.variables[index].reads)].concat();
        self.line(&format!(
            "{merged} = tfrt.merge.chains {} : {}",
            earlier.join(", "),
            vec!["!C"; earlier.len()].join(", ")
        ));
        self.line(&format!(
            "{chain} = exec.seq({merged}) \"tf.Assign{}VariableOp\"(%v{index}, %t{source})",
            if adds { "Add" } else { "" }
        ));
        let variable = &mut self.variables[index];
        match self.tensors[source].filter(|_| !variable.is_poisoned) {
            Some(new) => {
                variable.value =
                    std::array::from_fn(|i| if adds { variable.value[i].wrapping_add(new[i]) } else { new[i] })
            }
            None => variable.is_poisoned = true,
        }
        variable.written = chain;
    }
}

/// `@main` runs the random ops; `@final0` and its kin read the variables afterwards.
fn generate(seed: u64, input: Values) -> (String, Generator) {
    let variable =
        |index| Variable { value: input, is_poisoned: false, written: format!("%set{index}"), reads: Vec::new() };
    let mut generator = Generator {
        rng: Rng::with_seed(seed),
        text: String::new(),
        tensors: vec![Some(input)],
        variables: std::array::from_fn(variable),
        chains: 0,
    };
    generator.line("%pool = \"chainrt.allocator\"() {kind = \"pool\"} : () -> !A");
    for index in 0..VARIABLES {
        generator.line(&format!("%v{index} = exec \"tf.VarHandleOp\"() {{shared_name = \"v{index}\"}} : 1"));
        generator.line(&format!("%set{index} = exec.seq(%ch) \"tf.AssignVariableOp\"(%v{index}, %t0)"));
    }
    for step in 0..60 {
        let index = generator.rng.usize(..VARIABLES);
        match generator.rng.u8(..4) {
            _ if step == 40 && seed.is_multiple_of(3) => {
                generator.line(&format!("%t{} = exec \"tf.MatMul\"(%t0, %t0) : 1", generator.tensors.len()));
                generator.tensors.push(None);
            }
            0 => generator.read(index),
            1 => generator.write(index),
            _ => generator.arithmetic(),
        }
    }
    // Returning only some leaves the rest free to be overwritten.
    let returned: Vec<String> = (0..generator.tensors.len()).step_by(5).map(|index| format!("%t{index}")).collect();
    let types = vec!["!T"; returned.len()].join(", ");
    let mut text = format!(
        "func.func @main(%ch: !C, %t0: !T) -> ({types}) {{\n{}tfrt.return {} : {types} }}\n",
        generator.text,
        returned.join(", ")
    );
    for name in ["AddV2", "Sub", "Mul"] {
        writeln!(
            text,
            "func.func @{name}(%a: !T, %b: !T) -> !T {{\n %r = exec \"tf.{name}\"(%a, %b) : 1\n tfrt.return %r : !T }}"
        )
        .unwrap();
    }
    for index in 0..VARIABLES {
        let body = format!(
            "%v = exec \"tf.VarHandleOp\"() {{shared_name = \"v{index}\"}} : 1\n %r = exec \"tf.ReadVariableOp\"(%v) {{dtype = i32}} : 1"
        );
        writeln!(text, "func.func @final{index}() -> !T {{\n {body}\n tfrt.return %r : !T }}").unwrap();
    }
    (text, generator)
}

#[test]
fn one_thread_and_four_agree_with_running_in_order() {
    let input: Values = std::array::from_fn(|index| index as i32 * 7 - 50);
    for seed in 0..150 {
        let (text, model) = generate(seed, input);
        let program = common::program(&text);
        let wanted: Option<Vec<Tensor>> = model
            .tensors
            .iter()
            .copied()
            .collect::<Option<Vec<_>>>()
            .map(|all| all.iter().step_by(5).map(|values| vector(values)).collect());
        for threads in [1, 4] {
            let session = session(&program, threads);
            for _ in 0..3 {
                let outcome = session.call("main", [vector(&input)]);
                assert!(
                    outcome.as_ref().err().is_none_or(|error| error.diagnostics().unwrap().len() == 1),
                    "seed {seed}"
                );
                assert_eq!(outcome.ok(), wanted, "seed {seed} on {threads} threads");
                for (index, variable) in model.variables.iter().enumerate() {
                    assert_eq!(
                        session.call(&format!("final{index}"), []).unwrap(),
                        [vector(&variable.value)],
                        "seed {seed} on {threads} threads"
                    );
                }
            }
        }
    }
}
