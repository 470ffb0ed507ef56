//! Sorts, and the greatest elements along an axis.

use chainrt_core::kernel::{AttrValue, KernelResult, bail, ensure};
use chainrt_core::tensor::{DType, DTypes};

use super::arrays::{Array, check_same_shapes};
use super::bodies::{Body, Source};
use super::graph::{Graph, int};
use super::sizes::Size;
use super::{Arrays, Rule, Translator, exactly};
use crate::graph::Port;

pub(super) fn rule_for(kind: &str) -> Option<Rule> {
    Some(match kind {
        "sort" => |this, op, operands| {
            let rank = operands.first().map_or(0, Array::rank) as i64;
            let axis = op.integer("dimension", Some(-1))?;
            ensure!((-rank..rank).contains(&axis), "its operands have no axis {axis}");
            this.sort(operands, axis.rem_euclid(rank) as usize, Source::Region(op, 0))
        },
        "chlo.top_k" => |this, op, operands| {
            let [x] = exactly(operands)?;
            this.graph.top_k(x, Size::Known(op.integer("k", None)?))
        },
        _ => return None,
    })
}

impl<'m> Translator<'m> {
    /// `inputs` have the axis, and so there is at least one.
    pub(super) fn sort(&mut self, inputs: &[Array], axis: usize, comparator: Source<'m>) -> Arrays {
        check_same_shapes(inputs)?;
        let pairs: Vec<DType> = inputs.iter().flat_map(|input| [input.dtype; 2]).collect();
        let body = self.body_of(&pairs, |this, scalars| this.inline_body(comparator, scalars))?;
        let graph = &mut self.graph;
        let ports = graph.all_full(inputs);
        let (others, order) = match keys(graph, &body, &ports) {
            Some(keys) => {
                let descending = keys.iter().map(|key| AttrValue::Bool(key.descends)).collect();
                (keys.iter().map(|key| key.port).collect(), vec![("descending", AttrValue::List(descending))])
            }
            None => (body.captures.clone(), body.attributes()?),
        };
        let attrs = [order, vec![("N", int(inputs.len())), ("axis", int(axis))]].concat();
        let first = graph.add("chainrt.Sort", &[ports, others].concat(), &attrs);
        let result =
            |(index, input): (usize, &Array)| Array::new(Port { index, ..first }, input.dtype, input.dims.clone());
        Ok(inputs.iter().enumerate().map(result).collect())
    }
}

struct Key {
    port: Port,
    descends: bool,
}

/// The keys that a comparator orders by, if it is `f(left) < f(right) or (f(left) == f(right) and ...)`.
fn keys(graph: &mut Graph, body: &Body, inputs: &[Port]) -> Option<Vec<Key>> {
    let nodes = &body.function.nodes;
    let operands = |op: &str, port: Port| {
        <[Port; 2]>::try_from(&nodes[port.node].inputs[..]).ok().filter(|_| nodes[port.node].op == op)
    };
    let &[mut rest] = &body.function.results[..] else { return None };
    if !body.is_elementwise() {
        return None;
    }
    let others: Vec<Port> = inputs.iter().map(|_| graph.argument()).collect();
    let [mixed, own, other] = [(inputs, &others[..]), (inputs, inputs), (&others, &others)].map(|(left, right)| {
        body.apply(graph, &left.iter().zip(right).flat_map(|(&left, &right)| [left, right]).collect::<Vec<_>>())
    });
    let key = |comparison: Port| {
        let descends = nodes[comparison.node].op == "Greater";
        let sides @ [left, right] = operands(if descends { "Greater" } else { "Less" }, comparison)?;
        // The left side must read only left elements, and the right side must be the same function of the right ones.
        let is_mirrored = mixed[left.node] == own[left.node] && mixed[right.node] == other[left.node];
        is_mirrored.then_some((Key { port: own[left.node], descends }, sides))
    };
    let mut keys = Vec::new();
    while let Some([first, tie]) = operands("LogicalOr", rest) {
        let (key, sides) = key(first)?;
        let [is_tied, later] = operands("LogicalAnd", tie)?;
        keys.push(Some(key).filter(|_| operands("Equal", is_tied) == Some(sides))?);
        rest = later;
    }
    keys.push(key(rest)?.0);
    Some(keys)
}

impl Graph {
    /// The `k` greatest along the last axis, in the total order, and their indices.
    pub fn top_k(&mut self, x: &Array, k: Size) -> KernelResult<Vec<Array>> {
        let Some((_, outer)) = x.dims.split_last() else { bail!("its operand must have an axis") };
        ensure!(x.is(DTypes::REALS.or(DTypes::BOOL)), "its operand has no order");
        let keys = if x.dtype == DType::Bool { self.cast(x, DType::U8) } else { self.total_order(x) };
        let inputs = [self.full(&keys), self.size_port(k)];
        let port = self.op("TopKV2", &inputs);
        let dims = [outer, &[k]].concat();
        let values = self.floats_in_order(&Array::new(port, keys.dtype, dims.clone()), x.dtype);
        Ok(vec![self.cast(&values, x.dtype), Array::new(Port { index: 1, ..port }, DType::I32, dims)])
    }
}
