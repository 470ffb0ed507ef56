//! What is in a picture, apart from where: boxes, and the lines between them.

use std::cmp::Reverse;

use chainrt_core::error::{Error, Result};
use chainrt_core::ir::signature::{Parameter, Role, Signature};
use chainrt_dialect::names::{bare_name, kernel_name, node_name};
use chainrt_dialect::views::{CreateOp, FuncOp};
use chainrt_dialect::{Module, Op, Type, Value};
use foldhash::{HashMap, HashSet};
use indexmap::{IndexMap, IndexSet};

use super::{DrawOptions, fold};
use crate::analysis::flow::{Analysis, Problem, Summary};
use crate::{Device, Lint};

const MAX_LABEL_LEN: usize = 44;
pub(super) const RACE_COLOUR: &str = "#d1242f";
pub(super) const TRANSFER_COLOUR: &str = "#c25b00";
pub(super) const LINE_COLOUR: &str = "#57606a";

#[derive(Debug)]
pub(super) struct Figure {
    pub title: String,
    /// Every line leads to later nodes.
    pub nodes: Vec<Node>,
    pub lines: Vec<Line>,
    /// Two nodes, or one twice, and what they race for.
    pub races: IndexSet<([usize; 2], String)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    /// An argument or a result.
    Port,
    Op,
    Folded,
}

#[derive(Debug)]
pub(super) struct Node {
    pub kind: Kind,
    pub labels: Vec<String>,
    pub device: Option<Device>,
}

/// One value on its way to all its users.
#[derive(Debug)]
pub(super) struct Line {
    pub from: usize,
    pub to: IndexSet<usize>,
    pub label: String,
    pub is_chain: bool,
    pub is_transfer: bool,
}

impl Node {
    pub fn colour(&self) -> &'static str {
        const CPUS: [&str; 4] = ["#ddf4ff", "#fff8c5", "#fbefff", "#ffe7d1"];
        const GPUS: [&str; 4] = ["#c9f5d3", "#b3ecec", "#e2f0a8", "#ffd6e8"];
        self.device.map_or("#f6f8fa", |device| {
            let palette = if device.is_gpu() { GPUS } else { CPUS };
            palette[usize::from(device.ordinal()) % palette.len()]
        })
    }
}

impl Figure {
    pub fn of(module: &Module, function: Op, options: &DrawOptions) -> Result<Self> {
        let assumed = &options.assumptions;
        let signature = Signature::of(module, function, &assumed.kernels);
        let analysis = Analysis::of(module, module.root, &assumed.kernels, assumed.device, Some(function));
        let body = FuncOp::of(module, function).and_then(|function| function.runnable_body());
        let summary = analysis.roots.iter().find(|summary| Some(summary.block) == body).ok_or_else(|| {
            Error::Invalid(format!("@{} is not one block that ends in a tfrt.return", signature.name()))
        })?;
        let title = printable(&format!("@{}", signature.name()));
        let figure = Self { title, nodes: Vec::new(), lines: Vec::new(), races: IndexSet::new() };
        let mut maker = Maker { module, summary, figure, sources: HashMap::default(), uses: Vec::new() };
        let (&terminator, ops) = module[summary.block].ops.split_last().expect("the block ends in a return");

        for (&argument, label) in module[summary.block].arguments.iter().zip(ports(&signature, true)) {
            let node = maker.add(Kind::Port, vec![label], None);
            maker.sources.insert(argument, node);
        }
        let boxes = maker.add_ops(ops, options);
        for (&result, label) in module[terminator].operands.iter().zip(ports(&signature, false)) {
            let node = maker.add(Kind::Port, vec![label], None);
            maker.uses.push((result, terminator, node));
        }
        maker.connect();
        for problem in summary.problems.iter().filter(|_| !assumed.allowed.contains(&Lint::Race)) {
            let (ops, touch) = match problem {
                Problem::Race { sites, .. } => (sites.map(|site| site.through), sites[0].touch),
                Problem::RaceWithin { op, sites, .. } => ([*op; 2], sites[0].touch),
                _ => continue,
            };
            if let ([Some(first), Some(second)], Some(id)) = (ops.map(|op| boxes.get(&op).copied()), touch.resource()) {
                let label = printable(&format!("race on {}", analysis.resources[id].describe(module)));
                maker.figure.races.insert(([first, second], label));
            }
        }
        Ok(maker.figure)
    }
}

/// The label of each argument, or each result.
fn ports(signature: &Signature, are_inputs: bool) -> impl Iterator<Item = String> {
    let (roles, named) = match are_inputs {
        true => (&signature.argument_roles, signature.inputs()),
        false => (&signature.result_roles, signature.outputs()),
    };
    let mut names = named.iter().map(Parameter::name);
    roles.iter().map(move |role| match role {
        Role::Tensor => names.next().unwrap_or_default().to_owned(),
        Role::Chain => "chain".to_owned(),
        Role::Allocator => "allocator".to_owned(),
        Role::Other(ty) => ty.clone(),
    })
}

/// On one short line. It is the end of a long name that tells it apart.
fn printable(text: &str) -> String {
    let is_unfit = |c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}');
    let skipped = text.chars().count().saturating_sub(MAX_LABEL_LEN);
    let kept = text.chars().skip(skipped).map(|c| if is_unfit(c) { char::REPLACEMENT_CHARACTER } else { c });
    (skipped > 0).then_some('…').into_iter().chain(kept).collect()
}

struct Maker<'a> {
    module: &'a Module,
    summary: &'a Summary,
    figure: Figure,
    sources: HashMap<Value, usize>,
    /// A value, the op that takes it, and that op's node.
    uses: Vec<(Value, Op, usize)>,
}

impl Maker<'_> {
    fn add(&mut self, kind: Kind, labels: Vec<String>, device: Option<Device>) -> usize {
        let labels = labels.iter().filter(|label| !label.is_empty()).map(|label| printable(label)).collect();
        self.figure.nodes.push(Node { kind, labels, device });
        self.figure.nodes.len() - 1
    }

    /// Gives the node of each op. Constants and weights are left out of a picture that is too large for all ops.
    fn add_ops(&mut self, ops: &[Op], options: &DrawOptions) -> HashMap<Op, usize> {
        let (module, is_small) = (self.module, ops.len() <= options.max_nodes);
        let is_constant = |op: Op| match &*kernel_name(module, op) {
            "get_resource" | "tfrt.new.chain" => true,
            name => module[op].operands.is_empty() && name.to_lowercase().contains("const"),
        };
        let ops: Vec<Op> = ops.iter().copied().filter(|&op| is_small || !is_constant(op)).collect();
        // An op without a name, such as a merge of chains, stays with the one before it.
        let mut last = "";
        let names: Vec<&str> = ops
            .iter()
            .map(|&op| {
                last = node_name(module, op).unwrap_or(last);
                last
            })
            .collect();
        let is_alone = |name: &str| options.unfolded.iter().any(|scope| name.contains(scope.as_str()));
        let mut boxes = HashMap::default();
        for run in fold::runs(&names, options.max_nodes.max(1), is_alone) {
            let devices = ops[run.clone()].iter().filter_map(|op| self.summary.devices.get(op).copied());
            let device = by_frequency(devices).first().copied();
            let node = match ops[run.clone()] {
                [only] => self.add(Kind::Op, self.describe(only), device),
                _ => self.add(Kind::Folded, self.summarize(&ops[run.clone()], &names[run.clone()]), device),
            };
            for &op in &ops[run] {
                boxes.insert(op, node);
                self.sources.extend(module[op].results.iter().map(|result| (result, node)));
                let operands = module.walk(op).flat_map(|inner| &module[inner].operands);
                self.uses.extend(operands.map(|&operand| (operand, op, node)));
            }
        }
        boxes
    }

    fn describe(&self, op: Op) -> Vec<String> {
        let module = self.module;
        let symbols = module.attrs(op).iter().filter_map(|entry| module.as_symbol(entry.1));
        let callees: Vec<String> = symbols.map(|name| format!("@{}", module.text(name))).collect();
        let ssa_name =
            module[op].results.iter().rev().find_map(|result| module[result].name).map(|name| module.text(name));
        let name = node_name(module, op).map(str::to_owned).or(ssa_name.map(|name| format!("%{name}")));
        let created = CreateOp::of(module, op).map(|create| create.name().into_owned());
        vec![kernel_name(module, op).into_owned(), created.or(name).unwrap_or_default(), callees.join(" ")]
    }

    fn summarize(&self, ops: &[Op], names: &[&str]) -> Vec<String> {
        let scope = names.iter().fold(names[0], |scope, name| fold::common_scope(scope, name));
        let ends = [names[0], names[names.len() - 1]].map(|name| name[scope.len()..].split('/').next().unwrap_or(""));
        let line = |op: &Op| self.module[*op].location.position.line;
        let title = match scope {
            "" if ends[0].is_empty() => format!("lines {} to {}", line(&ops[0]), line(&ops[ops.len() - 1])),
            "" => ends.join(" … "),
            _ => format!("{scope}…"),
        };
        let kinds = by_frequency(ops.iter().map(|&op| kernel_name(self.module, op)));
        let mut summary = format!("{} ops:", ops.len());
        for kind in kinds.iter().map(|kind| bare_name(kind)) {
            if summary.len() + kind.len() + 3 > MAX_LABEL_LEN {
                summary += " …";
                break;
            }
            summary += &format!(" {kind}");
        }
        vec![title, summary]
    }

    fn connect(&mut self) {
        let transfer = |problem: &Problem| match problem {
            Problem::Transfer(transfer) => Some(((transfer.value, transfer.op), (transfer.from, transfer.to))),
            _ => None,
        };
        let transfers: HashMap<_, _> = self.summary.problems.iter().filter_map(transfer).collect();
        let (mut lines, mut joined) = (IndexMap::<_, Line>::new(), HashSet::default());
        for &(value, op, to) in &self.uses {
            let Some(&from) = self.sources.get(&value).filter(|&&from| from < to) else { continue };
            let (is_chain, copy) = (self.module[value].ty == Type::CHAIN, transfers.get(&(value, op)));
            // Between folded boxes, one line of a kind stands for all.
            let is_folded = [from, to].iter().any(|&node| self.figure.nodes[node].kind == Kind::Folded);
            if is_folded && !joined.insert((from, to, is_chain, copy)) {
                continue;
            }
            let ty = self.summary.values.get(&value).and_then(|known| known.ty.as_ref()).map(ToString::to_string);
            let parts: Vec<String> = ty.into_iter().chain(copy.map(|(from, to)| format!("{from} → {to}"))).collect();
            let new = Line {
                from,
                to: IndexSet::new(),
                label: printable(&parts.join(", ")),
                is_chain,
                is_transfer: copy.is_some(),
            };
            lines.entry((value, copy)).or_insert(new).to.insert(to);
        }
        self.figure.lines = lines.into_values().collect();
    }
}

/// Each distinct item, the commonest first.
fn by_frequency<T: std::hash::Hash + Eq>(items: impl Iterator<Item = T>) -> Vec<T> {
    let mut counts = IndexMap::<T, usize>::new();
    items.for_each(|item| *counts.entry(item).or_default() += 1);
    counts.sort_by_cached_key(|_, &count| Reverse(count));
    counts.into_keys().collect()
}
