//! Graphs over integers are converted, and then run by an interpreter that knows nothing of dead tensors.

use chainrt_core::kernel::{AttrValue, KernelTable};
use chainrt_core::tensor::Tensor;

use super::functionalize;
use crate::graph::{ARGUMENT, Function, Node, Port};
use crate::library::Library;

/// Each statement is `name op inputs...`, where `@frame` and `=number` are attributes. The last node is the result.
fn graph(text: &str) -> Function {
    let lines: Vec<Vec<&str>> = text.split(';').map(|line| line.split_whitespace().collect()).collect();
    let id = |name: &str| lines.iter().position(|line| line[0] == name).expect(name);
    let mut graph = Function::default();
    for line in &lines {
        let mut node = Node::new(line[0], line[1].replace("Invariant", "Enter").as_str(), Vec::new());
        node.attrs.set("is_constant", AttrValue::Bool(line[1].ends_with("Invariant")));
        for word in &line[2..] {
            match word.split_at(1) {
                ("^", name) => node.controls.push(id(name)),
                ("@", frame) => node.attrs.set("frame_name", AttrValue::String(frame.into())),
                ("=", n) if node.op == "Const" => node.value = Some(Tensor::scalar(n.parse::<i32>().unwrap()).into()),
                ("=", count) => node.attrs.set("num_outs", AttrValue::Int(count.parse().unwrap())),
                _ => {
                    let (name, index) = word.split_once(':').unwrap_or((word, "0"));
                    node.inputs.push(Port { node: id(name), index: index.parse().unwrap() });
                }
            }
        }
        graph.add(node);
    }
    graph.arguments = (0..lines.len()).filter(|&id| lines[id][1] == ARGUMENT).collect();
    graph.results = vec![Port { node: lines.len() - 1, index: 0 }];
    graph
}

struct Interpreter {
    library: Library,
    kernels: KernelTable,
    logged: Vec<i32>,
}

impl Interpreter {
    fn call(&mut self, name: &str, arguments: &[i32]) -> Vec<i32> {
        let function = self.library.get(name, &self.kernels).unwrap();
        self.run(&function, arguments)
    }

    /// Runs only what the results and effects need.
    fn run(&mut self, function: &Function, arguments: &[i32]) -> Vec<i32> {
        assert_eq!(function.arguments.len(), arguments.len());
        let feeds: Vec<Port> = function.arguments.iter().map(|&node| Port { node, index: 0 }).collect();
        let function = function.extract(&feeds, &function.results, &function.effects);
        let mut values = vec![Vec::new(); function.nodes.len()];
        for id in function.schedule().unwrap() {
            let node = &function.nodes[id];
            let mut x: Vec<i32> = node.inputs.iter().map(|input| values[input.node][input.index]).collect();
            let name = |key| node.attr::<String>(key).unwrap();
            values[id] = match &*node.op {
                ARGUMENT => vec![arguments[id]],
                "Const" => node.value.as_ref().unwrap().get().unwrap().values().to_vec(),
                "Identity" | "RefIdentity" => x,
                "Add" => vec![x[0] + x[1]],
                "Less" => vec![i32::from(x[0] < x[1])],
                "Log" => {
                    self.logged.push(x[0]);
                    Vec::new()
                }
                "If" => self.call(&name(if x[0] == 1 { "then_branch" } else { "else_branch" }), &x[1..]),
                "Case" => self.call(&node.attr::<Vec<String>>("branches").unwrap()[x[0] as usize], &x[1..]),
                "While" => {
                    while self.call(&name("cond"), &x) == [1] {
                        x = self.call(&name("body"), &x);
                    }
                    x
                }
                op => panic!("{op} is left"),
            };
        }
        function.results.iter().map(|result| values[result.node][result.index]).collect()
    }
}

/// What is logged, and then the result.
fn run(text: &str, arguments: &[i32]) -> Vec<i32> {
    let mut library = Library::default();
    let function = functionalize(&graph(text), &mut library).unwrap();
    let mut interpreter = Interpreter { library, kernels: KernelTable::default(), logged: Vec::new() };
    let results = interpreter.run(&function, arguments);
    [interpreter.logged, results].concat()
}

fn refusal(text: &str) -> String {
    functionalize(&graph(text), &mut Library::default()).err().expect("it is refused").to_string()
}

const NESTED: &str = "p _Arg; q _Arg; x _Arg; id Identity p; pivots Switch p p; no Identity pivots; seven Const =7 ^no;
    xp RefSwitch x id; qp Switch q id; xq Switch xp:1 qp:1; log Log xq:1 ^x; twice Add xq:1 xq:1 ^log;
    inner Merge xq twice; outer Merge seven inner";

#[test]
fn only_the_chosen_branches_run() {
    assert_eq!(run(NESTED, &[0, 1, 5]), [7]);
    assert_eq!(run(NESTED, &[1, 0, 5]), [5]);
    assert_eq!(run(NESTED, &[1, 1, 5]), [5, 10]);
}

#[test]
fn a_merge_tells_which_input_it_took() {
    let text = "i _Arg; s _SwitchN i i =3; m Merge s:2 s:0 s:1; index Identity m:1";
    assert_eq!([0, 1, 2].map(|branch| run(text, &[branch])[0]), [1, 2, 0]);
}

#[test]
fn a_merge_waits_for_the_effects_of_the_branch_that_runs() {
    let text = "p _Arg; x _Arg; s Switch x p; log Log s:1; m Merge s s:1 ^log; after Log p ^m; y Identity x ^after";
    assert_eq!(run(text, &[0, 5]), [0, 5]);
    assert_eq!(run(text, &[1, 5]), [5, 1, 5]);
}

#[test]
fn conditions_that_share_pivots_and_constants_stay_apart() {
    let text = "p _Arg; x _Arg; pivots Switch p p; yes Identity pivots:1; one Const =1 ^yes;
        s Switch x p; a Add s:1 one; first Merge s a; t Switch first p; b Add t:1 one; second Merge t b";
    assert_eq!([0, 1].map(|p| run(text, &[p, 5])[0]), [5, 7]);
}

/// For each `i` below `n`, counts `j` up to `i`, and logs `j` if it is below `k`.
const LOOPS: &str = "n _Arg; k _Arg; zero Const =0; ni Invariant n @a; ki Invariant k @a;
    i0 Enter zero @a; i Merge i0 i1; more Less i ni; go LoopCond more; is Switch i go; it Identity is:1;
    one Const =1 ^it; start Const =0 ^it;
    kj Invariant ki @b; ij Invariant it @b; step Invariant one @b;
    j0 Enter start @b; j Merge j0 j1; again Less j ij; on LoopCond again; js Switch j on;
    small Less js:1 kj; s Switch js:1 small; log Log s:1; said Identity s:1 ^log; m Merge s said;
    jn Add m step; j1 NextIteration jn; je Exit js;
    in Add je one; i1 NextIteration in; end Exit is";

#[test]
fn loops_nest_and_hold_conditions() {
    assert_eq!(run(LOOPS, &[4, 2]), [0, 0, 1, 0, 1, 4]);
    assert_eq!(run(LOOPS, &[0, 2]), [0]);
}

#[test]
fn a_loop_in_a_branch_runs_only_with_it() {
    let text = "p _Arg; x _Arg; n _Arg; s Switch x p; limit Invariant n @a; e Enter s:1 @a; v Merge e next;
        more Less v limit; go LoopCond more; vs Switch v go; log Log v; twice Add vs:1 vs:1 ^log;
        next NextIteration twice; end Exit vs; m Merge s end";
    assert_eq!(run(text, &[0, 3, 10]), [3]);
    assert_eq!(run(text, &[1, 3, 10]), [3, 6, 12, 12]);
}

#[test]
fn what_cannot_be_converted_is_named() {
    let cases = [
        ("p _Arg; s Switch p p; dead Identity s:1", "\"dead\": its value is a result"),
        ("p _Arg; s Switch p p; both Add s s:1", "\"both\": its inputs come from branches"),
        ("p _Arg; q _Arg; s Switch p p; t Switch p q; m Merge s t:1", "\"m\": it must take one input from each"),
        ("p _Arg; s Switch p; m Merge s s:1", "\"s\": it takes 2 inputs"),
        ("p _Arg; e Enter p @a; x Exit e", "\"x\": it must take output 0"),
        ("p _Arg; e Enter p @a; v Merge e n; n NextIteration v; y Identity p ^n", "\"y\": its value is a result"),
        ("p _Arg; s Switch m p; m Merge s s:1", "a cycle"),
    ];
    for (text, expected) in cases {
        assert!(refusal(text).contains(expected), "{}", refusal(text));
    }
    let deep: String = (1..300).map(|n| format!("; s{n} Switch s{}:1 p", n - 1)).collect();
    assert!(refusal(&format!("p _Arg; s0 Switch p p{deep}")).contains("nested more than 256 deep"));
}

#[test]
fn rewired_graphs_are_converted_or_refused() {
    let mut random = fastrand::Rng::with_seed(1);
    let originals = [graph(NESTED), graph(LOOPS)];
    let mut converted = 0;
    for round in 0..4000 {
        let mut graph = originals[round % 2].clone();
        let count = graph.nodes.len();
        for _ in 0..random.usize(1..4) {
            let other = random.usize(..count);
            let node = &mut graph.nodes[random.usize(..count)];
            match (random.u8(..4), node.inputs.get_mut(random.usize(..2))) {
                (0, _) => node.op.clone_from(&originals[round % 2].nodes[other].op),
                (1, _) | (_, None) => node.controls.push(other),
                (_, Some(input)) => *input = Port { node: other, index: random.usize(..2) },
            }
        }
        if let Ok(function) = functionalize(&graph, &mut Library::default()) {
            assert!(function.schedule().is_ok() && function.nodes.iter().all(|node| !node.op.contains("Switch")));
            converted += 1;
        }
    }
    assert!((100..3900).contains(&converted), "{converted}");
}
