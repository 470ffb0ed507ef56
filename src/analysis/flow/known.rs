//! What is known of a value before the program runs.

use std::hash::{Hash, Hasher};

use chainrt_core::kernel::{Dim, TensorType};
use chainrt_dialect::names::value_name;
use chainrt_dialect::{Module, Op, Value};
use smallvec::SmallVec;

use crate::{ByteString, Device, Tensor};

/// Shapes and axes have fewer elements, and no shape rule needs a weight.
pub(super) const MAX_CONSTANT: usize = 256;

/// A piece of state that ops can race for.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Resource {
    /// A variable, by its container and its name.
    Variable(ByteString, ByteString),
    Table(ByteString, ByteString),
    /// The table in the kernel of this op, which gives it no name.
    UnnamedTable(Op),
    /// The seeded random stream in the kernel of this op.
    RandomStream(Op),
    /// Whatever the user's own stateful kernel of this op keeps.
    KernelState(Op),
    /// The variables of an op that makes another at each execution.
    AnonymousVariable(Op),
    /// The tensor arrays of an op, which makes another at each execution.
    Array {
        op: Op,
        can_grow: bool,
    },
    /// What the session prints.
    Output,
    Slot(i64),
    /// Whatever the handle in a slot refers to.
    InSlot(i64),
    /// Whatever this handle refers to.
    Behind(Value),
}

impl Resource {
    pub fn describe(&self, module: &Module) -> String {
        let named = |kind: &str, container: &ByteString, name: &ByteString| match container.is_empty() {
            true => format!("the {kind} {name:?}"),
            false => format!("the {kind} {name:?} of the container {container:?}"),
        };
        let line = |op: &Op| module[*op].location.position.line;
        match self {
            Self::Variable(container, name) => named("variable", container, name),
            Self::Table(container, name) => named("table", container, name),
            Self::UnnamedTable(op) => format!("the table of line {}", line(op)),
            Self::AnonymousVariable(op) => format!("the variable of line {}", line(op)),
            Self::RandomStream(op) => format!("the seeded random stream of line {}", line(op)),
            Self::KernelState(op) => format!("the state of the kernel of line {}", line(op)),
            Self::Array { op, .. } => format!("the tensor array of line {}", line(op)),
            Self::Output => "the printed output".to_owned(),
            Self::Slot(index) => format!("resource slot {index}"),
            Self::InSlot(index) => format!("the resource in slot {index}"),
            Self::Behind(value) => format!("the resource behind {}", value_name(module, *value)),
        }
    }

    /// Whether it is surely no other.
    pub fn is_distinct(&self) -> bool {
        !matches!(self, Self::InSlot(_) | Self::Behind(_))
    }
}

/// An index into the resources of an [`Analysis`](super::Analysis).
pub(crate) type ResourceId = usize;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Place {
    pub device: Device,
    pub is_from_constants: bool,
}

/// The default knows nothing.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Known {
    pub ty: Option<TensorType>,
    pub(super) constant: Option<Tensor>,
    /// The resources that the value may be a handle of, or hold a handle of, sorted.
    pub(super) handles: SmallVec<[ResourceId; 1]>,
    /// Whether the handle has been kept in a resource or a list, where an op that is not followed may have put another.
    pub(super) was_stored: bool,
    pub place: Option<Place>,
    /// The op that has made it, if it is an allocator with a capacity.
    pub(super) allocator: Option<Op>,
}

impl Known {
    pub(super) fn of_constant(tensor: Tensor) -> Self {
        let known = Self::of_constant_type(Some(TensorType::of(&tensor)));
        Self { constant: Some(tensor).filter(|tensor| tensor.len() <= MAX_CONSTANT), ..known }
    }

    pub(super) fn of_constant_type(ty: Option<TensorType>) -> Self {
        Self { ty, place: Some(Place { device: Device::HOST, is_from_constants: true }), ..Self::default() }
    }

    pub(super) fn handle(resource: ResourceId) -> Self {
        Self { handles: smallvec::smallvec![resource], ..Self::default() }
    }

    pub(super) fn without_type(&self) -> Self {
        Self { ty: None, constant: None, ..self.clone() }
    }

    /// Of a value that is one or the other.
    pub(super) fn or(&self, other: &Self) -> Self {
        fn same<T: PartialEq + Clone>(a: &Option<T>, b: &Option<T>) -> Option<T> {
            if a == b { a.clone() } else { None }
        }
        let ty = self.ty.as_ref().zip(other.ty.as_ref()).filter(|(a, b)| a.dtype() == b.dtype()).map(|(a, b)| {
            let dims = a.dims().zip(b.dims()).filter(|(a, b)| a.len() == b.len());
            let either = |(a, b): (&[Dim], &[Dim])| {
                a.iter().zip(b).map(|(&a, &b)| if a == b { a } else { Dim::UNKNOWN }).collect()
            };
            TensorType { dtype: a.dtype(), dims: dims.map(either) }
        });
        let place = self.place.zip(other.place).filter(|(a, b)| a.device == b.device);
        let place = place.map(|(a, b)| Place { is_from_constants: a.is_from_constants && b.is_from_constants, ..a });
        let mut handles: SmallVec<_> = self.handles.iter().chain(&other.handles).copied().collect();
        handles.sort_unstable();
        handles.dedup();
        Self {
            ty,
            constant: same(&self.constant, &other.constant),
            handles,
            was_stored: self.was_stored || other.was_stored,
            place,
            allocator: same(&self.allocator, &other.allocator),
        }
    }
}

/// Tensors compare by their bits, and no constant here is a handle.
impl Eq for Known {}

impl Hash for Known {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.ty.as_ref().map(TensorType::dims), &self.handles, self.place, self.allocator).hash(state);
    }
}
