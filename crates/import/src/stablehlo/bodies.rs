//! The functions of scalars that reductions, scatters and sorts apply.

use chainrt_core::kernel::{AttrValue, KernelResult, bail, ensure};
use chainrt_core::tensor::DType;
use chainrt_dialect::Op;
use chainrt_dialect::names::qualified_name;

use super::arrays::Array;
use super::graph::{Graph, axes, text};
use super::view::HloOp;
use super::{Arrays, Translator};
use crate::graph::{Function, Port};

/// Where a body is written.
#[derive(Clone, Copy)]
pub(super) enum Source<'m> {
    Region(HloOp<'m>, usize),
    Function(Op),
}

pub(super) struct Body {
    /// It takes its own arguments and then the captures. Each node comes after its operands.
    pub function: Function,
    pub captures: Vec<Port>,
}

impl<'m> Translator<'m> {
    pub(super) fn argument_dtypes(&self, source: Source<'m>) -> KernelResult<Vec<DType>> {
        let leaves = match source {
            Source::Region(op, index) => op.argument_leaves(index)?,
            Source::Function(function) => HloOp::new(self.module, function).argument_leaves(0)?,
        };
        Ok(leaves.iter().map(|leaf| leaf.dtype).collect())
    }

    pub(super) fn inline_body(&mut self, source: Source<'m>, arguments: &[Array]) -> Arrays {
        match source {
            Source::Region(op, index) => self.region(op, index, arguments),
            Source::Function(function) => self.call(function, arguments),
        }
    }

    pub(super) fn body(&mut self, source: Source<'m>) -> KernelResult<Body> {
        self.body_of(&self.argument_dtypes(source)?, |this, arguments| this.inline_body(source, arguments))
    }

    /// The body that `fill` computes from scalars of these dtypes.
    pub(super) fn body_of(
        &mut self,
        dtypes: &[DType],
        fill: impl FnOnce(&mut Self, &[Array]) -> Arrays,
    ) -> KernelResult<Body> {
        let scope = self.graph.open();
        let arguments: Vec<Array> = dtypes.iter().map(|&dtype| Array::scalar(self.graph.argument(), dtype)).collect();
        let results = fill(self, &arguments)?;
        ensure!(results.iter().all(|result| result.rank() == 0), "its body must give scalars");
        ensure!(!self.graph.has_effects(&scope), "its body has effects");
        let [own, results] = [arguments, results].map(|arrays| self.graph.all_full(&arrays));
        let captures = self.graph.captures(&scope, &results);
        let function = self.graph.outline(&scope, &[own, captures.clone()].concat(), &results);
        self.graph.close(scope);
        Ok(Body { function, captures })
    }
}

impl Body {
    /// The op that the body is, if it only applies one to its two arguments.
    pub fn only_op(&self) -> Option<&str> {
        let ([_, _, node], &[Port { node: 2, .. }]) = (&self.function.nodes[..], &self.function.results[..]) else {
            return None;
        };
        let operands: Vec<usize> = node.inputs.iter().map(|input| input.node).collect();
        (self.captures.is_empty() && matches!(operands[..], [0, 1] | [1, 0])).then_some(&node.op)
    }

    /// The attributes `body` and `body_results`, which the kernels read.
    pub fn attributes(&self) -> KernelResult<Vec<(&'static str, AttrValue)>> {
        let numbers = |ports: &[Port]| axes(&ports.iter().map(|port| port.node).collect::<Vec<_>>());
        let mut steps = Vec::new();
        for node in &self.function.nodes[self.function.arguments.len()..] {
            let mut attrs: Vec<(&str, AttrValue)> =
                node.attrs.iter().map(|(name, value)| (name, value.clone())).collect();
            if let Some(value) = &node.value {
                let Ok(tensor) = value.get() else { bail!("a constant of its body cannot be read") };
                attrs.push(("value", AttrValue::Tensor(tensor.clone())));
            }
            let attrs = attrs.into_iter().map(|(name, value)| AttrValue::List(vec![text(name), value])).collect();
            steps.push(AttrValue::List(vec![
                text(&qualified_name(&node.op)),
                numbers(&node.inputs),
                AttrValue::List(attrs),
            ]));
        }
        Ok(vec![("body", AttrValue::List(steps)), ("body_results", numbers(&self.function.results))])
    }

    /// Adds the body's nodes to a graph, with these tensors for its own arguments. Gives the tensor of each node.
    pub fn apply(&self, graph: &mut Graph, arguments: &[Port]) -> Vec<Port> {
        let mut ports = [arguments, &self.captures].concat();
        for node in &self.function.nodes[ports.len()..] {
            let inputs: Vec<Port> =
                node.inputs.iter().map(|input| Port { index: input.index, ..ports[input.node] }).collect();
            let attrs: Vec<_> = node.attrs.iter().map(|(name, value)| (name, value.clone())).collect();
            ports.push(match node.value.as_ref().and_then(|value| value.get().ok()) {
                Some(tensor) => graph.constant(tensor.clone()),
                None => graph.node(&node.op, &inputs, &attrs),
            });
        }
        ports
    }

    pub fn results(&self, ports: &[Port]) -> Vec<Port> {
        self.function.results.iter().map(|result| ports[result.node]).collect()
    }

    /// Whether each node works on each element alone, as far as its op's name shows.
    pub fn is_elementwise(&self) -> bool {
        const OTHERS: [&str; 5] = ["Pack", "Reshape", "BroadcastTo", "Case", "While"];
        let is_scalar =
            |node: &crate::graph::Node| node.value.as_ref().is_none_or(|it| it.get().is_ok_and(|it| it.rank() == 0));
        self.function.nodes.iter().all(|node| is_scalar(node) && !OTHERS.contains(&&*node.op))
    }
}
