//! TensorFlow 1's control flow, to `If`, `Case` and `While` nodes.
//!
//! A `Switch` gives a value on one output and leaves the others dead. Whatever uses something dead is dead too, until
//! a `Merge` picks the input that is not. A loop is a frame, which values `Enter` and `Exit`. So the structure is
//! implicit, and is recovered in three passes: [`scopes`] finds when each node runs, [`statements`] finds which nodes
//! belong together, and [`outline`] moves them into functions.

mod outline;
mod scopes;
mod statements;
#[cfg(test)]
mod tests;

use super::error::Imported;
use super::graph::{Function, Node, NodeId};
use super::library::Library;
use scopes::Scopes;

/// The part that a node plays in control flow.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Plain,
    Switch,
    Merge,
    /// The first value of a loop variable.
    Enter,
    Invariant,
    /// The `Merge` of a loop variable's first and next values.
    Variable,
    LoopCond,
    /// Sends a loop variable to the body or to its `Exit`.
    LoopSwitch,
    NextIteration,
    Exit,
}

impl Role {
    fn of(node: &Node, graph: &Function) -> Imported<Self> {
        let takes = |op| node.inputs.iter().any(|input| plain_op(&graph.nodes[input.node]) == op);
        let (role, arity) = match plain_op(node) {
            "Switch" if takes("LoopCond") => (Self::LoopSwitch, 2),
            "Switch" | "_SwitchN" => (Self::Switch, 2),
            "Merge" if takes("NextIteration") => (Self::Variable, 2),
            "Merge" => (Self::Merge, node.inputs.len().max(1)),
            "Enter" => match node.attrs.get_or("is_constant", false).map_err(|error| node.error(error))? {
                true => (Self::Invariant, 1),
                false => (Self::Enter, 1),
            },
            "LoopCond" => (Self::LoopCond, 1),
            "NextIteration" => (Self::NextIteration, 1),
            "Exit" => (Self::Exit, 1),
            _ => return Ok(Self::Plain),
        };
        if node.inputs.len() != arity {
            return Err(node.error(format_args!("it takes {arity} inputs, but has {}", node.inputs.len())));
        }
        Ok(role)
    }
}

/// Each of these ops has a twin that hands on a reference variable.
fn plain_op(node: &Node) -> &str {
    node.op.strip_prefix("Ref").unwrap_or(&node.op)
}

/// An equivalent of `function` that has no dead tensors and no frames. Its branches and loops go into `library`.
pub(super) fn functionalize(function: &Function, library: &mut Library) -> Imported<Function> {
    let is_control_flow = |node| {
        matches!(plain_op(node), "Switch" | "_SwitchN" | "Merge" | "Enter" | "LoopCond" | "NextIteration" | "Exit")
    };
    if !function.nodes.iter().any(is_control_flow) {
        return Ok(function.clone());
    }
    let convert = |graph: &Function| outline::outline(graph, &Scopes::new(graph)?);
    let outlined = convert(function).or_else(|_| convert(&with_private_pivots(function)))?;
    Ok(outlined.register(library))
}

/// Gives each user its own copy of a pivot, the `Identity` of a `Switch` that makes a branch's constants wait, and of
/// such a constant. An optimiser shares these among all conditions on one predicate, which then look like a single
/// one that needs its own results.
fn with_private_pivots(graph: &Function) -> Function {
    let is_pivot = |id: NodeId| match &graph.nodes[id] {
        Node { op, inputs, controls, .. } if op == "Identity" && controls.is_empty() => {
            matches!(inputs[..], [input] if graph.nodes[input.node].op == "Switch")
        }
        _ => false,
    };
    let mut private = graph.clone();
    let mut copy = |id: NodeId| {
        let node = &graph.nodes[id];
        match node.controls[..] {
            [] if is_pivot(id) => private.add(node.clone()),
            [pivot] if node.op == "Const" && node.inputs.is_empty() && is_pivot(pivot) => {
                let controls = vec![private.add(graph.nodes[pivot].clone())];
                private.add(Node { controls, ..node.clone() })
            }
            _ => id,
        }
    };
    let mut users = graph.nodes.clone();
    for user in &mut users {
        user.inputs.iter_mut().for_each(|input| input.node = copy(input.node));
        user.controls.iter_mut().for_each(|control| *control = copy(*control));
    }
    private.nodes.splice(..users.len(), users);
    private
}
