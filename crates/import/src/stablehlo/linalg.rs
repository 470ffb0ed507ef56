//! Products, factorisations and Fourier transforms.

use chainrt_core::kernel::{AttrValue, KernelResult, bail, ensure};
use chainrt_core::tensor::{DType, DTypes};

use super::arrays::Array;
use super::elementwise::part_dtype;
use super::graph::{Graph, text};
use super::sizes::Size;
use super::view::HloOp;
use super::{Arrays, Rule, Translator, exactly};

pub(super) fn rule_for(kind: &str) -> Option<Rule> {
    Some(match kind {
        "dot" | "dot_general" => dot,
        "cholesky" => cholesky,
        "triangular_solve" => triangular_solve,
        "fft" => fft,
        _ => return None,
    })
}

const LABELS: &[u8] = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";

/// An operand of a product.
pub(super) struct Factor<'a> {
    pub array: &'a Array,
    /// Its batch axes, and then those that are summed over.
    pub paired: &'a [usize],
}

impl Graph {
    /// The result has the batch axes, then the left factor's others, then the right one's.
    pub fn contract(&mut self, factors: [Factor<'_>; 2], batch_rank: usize, dtype: DType) -> KernelResult<Array> {
        let [left, right] = factors.each_ref().map(|factor| factor.array.dims_at(factor.paired));
        let agree = left.len() == right.len() && left.iter().zip(&right).all(|(a, &b)| a.may_be(b));
        ensure!(agree, "the axes that it pairs differ in their sizes");
        let rank = factors[0].array.rank() + factors[1].array.rank() - left.len();
        ensure!(rank <= LABELS.len(), "it has more than the limit of {} axes", LABELS.len());
        let mut dims = left[..batch_rank].to_vec();
        let mut result = LABELS[..batch_rank].to_vec();
        let mut unused = LABELS[left.len()..].iter().copied();
        // Narrow and unsigned integers wrap as their low bits in an `i64` do.
        let is_native = DTypes::FLOATS.or(DTypes::COMPLEX).or(DTypes::INDICES).contains(dtype);
        let computed = if is_native { dtype } else { DType::I64 };
        let (terms, inputs): (Vec<Vec<u8>>, Vec<_>) = factors
            .iter()
            .map(|Factor { array, paired }| {
                let mut term = vec![0; array.rank()];
                paired.iter().zip(LABELS).for_each(|(&axis, &label)| term[axis] = label);
                for (axis, label) in array.axes_but(paired).into_iter().zip(&mut unused) {
                    term[axis] = label;
                    result.push(label);
                    dims.push(array.dims[axis]);
                }
                let converted = self.cast(array, dtype);
                let converted = self.cast(&converted, computed);
                (term, self.full(&converted))
            })
            .unzip();
        let [left, right, result] = [&terms[0], &terms[1], &result].map(|term| String::from_utf8_lossy(term));
        let port = if (left.len(), right.len(), result.len(), batch_rank) == (2, 2, 2, 0) {
            let flags = [("transpose_a", left.starts_with('a')), ("transpose_b", right.ends_with('a'))];
            self.node("MatMul", &inputs, &flags.map(|(name, flag)| (name, AttrValue::Bool(flag))))
        } else {
            self.node("Einsum", &inputs, &[("equation", text(&format!("{left},{right}->{result}")))])
        };
        Ok(self.cast(&Array::new(port, computed, dims), dtype))
    }

    fn transpose_matrices(&mut self, x: &Array) -> Array {
        let mut order = x.axes_but(&[]);
        order.swap(x.rank() - 2, x.rank() - 1);
        self.transpose(x, &order)
    }
}

fn dot<'m>(this: &mut Translator<'m>, op: HloOp<'m>, operands: &[Array]) -> Arrays {
    let [left, right] = exactly(operands)?;
    let paired = |side: &str, array: &Array| {
        op.axes(&[&format!("{side}_batching_dimensions"), &format!("{side}_contracting_dimensions")], array.rank())
    };
    let (left_axes, right_axes) = match op.kind() {
        "dot" if left.rank() > 0 && right.rank() > 0 => (vec![left.rank() - 1], vec![0]),
        _ => (paired("lhs", left)?, paired("rhs", right)?),
    };
    let batch_rank = op.integers("lhs_batching_dimensions")?.len();
    ensure!(
        batch_rank == op.integers("rhs_batching_dimensions")?.len() && batch_rank <= left_axes.len(),
        "its operands must have equally many batch axes"
    );
    let factors = [Factor { array: left, paired: &left_axes }, Factor { array: right, paired: &right_axes }];
    Ok(vec![this.graph.contract(factors, batch_rank, op.result()?.dtype)?])
}

fn cholesky<'m>(this: &mut Translator<'m>, op: HloOp<'m>, operands: &[Array]) -> Arrays {
    let [x] = exactly(operands)?;
    ensure!(x.rank() >= 2, "its operand must be matrices");
    let graph = &mut this.graph;
    let as_lower =
        |graph: &mut Graph, x: &Array| if op.flag("lower") { x.clone() } else { graph.transpose_matrices(x) };
    let lower = as_lower(graph, x);
    let lower = graph.full(&lower);
    let factor = Array::new(graph.op("Cholesky", &[lower]), x.dtype, x.dims.clone());
    Ok(vec![as_lower(graph, &factor)])
}

/// `x a = b` is solved as `aᵀ xᵀ = bᵀ`.
fn triangular_solve<'m>(this: &mut Translator<'m>, op: HloOp<'m>, operands: &[Array]) -> Arrays {
    let [a, b] = exactly(operands)?;
    ensure!(a.rank() >= 2 && a.rank() == b.rank(), "its operands must be matrices of one rank");
    let graph = &mut this.graph;
    let mut a = a.clone();
    if op.flag("unit_diagonal") {
        let [rows, columns] = [2, 1].map(|back| graph.iota(DType::I32, &a.dims, a.rank() - back));
        let is_diagonal = graph.test("Equal", &[&rows, &columns]);
        let one = graph.like(&a, 1.0);
        a = graph.select(&is_diagonal, &one, &a);
    }
    let is_transposed = match op.case("transpose_a") {
        Some("NO_TRANSPOSE") => false,
        Some("TRANSPOSE") => true,
        Some("ADJOINT") => {
            a = graph.unary("Conj", &a);
            true
        }
        _ => bail!("its attribute 'transpose_a' must be NO_TRANSPOSE, TRANSPOSE or ADJOINT"),
    };
    let is_left = op.flag("left_side");
    let turns = is_transposed == is_left;
    let turned =
        |graph: &mut Graph, x: &Array, turns: bool| if turns { graph.transpose_matrices(x) } else { x.clone() };
    let system = [turned(graph, &a, turns), turned(graph, b, !is_left)];
    let inputs = graph.all_full(&system);
    let port = graph.node("MatrixTriangularSolve", &inputs, &[("lower", AttrValue::Bool(op.flag("lower") != turns))]);
    Ok(vec![turned(graph, &Array::new(port, b.dtype, system[1].dims.clone()), !is_left)])
}

fn fft<'m>(this: &mut Translator<'m>, op: HloOp<'m>, operands: &[Array]) -> Arrays {
    let [x] = exactly(operands)?;
    let lengths: Vec<Size> = op.integers("fft_length")?.into_iter().map(Size::Known).collect();
    let Some(suffix) = ["", "2D", "3D"].get(lengths.len().wrapping_sub(1)) else {
        bail!("it must transform one to three axes")
    };
    let Some(kind @ ("FFT" | "IFFT" | "RFFT" | "IRFFT")) = op.case("fft_type") else {
        bail!("its type of transform is unknown")
    };
    let result = op.result()?;
    let graph = &mut this.graph;
    let complex = if x.is(DTypes::COMPLEX) { x.dtype } else { result.dtype };
    let mut inputs = vec![graph.full(x)];
    let mut attrs = vec![("Tcomplex", AttrValue::Type(complex))];
    if kind.ends_with("RFFT") {
        inputs.push(graph.shape(&lengths));
        attrs.push(("Treal", AttrValue::Type(part_dtype(complex))));
    }
    let port = graph.node(&format!("{kind}{suffix}"), &inputs, &attrs);
    let outer = &x.dims[..x.rank().saturating_sub(1)];
    let dims = result.dims.iter().enumerate().map(|(axis, size)| size.or(outer.get(axis).copied()));
    Ok(vec![graph.array(port, result.dtype, dims)])
}
