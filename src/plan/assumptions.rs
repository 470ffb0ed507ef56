//! What a graph assumes of the sizes of its inputs, and the test that a call meets all of it.
//!
//! A graph is built during some call, and a question about the sizes is answered by that call's. Both answers are
//! recorded, yes and no, so a graph serves just the calls for which the same graph would be built. Results therefore do
//! not depend on which call came first.

use std::borrow::Cow;
use std::cell::RefCell;
use std::ops::RangeInclusive;
use std::sync::Arc;

use chainrt_core::kernel::{Dim, Fact, Instance, Int, KernelResult, List, TensorType};
use chainrt_core::tensor::Tensor;
use chainrt_kernels::{depthwise, joined, winograd};
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use smallvec::SmallVec;

use super::graph::Window;
use crate::analysis::shapes::{Binding, Broadcasting, Operand, SizeTable, Sizes, constant_of, ints_of};

/// The size that answers questions about a symbol when there is no call, as when a plan is printed.
const TYPICAL_SIZE: i64 = 128;

/// No tensor can have more elements than this, and sums of a few such counts do not overflow.
pub(super) const MAX_LEN: usize = isize::MAX as usize / 64;

/// A question about sizes.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Condition {
    Within(Int, RangeInclusive<i64>),
    /// The depthwise kernel takes the window.
    FitsDepthwise(Window),
    /// Winograd's transform is faster for the window and this many filters.
    WinogradPays(Window, usize),
    /// It is faster to join the rows of a matrix while they are multiplied.
    JoinPays {
        rows: Dim,
        depth: usize,
        columns: usize,
    },
}

impl Condition {
    pub fn size_within(size: Dim, range: RangeInclusive<usize>) -> Self {
        Self::Within(size.into(), *range.start() as i64..=*range.end() as i64)
    }

    /// The kernel takes one image at a time, so the answer is the same for every batch.
    pub fn fits_depthwise(window: Window) -> Self {
        Self::FitsDepthwise(Window { batch: 1.into(), ..window })
    }

    fn evaluate(&self, table: &SizeTable, binding: &Binding) -> Option<bool> {
        let size = |dim| binding.size(table, dim);
        Some(match *self {
            Self::Within(int, ref range) => range.contains(&binding.int(table, int)?),
            Self::FitsDepthwise(window) => depthwise::fits(&window.evaluate(size)?),
            Self::WinogradPays(window, filters) => winograd::pays(&window.evaluate(size)?, filters),
            Self::JoinPays { rows, depth, columns } => joined::feeding_pays([size(rows)?, depth, columns]),
        })
    }
}

/// What one input must be like. Each symbol in it is given its value by the input.
pub(super) struct InputPattern {
    pub input: usize,
    pub ty: TensorType,
    /// The elements of an input that is computed from shapes.
    pub ints: SmallVec<[Int; 4]>,
}

/// An op whose sizes are symbolic. Its own shape rule must accept those of each call, and give the expected results.
pub(super) struct Check {
    pub kernel: Arc<Instance>,
    pub operands: Vec<Operand<'static>>,
    pub results: Vec<TensorType>,
    /// The symbols among the results' sizes that get their values from the rule, in order.
    pub defined: SmallVec<[Dim; 2]>,
}

/// What the shape rule gives for the sizes of one call. `None` if a size has no value.
fn run_rule(
    kernel: &Instance,
    operands: &[Operand<'_>],
    table: &SizeTable,
    binding: &Binding,
) -> Option<KernelResult<List<TensorType>>> {
    let mut concrete = SmallVec::<[Operand<'_>; 4]>::new();
    for operand in operands {
        let mut ty = operand.ty.clone();
        for dim in ty.dims.iter_mut().flatten().filter(|dim| dim.symbol_index().is_some()) {
            *dim = binding.size(table, *dim)?.into();
        }
        let values = operand.ints.as_ref().map(|ints| ints.iter().map(|&int| binding.int(table, int)));
        let constant = match values.clone().and_then(|values| constant_of(&ty, values)) {
            Some(evaluated) => Some(Cow::Owned(evaluated)),
            None => operand.constant.as_deref().map(Cow::Borrowed),
        };
        let partly = |value: Option<i64>| value.map_or(Int::Open(Dim::UNKNOWN), Int::Known);
        let ints = values.filter(|_| constant.is_none()).map(|values| values.map(partly).collect());
        concrete.push(Operand { ty, constant, ints });
    }
    Some(kernel.result_types(&mut concrete.iter().map(Operand::fact).collect::<SmallVec<[Fact<'_>; 4]>>()))
}

/// The assumptions of a graph that is being made.
pub(super) struct Assumptions {
    pub sizes: Sizes,
    /// The values of the symbols in the call for which the graph is made, or typical ones if there is none.
    sample: RefCell<Binding>,
    has_call: bool,
    pub inputs: Vec<InputPattern>,
    pub checks: Vec<Check>,
    conditions: RefCell<IndexMap<Condition, bool, RandomState>>,
}

impl Assumptions {
    pub fn for_call() -> Self {
        Self { has_call: true, ..Self::without_call(Sizes::default()) }
    }

    /// The assumptions of a graph whose inputs have some of these sizes.
    pub fn without_call(mut sizes: Sizes) -> Self {
        sizes.broadcasting.set(Broadcasting::Never);
        sizes.forget_equations();
        Self {
            sizes,
            sample: RefCell::default(),
            has_call: false,
            inputs: Vec::new(),
            checks: Vec::new(),
            conditions: RefCell::default(),
        }
    }

    pub fn has_call(&self) -> bool {
        self.has_call
    }

    /// A new symbol that has this value in the call. A value below 2 stays a constant.
    pub fn symbol_for(&self, value: i64) -> Int {
        if value < 2 {
            return Int::Known(value);
        }
        let symbol = self.sizes.fresh();
        self.sample.borrow_mut().push(&self.sizes.table(), value);
        self.decide(Condition::size_within(symbol, 2..=MAX_LEN));
        symbol.into()
    }

    fn with_sample<R>(&self, read: impl FnOnce(&SizeTable, &Binding) -> Option<R>) -> Option<R> {
        let table = self.sizes.table();
        let mut sample = self.sample.borrow_mut();
        sample.advance(&table)?;
        while !self.has_call && !sample.is_complete(&table) {
            sample.push(&table, TYPICAL_SIZE)?;
            sample.advance(&table)?;
        }
        read(&table, &sample)
    }

    /// The value of an integer in the call.
    pub fn value_of(&self, int: Int) -> Option<i64> {
        self.with_sample(|table, sample| sample.int(table, int)).filter(|_| self.has_call)
    }

    /// What an op's shape rule gives in the call.
    pub fn rule_in_call(&self, kernel: &Instance, operands: &[Operand<'_>]) -> Option<KernelResult<List<TensorType>>> {
        self.with_sample(|table, sample| run_rule(kernel, operands, table, sample))
    }

    /// Makes a size the constant that it is in the call.
    pub fn pin(&self, size: Dim) -> Dim {
        let Some(value) = self.value_of(size.into()) else { return size };
        self.sizes.equate(size.into(), Int::Known(value));
        Dim::from_signed(value)
    }

    pub fn decide(&self, condition: Condition) -> bool {
        // A condition that has no symbols is no assumption.
        if let Some(holds) = condition.evaluate(&self.sizes.table(), &Binding::default()) {
            return holds;
        }
        let holds = self.with_sample(|table, sample| condition.evaluate(table, sample)).unwrap_or(false);
        self.conditions.borrow_mut().insert(condition, holds);
        holds
    }

    pub fn into_contract(self) -> Contract {
        let conditions = self.conditions.into_inner().into_iter().collect();
        Contract { table: self.sizes.into_table(), inputs: self.inputs, checks: self.checks, conditions }
    }
}

/// All that a finished graph has assumed.
pub(super) struct Contract {
    pub table: SizeTable,
    inputs: Vec<InputPattern>,
    checks: Vec<Check>,
    /// Each question that was asked, with its answer.
    pub conditions: Vec<(Condition, bool)>,
}

impl Contract {
    /// The values of the symbols, if these inputs meet the contract.
    pub fn bind(&self, inputs: &[&Tensor]) -> Option<Binding> {
        let table = &self.table;
        let mut binding = Binding::default();
        for pattern in &self.inputs {
            self.bind_input(pattern, inputs[pattern.input], &mut binding)?;
        }
        for check in &self.checks {
            binding.advance(table)?;
            self.run_check(check, &mut binding)?;
        }
        binding.advance(table)?;
        let is_met = |&[a, b]: &[Int; 2]| binding.int(table, a).is_some_and(|a| Some(a) == binding.int(table, b));
        let is_same =
            |(condition, holds): &(Condition, bool)| condition.evaluate(table, &binding).unwrap_or(false) == *holds;
        (table.equations.iter().all(is_met) && self.conditions.iter().all(is_same)).then_some(binding)
    }

    fn bind_input(&self, pattern: &InputPattern, input: &Tensor, binding: &mut Binding) -> Option<()> {
        if !pattern.ty.admits(input) || (!pattern.ints.is_empty() && input.device().is_gpu()) {
            return None;
        }
        let sizes = pattern.ty.dims()?.iter().zip(input.shape()).map(|(&dim, &size)| (Int::from(dim), size as i64));
        let elements = if pattern.ints.is_empty() { SmallVec::new() } else { ints_of(input)? };
        let elements = pattern.ints.iter().copied().zip(elements.into_iter().filter_map(Int::get));
        for (expected, found) in sizes.chain(elements) {
            match expected {
                Int::Open(_) => binding.push(&self.table, found)?,
                Int::Known(value) if value == found => {}
                Int::Known(_) => return None,
            }
        }
        Some(())
    }

    fn run_check(&self, check: &Check, binding: &mut Binding) -> Option<()> {
        let found = run_rule(&check.kernel, &check.operands, &self.table, binding)?.ok()?;
        let mut undefined = &check.defined[..];
        for (expected, found) in check.results.iter().zip(found.iter()) {
            let Some(expected) = expected.dims() else { continue };
            let found = found.dims().filter(|found| found.len() == expected.len())?;
            if Dim::product(found).get().is_some_and(|len| len > MAX_LEN) {
                return None;
            }
            for (&expected, &found) in expected.iter().zip(found).filter(|(dim, _)| **dim != Dim::UNKNOWN) {
                if undefined.first() == Some(&expected) {
                    binding.push(&self.table, found.get()? as i64)?;
                    undefined = &undefined[1..];
                }
                binding.advance(&self.table)?;
                if binding.size(&self.table, expected)? != found.get()? {
                    return None;
                }
            }
        }
        Some(())
    }
}
