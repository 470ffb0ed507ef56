//! The rules of SSA form: terminators come last, definitions dominate uses, and isolated regions are closed.

use foldhash::HashMap;
use petgraph::algo::dominators::{self, Dominators};
use petgraph::graphmap::DiGraphMap;

use super::{Violation, violation};
use crate::ops::{self, Effects};
use crate::{Block, Definition, Module, Op, Position, Region, Value};

/// A block that encloses the op being checked.
struct Enclosing {
    block: Block,
    region: Region,
    /// Whether its ops must follow the definitions that they use. In a graph region they need not.
    ordered: bool,
    /// The level of the innermost region that is isolated from above.
    barrier: usize,
}

struct Checker<'a> {
    module: &'a Module,
    violations: &'a mut Vec<Violation>,
    enclosing: Vec<Enclosing>,
    /// For each value: its block, and whether the walk has passed its definition.
    values: Vec<(Option<Block>, bool)>,
    /// For each block of an enclosing region: that region's index in `enclosing`.
    levels: Vec<Option<usize>>,
    /// The dominator tree of each region that has several blocks.
    dominators: HashMap<Region, Dominators<Block>>,
}

pub(super) fn check(module: &Module, violations: &mut Vec<Violation>) {
    let values = vec![(None, false); module.value_count()];
    let levels = vec![None; module.block_count()];
    Checker { module, violations, enclosing: Vec::new(), values, levels, dominators: HashMap::default() }
        .visit(module.root);
}

impl Checker<'_> {
    /// Recurses once for each level of regions, whose depth every reader limits.
    fn visit(&mut self, op: Op) {
        let module = self.module;
        if let Some(fault) =
            module[op].operands.iter().enumerate().find_map(|(index, &value)| self.check_use(op, index, value))
        {
            self.violations.push(fault);
        }
        for &region in &module[op].regions {
            self.visit_region(op, region);
        }
        for result in module[op].results.iter() {
            self.values[result.index()].1 = true;
        }
    }

    fn visit_region(&mut self, owner: Op, region: Region) {
        let module = self.module;
        let blocks = &module[region];
        let level = self.enclosing.len();
        let registered = module[owner].def.is_some_and(|def| !def.regions.is_empty());
        let ordered = blocks.len() > 1 || (registered && !module.is(owner, ops::MODULE));
        let barrier = if registered { level } else { self.enclosing.last().map_or(0, |outer| outer.barrier) };
        for &block in blocks {
            self.levels[block.index()] = Some(level);
            for &argument in &module[block].arguments {
                self.values[argument.index()] = (Some(block), true);
            }
            for result in module[block].ops.iter().flat_map(|&op| module[op].results.iter()) {
                self.values[result.index()] = (Some(block), false);
            }
        }
        if blocks.len() > 1 {
            self.dominators.insert(region, dominators_of(module, blocks));
        }
        for &block in blocks {
            self.enclosing.push(Enclosing { block, region, ordered, barrier });
            for (index, &op) in module[block].ops.iter().enumerate() {
                self.check_position(op, blocks[0], index + 1 == module[block].ops.len());
                self.visit(op);
            }
            self.enclosing.pop();
        }
        for &block in blocks {
            self.levels[block.index()] = None;
        }
    }

    fn check_position(&mut self, op: Op, entry: Block, is_last: bool) {
        let operation = &self.module[op];
        let terminates =
            !operation.successors.is_empty() || operation.def.is_some_and(|def| def.effects == Effects::Terminator);
        if terminates && !is_last {
            self.violations.push(violation(self.module, op, "must be the last operation in the parent block"));
        } else if operation.successors.contains(&entry) {
            self.violations.push(violation(
                self.module,
                op,
                "branches to the entry block, which may not have predecessors",
            ));
        }
    }

    fn check_use(&self, op: Op, index: usize, value: Value) -> Option<Violation> {
        let (home, passed) = self.values[value.index()];
        let level = home.and_then(|home| self.levels[home.index()]);
        if level.zip(self.enclosing.last()).is_some_and(|(level, innermost)| level < innermost.barrier) {
            return Some(violation(self.module, op, "using value defined outside the region"));
        }
        let dominates = home.zip(level).is_some_and(|(home, level)| {
            let around = &self.enclosing[level];
            if around.block == home {
                return passed || !around.ordered;
            }
            // Anything goes in a block that cannot be reached.
            self.dominators[&around.region]
                .dominators(around.block)
                .is_none_or(|mut above| above.any(|block| block == home))
        });
        (!dominates).then(|| Violation {
            position: self.module[op].location.position,
            message: format!("operand #{index} does not dominate this use"),
            note: self.position_of(value).map(|position| (position, "operand defined here".to_owned())),
        })
    }

    fn position_of(&self, value: Value) -> Option<Position> {
        match self.module[value].definition {
            Definition::Result(op) => Some(self.module[op].location.position),
            Definition::Argument(block) => {
                let block = &self.module[block];
                Some(block.argument_locations[block.arguments.iter().position(|&argument| argument == value)?].position)
            }
            Definition::Placeholder => None,
        }
    }
}

fn dominators_of(module: &Module, blocks: &[Block]) -> Dominators<Block> {
    let mut graph = DiGraphMap::<Block, ()>::new();
    for &block in blocks {
        graph.add_node(block);
        for &successor in module[block].ops.iter().flat_map(|&op| &module[op].successors) {
            graph.add_edge(block, successor, ());
        }
    }
    dominators::simple_fast(&graph, blocks[0])
}
