//! The axes along which an op works on each slice alone.
//!
//! An axis of an operand *maps* to an axis of a result if, for every index `i`, slice `i` of the result is what the op
//! gives for slice `i` of each operand that maps there, and for the whole of the others. An operand's axis of size 1
//! stands for every index, as in broadcasting. Proofs that requests can share a batch rest on this.

use super::{Cut, Fact, Instance, Label, Primitive};

/// An axis of an operand, whose place in one result is asked for.
#[derive(Clone, Copy, Debug)]
pub struct AxisQuery {
    pub operand: usize,
    pub axis: usize,
    pub result: usize,
}

/// The mappings that an op's definition can state without code.
#[derive(Clone, Copy, Debug)]
pub(super) enum AxisMapping {
    None,
    /// The operands broadcast, and every result has their common shape.
    Elementwise,
    /// All but the last `inner_rank` axes of one operand are the first axes of every result.
    Leading {
        operand: usize,
        inner_rank: usize,
    },
}

impl AxisQuery {
    /// The answer for operands that broadcast.
    pub fn broadcast(self, args: &[Fact<'_>]) -> Option<usize> {
        let rank = args.iter().try_fold(0, |rank, arg| Some(arg.rank().ok()?.max(rank)))?;
        Some(self.axis + rank - args[self.operand].rank().ok()?)
    }

    /// The same query, if it is about this operand.
    pub fn of(self, operand: usize) -> Option<Self> {
        (self.operand == operand).then_some(self)
    }

    /// The answer for an op that works across one axis, and keeps it.
    pub fn across(self, axis: usize) -> Option<usize> {
        (self.axis != axis).then_some(self.axis)
    }

    /// The answer for an op that works across one axis, and removes it.
    pub fn removing(self, axis: usize) -> Option<usize> {
        self.across(axis).map(|own| own - usize::from(own > axis))
    }

    /// The answer for an op whose result has a new axis.
    pub fn inserting(self, axis: usize) -> usize {
        self.axis + usize::from(self.axis >= axis)
    }
}

impl Instance {
    /// Whether the op makes each element of its result from its operands' at that place. Of a constant that is true too.
    pub fn is_elementwise(&self, operand_count: usize) -> bool {
        use Primitive::*;
        self.def.is_constant
            || matches!(self.def.axis_mapping, AxisMapping::Elementwise)
            || matches!(self.fixed_primitive(operand_count), Some(Convert | Unary(_) | Binary(_) | Select))
    }

    /// The axis of a result that an axis of an operand maps to. The operands have passed the shape rule, which has
    /// given that result the rank `result_rank`.
    pub fn mapped_axis(&self, args: &[Fact<'_>], query: AxisQuery, result_rank: usize) -> Option<usize> {
        match self.def.axis_mapping {
            AxisMapping::Elementwise => query.broadcast(args),
            AxisMapping::Leading { operand, inner_rank } => {
                (query.of(operand)?.axis + inner_rank < args[operand].rank().ok()?).then_some(query.axis)
            }
            AxisMapping::None => {
                let own = self.kernel.mapped_axis(args, query);
                own.or_else(|| self.primitive(args)?.mapped_axis(args, query, result_rank))
            }
        }
    }
}

impl Primitive {
    /// A view maps no axis here, since where one goes follows from the sizes.
    fn mapped_axis(&self, args: &[Fact<'_>], query: AxisQuery, result_rank: usize) -> Option<usize> {
        let AxisQuery { operand, axis, result } = query;
        let rank = args[operand].rank().ok()?;
        let kept_if = |is_kept: bool| (operand == 0 && is_kept).then_some(axis);
        match *self {
            Self::Identity => (operand == result).then_some(axis),
            Self::Split { operand, axis } => query.of(operand)?.across(axis),
            _ if result > 0 => None,
            Self::Convert | Self::Unary(_) | Self::Binary(_) | Self::Fold(_) | Self::Select => query.broadcast(args),
            Self::AlongAxis { axis: along, .. } => Some(if operand == 0 { axis } else { along }),
            Self::Broadcast { operand } => (query.of(operand)?.axis + result_rank).checked_sub(rank),
            Self::Tile => kept_if(args[1].partial_ints().ok()?.get(axis)?.get() == Some(1)),
            Self::Reduce { ref axes, .. } if operand == 0 && !axes[axis] => {
                let removed = if result_rank == rank { 0 } else { axes[..axis].iter().filter(|&&it| it).count() };
                Some(axis - removed)
            }
            Self::Softmax { .. } => kept_if(axis + 1 < rank),
            Self::Normalize(normalization) if operand > 2 && normalization.uses_own_moments => None,
            Self::Normalize(normalization) if operand > 0 => Some(normalization.axis),
            Self::Normalize(normalization) => kept_if(!normalization.uses_own_moments || axis == normalization.axis),
            Self::Transpose { ref order } if operand == 0 => order.iter().position(|&source| source == axis),
            Self::Slice(ref cuts) if operand == 0 => {
                if let Cut::Whole { axis } = cuts[axis] {
                    Some(axis)
                } else {
                    None
                }
            }
            Self::Gather { axis: along, batch_rank } => match operand {
                0 if axis > along => Some(axis + result_rank - rank),
                0 => query.across(along),
                1 if axis < batch_rank => Some(axis),
                1 => Some(along + axis - batch_rank),
                _ => None,
            },
            Self::Stack { axis } => Some(query.inserting(axis)),
            Self::Concatenate { axis, count } if operand < count => query.across(axis),
            Self::Convolution { .. } => kept_if(axis == 0),
            Self::Contraction(ref equation) => {
                let labels = equation.operands[operand].labels(rank);
                let label = labels[axis];
                let result = equation.result.labels(result_rank);
                // A label that stands twice in a term walks a diagonal.
                let is_single = |term: &[Label]| term.iter().filter(|&&other| other == label).count() == 1;
                result.iter().position(|&other| other == label).filter(|_| is_single(&labels) && is_single(&result))
            }
            _ => None,
        }
    }
}
