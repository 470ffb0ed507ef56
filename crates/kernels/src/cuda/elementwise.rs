//! Kernels that work element by element. The output may be an input that is read in the same order.

use super::launch::unit_suffix;
use super::modules::Name;
use super::walk::{Piece, Walk};
use super::{Array, Cuda, Element, Error, Module, Span};
use crate::scalar::{Binary, Unary};
use crate::strided::Layout;

#[repr(C)]
struct Map<const K: usize> {
    inputs: [u64; K],
    out: u64,
    walk: Walk<K>,
    packed: u32,
    op: u32,
    scalar: f32,
}

/// A kernel that takes a [`Map`].
struct Mapper {
    module: Module,
    name: Name,
    /// The elements that fall to a thread.
    lanes: usize,
    op: u32,
    scalar: f32,
}

/// Memory, and the size of its elements.
type Operand<'a> = (Span<'a>, usize);

fn operand(array: Array<'_>) -> Operand<'_> {
    (array.span, array.element.size())
}

fn in_order(len: usize) -> Layout<1> {
    Layout::new([0], [(len, [1])])
}

/// Whether a GPU has this function of such an element.
pub fn has_unary(op: Unary, element: Element) -> bool {
    match op {
        Unary::Not => element == Element::Bool,
        Unary::PolynomialGelu => false,
        _ => element.is_float(),
    }
}

/// Whether a GPU has this function of such elements.
pub fn has_binary(op: Binary, element: Element) -> bool {
    match element {
        Element::Bool => op >= Binary::And,
        Element::I32 | Element::I64 => op <= Binary::Min || op.is_comparison(),
        _ => element.is_float() && (op < Binary::And || op.is_comparison()),
    }
}

impl Cuda<'_> {
    pub fn unary(self, op: Unary, x: Array<'_>, out: Array<'_>) -> Result<(), Error> {
        assert!(has_unary(op, x.element));
        let slope = if let Unary::LeakyRelu(slope) = op { slope } else { 0.0 };
        out.check(if op.gives_bool() { Element::Bool } else { x.element }, &[x.len()]);
        let (name, lanes) = (["unary", x.element.suffix()], x.element.lanes());
        let mapper = Mapper { module: Module::Unary, name, lanes, op: op.code(), scalar: slope };
        // SAFETY: the kernel reads and writes the types that were checked, in order.
        unsafe { self.map(mapper, &in_order(x.len()), [operand(x)], operand(out)) }
    }

    pub fn binary(self, op: Binary, layout: &Layout<2>, [x, y]: [Array<'_>; 2], out: Array<'_>) -> Result<(), Error> {
        let (element, compares) = (x.element, op >= Binary::Equal);
        assert!(has_binary(op, element) && y.element == element);
        assert_eq!(out.element, if compares { Element::Bool } else { element });
        let (name, lanes) = (["binary", element.suffix()], element.lanes());
        let mapper = Mapper { module: Module::Binary, name, lanes, op: op as u32, scalar: 0.0 };
        // SAFETY: the kernel reads and writes the types that were checked.
        unsafe { self.map(mapper, layout, [x, y].map(operand), operand(out)) }
    }

    /// Chooses between elements of `size` bytes.
    pub fn select(
        self,
        size: usize,
        layout: &Layout<3>,
        [conditions, if_true, if_false]: [Span<'_>; 3],
        out: Span<'_>,
    ) -> Result<(), Error> {
        let name = ["select", unit_suffix(size)];
        let mapper = Mapper { module: Module::Select, name, lanes: 16 / size, op: 0, scalar: 0.0 };
        // SAFETY: the kernel reads bytes, and moves elements of this size.
        unsafe { self.map(mapper, layout, [(conditions, 1), (if_true, size), (if_false, size)], (out, size)) }
    }

    /// Converts between any two types. A float first loses all but `kept_bits` of its mantissa.
    pub fn cast(self, x: Array<'_>, kept_bits: Option<u32>, out: Array<'_>) -> Result<(), Error> {
        let (via, mantissa) = match x.element.wide() {
            Element::F32 => ("f32", f32::MANTISSA_DIGITS - 1),
            Element::F64 => ("f64", f64::MANTISSA_DIGITS - 1),
            Element::U64 => ("u64", 0),
            _ => ("i64", 0),
        };
        let lost_bits = kept_bits.map_or(0, |kept| mantissa.saturating_sub(kept));
        let op = x.element as u32 | (out.element as u32) << 8 | lost_bits << 16;
        let mapper = Mapper { module: Module::Cast, name: ["cast", via], lanes: 4, op, scalar: 0.0 };
        // SAFETY: the kernel is told both types, and reads in order.
        unsafe { self.map(mapper, &in_order(x.len()), [operand(x)], operand(out)) }
    }

    /// Batch normalisation of `x`, which is `[outer, channels, inner]`, by vectors of `f32`: the scale, the offset, the
    /// mean and the variance.
    pub fn normalize(
        self,
        shape @ [outer, channels, inner]: [usize; 3],
        x: Array<'_>,
        vectors: [Array<'_>; 4],
        epsilon: f32,
        out: Array<'_>,
    ) -> Result<(), Error> {
        x.check(out.element, &shape);
        vectors.iter().for_each(|vector| vector.check(Element::F32, &[channels]));
        let vector = &[channels, 1][..];
        let layout = Layout::broadcast(&[outer, channels, inner], [&shape, vector, vector, vector, vector]);
        let (name, lanes) = (["normalize", x.element.suffix()], x.element.lanes());
        let mapper = Mapper { module: Module::Normalize, name, lanes, op: 0, scalar: epsilon };
        let inputs = [x, vectors[0], vectors[1], vectors[2], vectors[3]];
        // SAFETY: the kernel reads and writes the types that were checked, and `x` is laid out like the output.
        unsafe { self.map(mapper, &layout, inputs.map(operand), operand(out)) }
    }

    /// # Safety
    /// The kernel takes a `Map<K>`, with these lanes and these sizes of elements. Each input that it reads in order has
    /// the output's layout.
    unsafe fn map<const K: usize>(
        self,
        Mapper { module, name, lanes, op, scalar }: Mapper,
        layout: &Layout<K>,
        inputs: [Operand<'_>; K],
        (out, out_size): Operand<'_>,
    ) -> Result<(), Error> {
        let whole = Piece::whole(layout);
        whole.check(inputs.map(|(span, size)| span.count(size)));
        out.check(out_size, &[whole.count()]);
        whole.for_launches(&mut |piece| {
            let addresses = std::array::from_fn(|k| self.address(inputs[k].0.part(piece.starts[k] * inputs[k].1..)));
            let out = self.address(out.part(piece.first * out_size..));
            let is_aligned = |address: u64, size: usize| address.is_multiple_of((lanes * size).min(16) as u64);
            let ((row_len, steps), outer) = (piece.axes[0], &piece.axes[1..]);
            let comes_in_packs = |k: usize| {
                steps[k] == 1
                    && is_aligned(addresses[k], inputs[k].1)
                    && outer.iter().all(|axis| axis.1[k] % lanes as isize == 0)
            };
            let packed = (outer.is_empty() || row_len.is_multiple_of(lanes))
                && is_aligned(out, out_size)
                && (0..K).all(|k| steps[k] == 0 || comes_in_packs(k));
            let map = Map { inputs: addresses, out, walk: Walk::new(&piece.axes)?, packed: packed.into(), op, scalar };
            // SAFETY: the walk stays inside the inputs, and the output has an element for each position.
            unsafe { self.launch(module, name, piece.count().div_ceil(lanes), map) }
        })
    }
}
