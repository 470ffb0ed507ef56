//! The graph that a translation adds to. The nodes of a region come after all others, until they are cut out of it.

use chainrt_core::kernel::{AttrValue, Attrs};
use chainrt_core::tensor::{DType, DTypes, Tensor};
use foldhash::fast::RandomState;
use indexmap::{IndexMap, IndexSet};

use super::sizes::Size;
use crate::graph::{ARGUMENT, Constant, Function, Node, NodeId, Port};

/// Equal constants of up to this many elements are one node, and their values can be looked at.
pub(super) const SMALL: usize = 64;

const CONST: &str = "Const";

/// The attributes of a node that is to be made.
pub(super) type NewAttrs<'a> = &'a [(&'a str, AttrValue)];

pub(super) fn int(value: usize) -> AttrValue {
    AttrValue::Int(value as i64)
}

pub(super) fn ints(values: impl IntoIterator<Item = i64>) -> AttrValue {
    AttrValue::List(values.into_iter().map(AttrValue::Int).collect())
}

pub(super) fn axes(axes: &[usize]) -> AttrValue {
    ints(axes.iter().map(|&axis| axis as i64))
}

pub(super) fn text(text: &str) -> AttrValue {
    AttrValue::String(text.into())
}

/// What makes two nodes compute the same.
#[derive(PartialEq, Eq, Hash)]
enum Expression {
    Op(String, Vec<Port>, String),
    Constant(DType, Vec<usize>, Vec<u8>),
}

/// Where a region's nodes and effects start.
pub(super) struct Scope {
    first_node: NodeId,
    first_effect: usize,
}

#[derive(Default)]
pub(super) struct Graph {
    function: Function,
    /// The node of each expression, in the order of the nodes.
    expressions: IndexMap<Expression, NodeId, RandomState>,
    /// The sizes of each node's first operand, for the nodes that a later one may see through.
    operand_dims: Vec<Option<Vec<Size>>>,
    /// The name of the op that is being translated.
    pub name: String,
}

impl Graph {
    pub fn len(&self) -> usize {
        self.function.nodes.len()
    }

    /// Adds a node that is shared with no other.
    pub fn add(&mut self, op: &str, inputs: &[Port], attrs: NewAttrs<'_>) -> Port {
        let mut node = Node::new(format!("{}/{op}", self.name), op, inputs.to_vec());
        node.attrs = attrs.iter().fold(Attrs::default(), |mut attrs, (name, value)| {
            attrs.set(name, value.clone());
            attrs
        });
        self.operand_dims.push(None);
        Port { node: self.function.add(node), index: 0 }
    }

    /// The first result of a pure op. No attribute holds a tensor.
    pub fn node(&mut self, op: &str, inputs: &[Port], attrs: NewAttrs<'_>) -> Port {
        let expression = Expression::Op(op.to_owned(), inputs.to_vec(), format!("{attrs:?}"));
        self.shared(expression, |graph| graph.add(op, inputs, attrs))
    }

    pub fn op(&mut self, op: &str, inputs: &[Port]) -> Port {
        self.node(op, inputs, &[])
    }

    fn shared(&mut self, expression: Expression, make: impl FnOnce(&mut Self) -> Port) -> Port {
        let node = self.expressions.get(&expression).copied().unwrap_or_else(|| {
            let node = make(self).node;
            self.expressions.insert(expression, node);
            node
        });
        Port { node, index: 0 }
    }

    pub fn argument(&mut self) -> Port {
        self.add(ARGUMENT, &[], &[])
    }

    /// Makes a node run although nothing needs its results.
    pub fn keep(&mut self, port: Port) {
        self.function.effects.push(port.node);
    }

    /// Gives a node the name of the op that is being translated.
    pub fn take_name(&mut self, port: Port) {
        self.function.nodes[port.node].name.clone_from(&self.name);
    }

    pub fn large_constant(&mut self, value: Constant) -> Port {
        let port = self.add(CONST, &[], &[]);
        self.function.nodes[port.node].value = Some(value);
        port
    }

    pub fn constant(&mut self, tensor: Tensor) -> Port {
        let expression = Expression::Constant(tensor.dtype(), tensor.shape().to_vec(), tensor.bytes().to_vec());
        self.shared(expression, |graph| graph.large_constant(tensor.into()))
    }

    pub fn number(&mut self, dtype: DType, value: f64) -> Port {
        self.constant(Tensor::scalar(value).cast(dtype).expect("a number has every numeric dtype"))
    }

    pub fn integer(&mut self, dtype: DType, value: i64) -> Port {
        self.constant(Tensor::scalar(value).cast(dtype).expect("a number has every numeric dtype"))
    }

    /// A scalar that names an axis.
    pub fn axis(&mut self, axis: usize) -> Port {
        self.integer(DType::I32, axis as i64)
    }

    /// The value of a small constant.
    pub fn value_of(&self, port: Port) -> Option<&Tensor> {
        self.function.nodes[port.node].value.as_ref()?.get().ok().filter(|tensor| tensor.len() <= SMALL)
    }

    /// The value of a scalar constant that is not complex. A large integer is rounded.
    pub fn number_of(&self, port: Port) -> Option<f64> {
        let scalar = self.value_of(port).filter(|it| it.rank() == 0 && !DTypes::COMPLEX.contains(it.dtype()))?;
        Some(scalar.cast(DType::F64).ok()?.values()[0])
    }

    pub fn producer(&self, port: Port) -> &Node {
        &self.function.nodes[port.node]
    }

    /// The operands of the node that gives `port`, if it is of this op.
    pub fn operands_of<const N: usize>(&self, op: &str, port: Port) -> Option<[Port; N]> {
        let node = self.producer(port);
        node.inputs[..].try_into().ok().filter(|_| node.op == op)
    }

    pub fn note_operand_dims(&mut self, port: Port, dims: &[Size]) {
        self.operand_dims[port.node] = Some(dims.to_vec());
    }

    pub fn operand_dims(&self, port: Port) -> Option<&[Size]> {
        self.operand_dims[port.node].as_deref()
    }

    pub fn open(&self) -> Scope {
        Scope { first_node: self.len(), first_effect: self.function.effects.len() }
    }

    pub fn has_effects(&self, scope: &Scope) -> bool {
        self.function.effects.len() > scope.first_effect
    }

    /// What the nodes of a scope, and its `results`, take from outside it. Constants are copied, and so are not listed.
    pub fn captures(&self, scope: &Scope, results: &[Port]) -> Vec<Port> {
        let used = self.function.nodes[scope.first_node..].iter().flat_map(|node| &node.inputs).chain(results);
        let is_captured = |port: &&Port| port.node < scope.first_node && self.producer(**port).op != CONST;
        used.filter(is_captured).copied().collect::<IndexSet<Port, RandomState>>().into_iter().collect()
    }

    /// The function that computes `results` from `arguments`, and has the effects of the scope so far, which it takes.
    pub fn outline(&mut self, scope: &Scope, arguments: &[Port], results: &[Port]) -> Function {
        let effects = self.take_effects(scope);
        self.extract(arguments, results, &effects)
    }

    pub fn take_effects(&mut self, scope: &Scope) -> Vec<NodeId> {
        self.function.effects.split_off(scope.first_effect)
    }

    pub fn extract(&self, arguments: &[Port], results: &[Port], effects: &[NodeId]) -> Function {
        Function { is_outlined: true, ..self.function.extract(arguments, results, effects) }
    }

    /// Removes the nodes of a scope.
    pub fn close(&mut self, scope: Scope) {
        self.function.nodes.truncate(scope.first_node);
        self.function.effects.truncate(scope.first_effect);
        self.operand_dims.truncate(scope.first_node);
        while self.expressions.last().is_some_and(|(_, &node)| node >= scope.first_node) {
            self.expressions.pop();
        }
    }
}
