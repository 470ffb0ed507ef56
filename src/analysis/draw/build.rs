//! Making the figures of a function and of the blocks that it runs: a box for each op or run of ops, and a line for each value.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::hash::Hash;

use chainrt_core::error::{Error, Result};
use chainrt_core::ir::signature::{Parameter, Role, Signature};
use chainrt_dialect::names::{bare_name, kernel_name, node_name, place_name};
use chainrt_dialect::views::{CreateOp, ExecuteOp, FuncOp};
use chainrt_dialect::{Module, Op, Type, Value};
use chainrt_syntax::spell_type;
use foldhash::{HashMap, HashSet};
use indexmap::{IndexMap, IndexSet};

use super::figure::{Caller, Figure, Kind, Line, Node, Race};
use super::{DrawOptions, fold};
use crate::analysis::flow::{Analysis, Callee, Problem, Summary};
use crate::{Device, Lint};

const MAX_LABEL_LEN: usize = 44;
/// The most blocks in one picture. Those that are nearest to the function are drawn.
const MAX_FIGURES: usize = 16;

/// A block that is to be drawn.
struct Subject<'a> {
    summary: &'a Summary,
    title: String,
    caller: Option<Caller>,
    argument_labels: Vec<String>,
    result_labels: Vec<String>,
}

pub(super) fn figures(module: &Module, function: Op, options: &DrawOptions) -> Result<Vec<Figure>> {
    let assumed = &options.assumptions;
    let signature = Signature::of(module, function, &assumed.kernels);
    let analysis = Analysis::keeping_values(module, &assumed.kernels, assumed.device, Some(function));
    let body = FuncOp::of(module, function).and_then(|function| function.runnable_body());
    let Some(summary) = analysis.roots.iter().find(|summary| Some(summary.block) == body) else {
        return Err(Error::Invalid(format!("@{} is not one block that ends in a tfrt.return", signature.name())));
    };
    let mut waiting = VecDeque::from([Subject {
        summary,
        title: printable(&format!("@{}", signature.name())),
        caller: None,
        argument_labels: port_labels(&signature.argument_roles, signature.inputs()).collect(),
        result_labels: port_labels(&signature.result_roles, signature.outputs()).collect(),
    }]);
    let mut drawn = HashSet::from_iter([summary.block]);
    let mut figures = Vec::new();
    while let Some(subject) = waiting.pop_front() {
        let builder = FigureBuilder::of(module, options, &subject);
        for callee in &subject.summary.callees {
            let own_box = builder.node_of_op.get(&callee.op).filter(|&&node| builder.nodes[node].kind == Kind::Op);
            if let Some(&node) = own_box
                && drawn.len() < MAX_FIGURES
                && drawn.insert(callee.summary.block)
            {
                waiting.push_back(inner_subject(module, callee, Caller { figure: figures.len(), node }));
            }
        }
        let lines = builder.lines();
        let races = if assumed.allowed.contains(&Lint::Race) { IndexSet::new() } else { builder.races(&analysis) };
        figures.push(Figure { title: subject.title, caller: subject.caller, nodes: builder.nodes, lines, races });
    }
    Ok(figures)
}

fn inner_subject<'a>(module: &Module, callee: &'a Callee, caller: Caller) -> Subject<'a> {
    let Callee { op, ref summary, .. } = *callee;
    let function = module.children(module.root).find(|&function| module.body(function) == Some(summary.block));
    let region = module[op].regions.iter().position(|&region| module[region].contains(&summary.block));
    let name = match (function.and_then(|function| module.symbol_name(function)), region.zip(module[op].def)) {
        (Some(name), _) => format!("@{}", module.text(name)),
        (None, Some((index, def))) => def.regions[index].to_owned(),
        (None, None) => "body".to_owned(),
    };
    let label = |&value: &Value| match (module[value].ty, module[value].name) {
        (Type::CHAIN, _) => "chain".to_owned(),
        (_, Some(name)) => module.text(name).into_owned(),
        (ty, None) => spell_type(module, ty),
    };
    let block = &module[summary.block];
    let returned = block.ops.last().map_or(&[][..], |&terminator| &module[terminator].operands);
    Subject {
        summary,
        title: format!(
            "{}, run by {} ({})",
            printable(&name),
            kernel_name(module, op),
            printable(&place_name(module, op))
        ),
        caller: Some(caller),
        argument_labels: block.arguments.iter().map(label).collect(),
        result_labels: returned.iter().map(label).collect(),
    }
}

/// A label for each of a function's arguments or results. `tensors` are those among them that are tensors.
fn port_labels(roles: &[Role], tensors: &[Parameter]) -> impl Iterator<Item = String> {
    let mut names = tensors.iter().map(Parameter::name);
    roles.iter().map(move |role| match role {
        Role::Tensor => names.next().unwrap_or_default().to_owned(),
        Role::Chain => "chain".to_owned(),
        Role::Allocator => "allocator".to_owned(),
        Role::Other(ty) => ty.clone(),
    })
}

/// `text` on one short line. A long one loses its start, since it is the end of a name that tells it apart.
fn printable(text: &str) -> String {
    let is_unfit = |c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}');
    let skipped = text.chars().count().saturating_sub(MAX_LABEL_LEN);
    let mut line = String::from(if skipped > 0 { "…" } else { "" });
    line.extend(text.chars().skip(skipped).map(|c| if is_unfit(c) { char::REPLACEMENT_CHARACTER } else { c }));
    line
}

/// `op`, which is drawn in `node`, takes `value`.
struct Use {
    value: Value,
    op: Op,
    node: usize,
}

/// The devices that a value is copied between.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Route {
    from: Device,
    to: Device,
}

struct FigureBuilder<'a> {
    module: &'a Module,
    options: &'a DrawOptions,
    summary: &'a Summary,
    nodes: Vec<Node>,
    node_of_op: HashMap<Op, usize>,
    /// The node that defines each value.
    node_of_value: HashMap<Value, usize>,
    uses: Vec<Use>,
}

impl<'a> FigureBuilder<'a> {
    /// Adds the nodes of a block: its arguments, its ops and its results.
    fn of(module: &'a Module, options: &'a DrawOptions, subject: &Subject<'a>) -> Self {
        let mut builder = Self {
            module,
            options,
            summary: subject.summary,
            nodes: Vec::new(),
            node_of_op: HashMap::default(),
            node_of_value: HashMap::default(),
            uses: Vec::new(),
        };
        let block = &module[subject.summary.block];
        let (&terminator, ops) = block.ops.split_last().expect("the block ends in a return");
        for (&argument, label) in block.arguments.iter().zip(&subject.argument_labels) {
            let node = builder.add_node(Kind::Port, std::slice::from_ref(label), None);
            builder.node_of_value.insert(argument, node);
        }
        builder.add_ops(ops);
        for (&value, label) in module[terminator].operands.iter().zip(&subject.result_labels) {
            let node = builder.add_node(Kind::Port, std::slice::from_ref(label), None);
            builder.uses.push(Use { value, op: terminator, node });
        }
        builder
    }

    /// Gives the index of the new node.
    fn add_node(&mut self, kind: Kind, labels: &[String], device: Option<Device>) -> usize {
        let labels = labels.iter().filter(|label| !label.is_empty()).map(|label| printable(label)).collect();
        self.nodes.push(Node { kind, labels, device });
        self.nodes.len() - 1
    }

    /// Adds a box for each op. If they are too many, constants and weights are left out, and the rest are folded.
    fn add_ops(&mut self, ops: &[Op]) {
        let options = self.options;
        let all_fit = ops.len() <= options.max_nodes;
        let ops: Vec<Op> = ops.iter().copied().filter(|&op| all_fit || !self.is_constant_or_weight(op)).collect();
        // An op without a name, such as a merge of chains, stays with the one before it.
        let mut names = Vec::<&str>::new();
        for &op in &ops {
            names.push(node_name(self.module, op).or(names.last().copied()).unwrap_or(""));
        }
        let is_alone = |name: &str| options.unfolded.iter().any(|scope| name.contains(scope.as_str()));
        for run in fold::runs(&names, options.max_nodes.max(1), is_alone) {
            self.add_box(&ops[run.clone()], &names[run]);
        }
    }

    fn is_constant_or_weight(&self, op: Op) -> bool {
        let module = self.module;
        let takes_nothing = module[op].operands.is_empty();
        if let Some(execute) = ExecuteOp::of(module, op) {
            let def = self.options.assumptions.kernels.get(&execute.name());
            return takes_nothing && def.is_some_and(|def| def.is_constant);
        }
        // The dialects spell their constants `const_dense_tensor`, `tfrt.constant.i32` and so on.
        match &*kernel_name(module, op) {
            "get_resource" | "tfrt.new.chain" => true,
            name => takes_nothing && name.to_lowercase().contains("const"),
        }
    }

    /// Adds one box for `ops`, whose nodes in the model have these `names`.
    fn add_box(&mut self, ops: &[Op], names: &[&str]) {
        let module = self.module;
        let devices = ops.iter().filter_map(|op| self.summary.devices.get(op).copied());
        let device = by_frequency(devices).first().copied();
        let node = match *ops {
            [only] => self.add_node(Kind::Op, &self.op_labels(only), device),
            _ => self.add_node(Kind::Folded, &[self.folded_title(ops, names), self.folded_contents(ops)], device),
        };
        for &op in ops {
            self.node_of_op.insert(op, node);
            self.node_of_value.extend(module[op].results.iter().map(|result| (result, node)));
            let operands = module.walk(op).flat_map(|inner| &module[inner].operands);
            self.uses.extend(operands.map(|&value| Use { value, op, node }));
        }
    }

    /// The lines in the box of one op: its kind, its name, and the functions that it calls.
    fn op_labels(&self, op: Op) -> [String; 3] {
        let module = self.module;
        let name = if let Some(create) = CreateOp::of(module, op) {
            create.name().into_owned()
        } else if let Some(node) = node_name(module, op) {
            node.to_owned()
        } else if let Some(ssa_name) = module[op].results.iter().rev().find_map(|result| module[result].name) {
            format!("%{}", module.text(ssa_name))
        } else {
            String::new()
        };
        let symbols = module.attrs(op).iter().filter_map(|&(_, attr)| module.as_symbol(attr));
        let callees: Vec<String> = symbols.map(|name| format!("@{}", module.text(name))).collect();
        [kernel_name(module, op).into_owned(), name, callees.join(" ")]
    }

    /// The scope that all the `names` share; or else their first and last scopes; or else the ops' lines.
    fn folded_title(&self, ops: &[Op], names: &[&str]) -> String {
        let shared = names.iter().fold(names[0], |scope, name| fold::common_scope(scope, name));
        if !shared.is_empty() {
            return format!("{shared}…");
        }
        let last = ops.len() - 1;
        let outer_scope = |index: usize| names[index].split('/').next().unwrap_or("");
        if outer_scope(0).is_empty() {
            let line = |index: usize| self.module[ops[index]].location.position.line;
            format!("lines {} to {}", line(0), line(last))
        } else {
            format!("{} … {}", outer_scope(0), outer_scope(last))
        }
    }

    /// The number of `ops`, and as many of their kinds as fit, the commonest first.
    fn folded_contents(&self, ops: &[Op]) -> String {
        let mut label = format!("{} ops:", ops.len());
        for kind in by_frequency(ops.iter().map(|&op| kernel_name(self.module, op))) {
            let kind = bare_name(&kind);
            if label.len() + kind.len() + 3 > MAX_LABEL_LEN {
                label += " …";
                break;
            }
            label += &format!(" {kind}");
        }
        label
    }

    /// One line for each value, and another for each way in which it is copied between devices.
    fn lines(&self) -> Vec<Line> {
        let mut routes = HashMap::<(Value, Op), Route>::default();
        for problem in &self.summary.problems {
            if let Problem::Transfer(transfer) = problem {
                routes.insert((transfer.value, transfer.op), Route { from: transfer.from, to: transfer.to });
            }
        }
        let mut lines = IndexMap::<(Value, Option<Route>), Line>::new();
        let mut drawn_at_folded = HashSet::default();
        for &Use { value, op, node: to } in &self.uses {
            let Some(&from) = self.node_of_value.get(&value).filter(|&&from| from < to) else { continue };
            let is_chain = self.module[value].ty == Type::CHAIN;
            let route = routes.get(&(value, op)).copied();
            // To or from a folded box, one line of a kind stands for all.
            let is_folded = self.nodes[from].kind == Kind::Folded || self.nodes[to].kind == Kind::Folded;
            if is_folded && !drawn_at_folded.insert((from, to, is_chain, route)) {
                continue;
            }
            let line = lines.entry((value, route)).or_insert_with(|| {
                let label = self.line_label(value, route);
                Line { from, to: IndexSet::new(), label, is_chain, is_transfer: route.is_some() }
            });
            line.to.insert(to);
        }
        lines.into_values().collect()
    }

    fn line_label(&self, value: Value, route: Option<Route>) -> String {
        let mut parts = Vec::new();
        if let Some(ty) = self.summary.values.get(&value).and_then(|known| known.ty.as_ref()) {
            // A predicate keeps what is known of its tensor, but is no tensor.
            parts.push(if self.module[value].ty == Type::I1 { "i1".to_owned() } else { ty.to_string() });
        }
        if let Some(Route { from, to }) = route {
            parts.push(format!("{from} → {to}"));
        }
        printable(&parts.join(", "))
    }

    /// The races whose ops are both in the picture.
    fn races(&self, analysis: &Analysis) -> IndexSet<Race> {
        let race = |problem: &Problem| {
            let (ops, touch) = match *problem {
                Problem::Race { sites: [first, second], .. } => ([first.through, second.through], first.touch),
                Problem::RaceWithin { op, sites: [first, _], .. } => ([op, op], first.touch),
                _ => return None,
            };
            let nodes = [*self.node_of_op.get(&ops[0])?, *self.node_of_op.get(&ops[1])?];
            let resource = analysis.resources[touch.resource()?].describe(self.module);
            Some(Race { nodes, label: printable(&format!("race on {resource}")) })
        };
        self.summary.problems.iter().filter_map(race).collect()
    }
}

/// Each distinct item, the commonest first.
fn by_frequency<T: Hash + Eq>(items: impl Iterator<Item = T>) -> Vec<T> {
    let mut counts = IndexMap::<T, usize>::new();
    for item in items {
        *counts.entry(item).or_default() += 1;
    }
    counts.sort_by_cached_key(|_, &count| Reverse(count));
    counts.into_keys().collect()
}
