//! Expressions that a derivative rule writes down. Nothing is computed until [`Terms::build`].

use std::cell::RefCell;
use std::ops::{Add, Div, Mul, Neg, Sub};

use chainrt_core::kernel::{Attribute, Attrs, KernelResult, bail};

use super::Builder;
use crate::{DType, Tensor};

/// A node and one of its results.
type Port = (usize, usize);

enum Node {
    /// The gradient of an input that has none.
    Nothing,
    Given(usize),
    /// A number in the op's float dtype.
    Number(f64),
    Constant(Tensor),
    Op(&'static str, Vec<Port>, Attrs),
    /// The first, summed over the axes along which the second would be broadcast to it.
    SumTo([Port; 2]),
}

/// Nodes refer only to earlier ones.
#[derive(Default)]
pub(super) struct Terms(RefCell<Vec<Node>>);

#[derive(Clone, Copy)]
pub(super) struct Term<'t> {
    terms: &'t Terms,
    port: Port,
}

impl Terms {
    fn push(&self, node: Node) -> Term<'_> {
        let mut nodes = self.0.borrow_mut();
        nodes.push(node);
        Term { terms: self, port: (nodes.len() - 1, 0) }
    }

    pub fn given(&self, index: usize) -> Term<'_> {
        self.push(Node::Given(index))
    }

    pub fn nothing(&self) -> Term<'_> {
        self.push(Node::Nothing)
    }

    pub fn number(&self, value: f64) -> Term<'_> {
        self.push(Node::Number(value))
    }

    pub fn int(&self, value: i32) -> Term<'_> {
        self.push(Node::Constant(Tensor::scalar(value)))
    }

    pub fn ints(&self, values: &[i32]) -> Term<'_> {
        self.push(Node::Constant(Tensor::new(&[values.len()], values).expect("the shape is the length")))
    }

    pub fn op<'t>(&'t self, name: &'static str, inputs: impl IntoIterator<Item = Term<'t>>) -> Term<'t> {
        let inputs = inputs.into_iter().map(|input| input.port).collect();
        self.push(Node::Op(name, inputs, Attrs::default()))
    }

    /// Gives `builder` the nodes that `roots` need, and no others.
    pub fn build<B: Builder>(
        &self,
        builder: &mut B,
        given: &[&B::Value],
        float: Option<DType>,
        roots: &[Option<Term<'_>>],
    ) -> KernelResult<Vec<Option<B::Value>>> {
        let nodes = self.0.borrow();
        let mut is_needed = vec![false; nodes.len()];
        roots.iter().flatten().for_each(|root| is_needed[root.port.0] = true);
        for (index, node) in nodes.iter().enumerate().rev() {
            let inputs: &[Port] = match node {
                Node::Op(_, inputs, _) if is_needed[index] => inputs,
                Node::SumTo(inputs) if is_needed[index] => inputs,
                _ => &[],
            };
            inputs.iter().for_each(|input| is_needed[input.0] = true);
        }
        let mut built: Vec<Vec<B::Value>> = Vec::with_capacity(nodes.len());
        for (node, is_needed) in nodes.iter().zip(is_needed) {
            let values = |ports: &[Port]| ports.iter().map(|port| built[port.0][port.1].clone()).collect::<Vec<_>>();
            let results = match (node, float) {
                _ if !is_needed => Vec::new(),
                (Node::Nothing, _) => Vec::new(),
                (Node::Given(index), _) => vec![given[*index].clone()],
                (Node::Number(value), Some(dtype)) => vec![builder.constant(Tensor::scalar(*value).cast(dtype)?)?],
                (Node::Number(_), None) => bail!("its dtype is not known; give it the attribute T"),
                (Node::Constant(tensor), _) => vec![builder.constant(tensor.clone())?],
                (Node::Op(name, inputs, attrs), _) => builder.apply(name, &values(inputs), attrs)?,
                (Node::SumTo(inputs), _) => vec![sum_to(builder, &values(inputs))?],
            };
            built.push(results);
        }
        Ok(roots.iter().map(|root| root.and_then(|root| built[root.port.0].get(root.port.1).cloned())).collect())
    }
}

fn sum_to<B: Builder>(builder: &mut B, values: &[B::Value]) -> KernelResult<B::Value> {
    let [gradient, like] = [&values[0], &values[1]];
    let sizes = |value| builder.type_of(value).and_then(|ty| ty.sizes().ok().map(<[usize]>::to_vec));
    if sizes(gradient).is_some_and(|own| Some(own) == sizes(like)) {
        return Ok(gradient.clone());
    }
    let mut apply = |op, inputs: &[B::Value]| builder.apply(op, inputs, &Attrs::default()).map(|mut all| all.remove(0));
    let [target, own] = [like, gradient].map(|value| apply("Shape", std::slice::from_ref(value)));
    let target = target?;
    let axes = apply("BroadcastGradientArgs", &[target.clone(), own?])?;
    let sum = apply("Sum", &[gradient.clone(), axes])?;
    apply("Reshape", &[sum, target])
}

impl<'t> Term<'t> {
    /// An op whose first input this is.
    pub fn then<const N: usize>(self, name: &'static str, others: [Self; N]) -> Self {
        self.terms.op(name, [self].into_iter().chain(others))
    }

    /// An op of one input.
    pub fn map(self, name: &'static str) -> Self {
        self.then(name, [])
    }

    fn change_attrs(self, change: impl FnOnce(&mut Attrs)) -> Self {
        if let Node::Op(_, _, attrs) = &mut self.terms.0.borrow_mut()[self.port.0] {
            change(attrs);
        }
        self
    }

    /// Sets an attribute of the op that this comes from.
    pub fn with(self, name: &str, value: impl Into<Attribute>) -> Self {
        self.change_attrs(|attrs| attrs.set(name, value.into().0))
    }

    /// Gives this term's op all the attributes of another op.
    pub fn with_all(self, others: &Attrs) -> Self {
        self.change_attrs(|attrs| attrs.clone_from(others))
    }

    /// Another result of the same op.
    pub fn nth(self, index: usize) -> Self {
        Self { port: (self.port.0, index), ..self }
    }

    /// Undoes the broadcasting of `input`.
    pub fn sum_to(self, input: Self) -> Self {
        self.terms.push(Node::SumTo([self.port, input.port]))
    }

    pub fn shape(self) -> Self {
        self.map("Shape")
    }

    pub fn reshape(self, shape: Self) -> Self {
        self.then("Reshape", [shape])
    }

    pub fn flat(self) -> Self {
        self.reshape(self.terms.ints(&[-1]))
    }

    pub fn cast(self, dtype: DType) -> Self {
        self.map("Cast").with("DstT", dtype)
    }

    /// An index operand as `i32`, which shapes are.
    pub fn index(self) -> Self {
        self.cast(DType::I32)
    }

    /// An axis of `input`, counted from the start.
    pub fn axis_of(self, input: Self) -> Self {
        self.index().then("FloorMod", [input.map("Rank")])
    }

    /// Sums along `axes`, which remain with the size 1.
    pub fn sum_along(self, axes: Self) -> Self {
        self.then("Sum", [axes]).with("keep_dims", true)
    }

    pub fn exceeds(self, other: impl IntoTerm<'t>) -> Self {
        self.then("Greater", [other.into_term(self.terms)])
    }

    pub fn is_below(self, other: impl IntoTerm<'t>) -> Self {
        self.then("Less", [other.into_term(self.terms)])
    }

    /// Selects elements of `if_true` or `if_false`, with this term as the condition.
    pub fn choose(self, if_true: impl IntoTerm<'t>, if_false: impl IntoTerm<'t>) -> Self {
        self.then("SelectV2", [if_true.into_term(self.terms), if_false.into_term(self.terms)])
    }
}

pub(super) trait IntoTerm<'t> {
    fn into_term(self, terms: &'t Terms) -> Term<'t>;
}

impl<'t> IntoTerm<'t> for Term<'t> {
    fn into_term(self, _: &'t Terms) -> Self {
        self
    }
}

impl<'t> IntoTerm<'t> for f64 {
    fn into_term(self, terms: &'t Terms) -> Term<'t> {
        terms.number(self)
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $op:literal,)*) => {$(
        impl<'t, T: IntoTerm<'t>> $trait<T> for Term<'t> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.then($op, [other.into_term(self.terms)])
            }
        }

        impl<'t> $trait<Term<'t>> for f64 {
            type Output = Term<'t>;

            fn $method(self, other: Term<'t>) -> Term<'t> {
                other.terms.number(self).then($op, [other])
            }
        }
    )*};
}

operators! { Add add "AddV2", Sub sub "Sub", Mul mul "Mul", Div div "RealDiv", }

impl Neg for Term<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.map("Neg")
    }
}
