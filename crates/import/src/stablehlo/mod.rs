//! StableHLO to graphs of TensorFlow's ops, and of our own where those differ at the edges.
//!
//! Calls are inlined as they are met. A broadcast makes no node: an [`Array`] remembers along which axes it repeats, and
//! its users broadcast implicitly. Equal nodes are made once, so [`idioms`] can recognise an expression by writing it again.
//!
//! An op that has no translation becomes a node without a kernel, so that a load names all such ops at once.

mod arrays;
mod bodies;
mod call_module;
mod control;
mod convolution;
mod custom_calls;
mod elementwise;
mod graph;
mod idioms;
mod indexing;
mod linalg;
mod reductions;
mod shapes;
mod sizes;
mod slices;
mod sorting;
mod text;
mod view;
mod windows;

use chainrt_core::kernel::{KernelResult, bail, ensure};
use chainrt_dialect::limits::{MAX_IMPORTED_NODES, MAX_MODEL_NESTING};
use chainrt_dialect::{Attr, Block, Module, Name, Op, Value, ops};
use foldhash::HashMap;

use crate::graph::{Function, Port};
use arrays::Array;
use graph::Graph;
use view::{HloOp, Leaf, leaves};

pub(crate) use call_module::{CallModule, Translation};
pub(crate) use text::read;

/// What an op gives: the tensors of its results, in order. A tuple counts as its tensors, and a token as none.
type Arrays = KernelResult<Vec<Array>>;

/// The translation of one kind of op. It is given the tensors of the operands.
type Rule = for<'m> fn(&mut Translator<'m>, HloOp<'m>, &[Array]) -> Arrays;

/// What the op that holds a module says about it.
#[derive(Default)]
struct Setting {
    /// The value of `main`'s first argument, if that chooses among platforms.
    platform_index: Option<i64>,
    skips_shape_assertions: bool,
    /// The TensorFlow functions that the module can call.
    callbacks: Vec<String>,
}

/// Why a module cannot be translated.
struct Fault {
    /// The innermost op that was being translated.
    op: Op,
    message: String,
}

struct Translator<'m> {
    module: &'m Module,
    setting: &'m Setting,
    functions: HashMap<Name, Op>,
    graph: Graph,
    /// The tensors of each value that is in scope.
    values: HashMap<Value, Vec<Array>>,
    /// A large constant is made once, however often its function is inlined.
    constants: HashMap<Attr, crate::graph::Constant>,
    /// The functions that are being inlined, the outermost first.
    calls: Vec<Op>,
    /// How many calls and regions enclose the current op.
    depth: usize,
    op_count: usize,
    failed_op: Option<Op>,
    /// Makes the name of a branch or a loop that of no other function.
    add_function: &'m mut dyn FnMut(Function) -> String,
}

/// The function of a module that takes and gives the tensors of `function`.
fn translate(
    module: &Module,
    function: Op,
    setting: &Setting,
    add_function: &mut dyn FnMut(Function) -> String,
) -> Result<Function, Fault> {
    let named = |op| Some((module.symbol_name(op).filter(|_| module.is(op, ops::FUNC))?, op));
    let mut translator = Translator {
        module,
        setting,
        functions: module.children(module.root).filter_map(named).collect(),
        graph: Graph::default(),
        values: HashMap::default(),
        constants: HashMap::default(),
        calls: Vec::new(),
        depth: 0,
        op_count: 0,
        failed_op: None,
        add_function,
    };
    let outcome = translator.entry(function);
    outcome.map_err(|error| Fault { op: translator.failed_op.unwrap_or(function), message: error.to_string() })
}

impl<'m> Translator<'m> {
    fn entry(&mut self, function: Op) -> KernelResult<Function> {
        let name = self.module.symbol_name(function).map(|name| self.module.text(name)).unwrap_or_default();
        let mut parameters = view::parameters(self.module, function)?.into_iter();
        let mut arguments = Vec::new();
        if let Some(index) = self.setting.platform_index {
            let Some(leaf) = parameters.next().filter(|leaf| leaf.dims.is_empty()) else {
                bail!("a module for several platforms must first take the index of one")
            };
            arguments.push(Array::scalar(self.graph.integer(leaf.dtype, index), leaf.dtype));
        }
        self.graph.name = name.to_string();
        let scope = self.graph.open();
        let own = self.arguments(&parameters.collect::<Vec<_>>());
        let ports: Vec<Port> = own.iter().map(|argument| argument.port).collect();
        arguments.extend(own);
        let results = self.call(function, &arguments)?;
        let results = self.graph.all_full(&results);
        Ok(Function { name: name.into_owned(), ..self.graph.outline(&scope, &ports, &results) })
    }

    /// A new argument of the current graph for each type.
    fn arguments(&mut self, types: &[Leaf]) -> Vec<Array> {
        let argument = |leaf: &Leaf| {
            let port = self.graph.argument();
            self.graph.array(port, leaf.dtype, leaf.dims.iter().copied())
        };
        types.iter().map(argument).collect()
    }

    fn function_named(&self, symbol: Option<Attr>) -> KernelResult<Op> {
        let name = symbol.and_then(|symbol| self.module.as_symbol(symbol).or(self.module.as_name(symbol)));
        let Some(name) = name else { bail!("it names no function") };
        let Some(&function) = self.functions.get(&name) else {
            bail!("there is no function @{}", self.module.text(name))
        };
        Ok(function)
    }

    fn call(&mut self, function: Op, arguments: &[Array]) -> Arrays {
        ensure!(!self.calls.contains(&function), "the function is recursive, which is not supported");
        self.calls.push(function);
        let results = self.region(HloOp::new(self.module, function), 0, arguments);
        self.calls.pop();
        results
    }

    /// Translates one of an op's regions, and gives what it returns.
    fn region(&mut self, op: HloOp<'m>, index: usize, arguments: &[Array]) -> Arrays {
        ensure!(self.depth < MAX_MODEL_NESTING, "it lies within more than {MAX_MODEL_NESTING} calls and regions");
        let block = op.block(index)?;
        let data = &self.module[block];
        self.bind(data.arguments.iter().copied(), arguments.to_vec(), "argument")?;
        self.depth += 1;
        let outer_name = self.graph.name.clone();
        let results = self.block(block, &outer_name)?;
        self.graph.name = outer_name;
        self.depth -= 1;
        let defined = data.ops.iter().flat_map(|&op| self.module[op].results.iter());
        for value in data.arguments.iter().copied().chain(defined) {
            self.values.remove(&value);
        }
        Ok(results)
    }

    /// `scope` is the name of the op that the block belongs to, or that has called its function.
    fn block(&mut self, block: Block, scope: &str) -> Arrays {
        let module = self.module;
        for &op in &module[block].ops {
            let view = HloOp::new(module, op);
            let outcome = self.operands(op).and_then(|operands| match view.kind() {
                "return" | "func.return" => Ok(Some(operands)),
                _ => self.operation(view, &operands, scope).map(|()| None),
            });
            if outcome.is_err() {
                self.failed_op.get_or_insert(op);
            }
            if let Some(results) = outcome? {
                return Ok(results);
            }
        }
        bail!("one of its regions does not end in a return")
    }

    fn operands(&self, op: Op) -> Arrays {
        let mut arrays = Vec::new();
        for operand in &self.module[op].operands {
            let Some(known) = self.values.get(operand) else { bail!("it uses a value before its definition") };
            arrays.extend_from_slice(known);
        }
        Ok(arrays)
    }

    fn operation(&mut self, op: HloOp<'m>, operands: &[Array], scope: &str) -> KernelResult<()> {
        self.op_count += 1;
        ensure!(
            self.op_count.max(self.graph.len()) <= MAX_IMPORTED_NODES,
            "with its calls inlined, the model has more than the limit of {MAX_IMPORTED_NODES} nodes"
        );
        self.graph.name = op.node_name(scope);
        let first_node = self.graph.len();
        let rule = rule_for(op.kind()).unwrap_or(custom_calls::without_kernel);
        let results = rule(self, op, operands)?;
        if let Some(result) =
            results.first().filter(|result| result.port.node >= first_node && op.kind() != "func.call")
        {
            self.graph.take_name(result.port);
        }
        self.bind(op.results(), results, "result")
    }

    /// Shares tensors out among values, whose types they must have.
    fn bind(&mut self, values: impl Iterator<Item = Value>, arrays: Vec<Array>, noun: &str) -> KernelResult<()> {
        let mut arrays = arrays.into_iter();
        for (index, value) in values.enumerate() {
            let conform = |leaf: &Leaf| {
                let Some(array) = arrays.next() else { bail!("there is no tensor for {noun} {index}") };
                ensure!(leaf.admits(&array), "{noun} {index} is {}, but is declared as {leaf}", Leaf::of(&array));
                Ok(array.refined(leaf))
            };
            let own = leaves(self.module, self.module[value].ty)?.iter().map(conform).collect::<Arrays>()?;
            self.values.insert(value, own);
        }
        ensure!(arrays.len() == 0, "there are more tensors than {noun}s");
        Ok(())
    }
}

fn rule_for(kind: &str) -> Option<Rule> {
    let families = [
        control::rule_for,
        convolution::rule_for,
        custom_calls::rule_for,
        elementwise::rule_for,
        indexing::rule_for,
        linalg::rule_for,
        reductions::rule_for,
        shapes::rule_for,
        slices::rule_for,
        sorting::rule_for,
        windows::rule_for,
    ];
    families.into_iter().find_map(|family| family(kind))
}

/// The tensors of an op that has a fixed number of them.
fn exactly<const N: usize>(arrays: &[Array]) -> KernelResult<&[Array; N]> {
    let Ok(arrays) = arrays.try_into() else { bail!("it takes {N} tensors, but has {}", arrays.len()) };
    Ok(arrays)
}
