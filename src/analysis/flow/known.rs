//! Abstract values: what is known of a value, and of the resources that it refers to, before the program runs.

use std::borrow::Cow;
use std::hash::{Hash, Hasher};

use chainrt_core::kernel::{Dim, Int, PartialInts, TensorType};
use chainrt_dialect::names::value_name;
use chainrt_dialect::{Module, Op, Value};
use smallvec::SmallVec;

use crate::analysis::shapes::{Operand, constant_of, ints_of};
use crate::{ByteString, Device, Tensor};

/// The most elements of a constant whose value is tracked. Shapes and axes have fewer, and no shape rule needs a weight.
const MAX_CONSTANT: usize = 256;

/// Whether a constant of this type has few enough elements for its value to be tracked.
pub(super) fn is_small(ty: &TensorType) -> bool {
    ty.dims().and_then(|dims| Dim::product(dims).get()).is_some_and(|len| len <= MAX_CONSTANT)
}

/// A piece of state that ops can race for.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Resource {
    Variable {
        container: ByteString,
        name: ByteString,
    },
    Table {
        container: ByteString,
        name: ByteString,
    },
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
    /// The slot of `set_resource` and `get_resource` that has this index.
    Slot(i64),
    /// Whatever the handle in a slot refers to.
    InSlot(i64),
    /// Whatever this handle refers to.
    Behind(Value),
}

impl Resource {
    pub fn describe(&self, module: &Module) -> String {
        let named = |kind: &str, container: &ByteString, name: &ByteString| {
            if container.is_empty() {
                format!("the {kind} {name:?}")
            } else {
                format!("the {kind} {name:?} of the container {container:?}")
            }
        };
        let line = |op: &Op| module[*op].location.position.line;
        match self {
            Self::Variable { container, name } => named("variable", container, name),
            Self::Table { container, name } => named("table", container, name),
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

    /// Whether the resource is identified, so that no other [`Resource`] can stand for the same state.
    pub fn is_distinct(&self) -> bool {
        !matches!(self, Self::InSlot(_) | Self::Behind(_))
    }
}

/// An index into the resources of an [`Analysis`](super::Analysis).
pub(crate) type ResourceId = usize;

/// Where a tensor is.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Place {
    pub device: Device,
    /// Whether the tensor was computed from constants alone, so that the transfer guard lets it be copied.
    pub is_from_constants: bool,
}

impl Place {
    /// The place of a tensor that is no constant.
    pub(super) fn computed_on(device: Device) -> Self {
        Self { device, is_from_constants: false }
    }
}

/// What is known of one value. The default knows nothing.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Known {
    /// The type, whose unknown sizes may be symbols of the analysis.
    pub ty: Option<TensorType>,
    pub constant: Option<Tensor>,
    /// What is known of the elements of a small tensor of integers that is computed from shapes, and is no constant.
    pub ints: Option<PartialInts>,
    pub(super) list: Option<Box<KnownList>>,
    /// The resources that the value may be a handle of, or hold a handle of, sorted.
    pub(super) handles: SmallVec<[ResourceId; 1]>,
    /// Whether the handle has been kept in a resource or a list, where an op that is not followed may have put another.
    pub(super) was_stored: bool,
    pub place: Option<Place>,
    /// For an allocator with a capacity, the op that makes it.
    pub(super) allocator: Option<Op>,
}

/// What is known of a list of tensors.
#[derive(Clone, PartialEq)]
pub(super) struct KnownList {
    pub len: Dim,
    /// A type whose sizes are those of the items that are set. It is `None` while none is.
    pub item: Option<TensorType>,
}

impl KnownList {
    pub fn join(&self, other: &Self) -> Self {
        let item = match (&self.item, &other.item) {
            (Some(a), Some(b)) => Some(join_types(a, b).unwrap_or(TensorType::unranked(a.dtype()))),
            (a, b) => a.clone().or(b.clone()),
        };
        Self { len: if self.len == other.len { self.len } else { Dim::UNKNOWN }, item }
    }
}

impl Known {
    pub(super) fn of_type(ty: TensorType, ints: Option<PartialInts>) -> Self {
        let constant = ints.as_ref().and_then(|ints| constant_of(&ty, ints.iter().map(|int| int.get())));
        let is_informative = |ints: &PartialInts| ints.iter().any(|int| int.get().is_none());
        Self { ty: Some(ty), constant, ints: ints.filter(is_informative), ..Self::default() }
    }

    /// The value as the inference of shapes takes it, if it has this type.
    pub fn as_operand(&self, ty: TensorType) -> Operand<'_> {
        Operand { ty, constant: self.constant.as_ref().map(Cow::Borrowed), ints: self.ints.clone() }
    }

    /// Gives the value as an integer, if it is a tensor of one integer or bool that the analysis has followed.
    pub fn as_int(&self) -> Option<Int> {
        let ints = self.ints.clone().or_else(|| ints_of(self.constant.as_ref()?))?;
        if let [only] = ints[..] { Some(only) } else { None }
    }

    /// What still holds in another call, where the symbols stand for other sizes.
    pub(super) fn without_symbols(&self) -> Self {
        let mut known = Self { ints: None, list: None, ..self.clone() };
        let dims = known.ty.iter_mut().filter_map(|ty| ty.dims.as_mut()).flatten();
        dims.for_each(|dim| *dim = dim.map(|size| size));
        known
    }

    pub(super) fn of_constant(tensor: Tensor) -> Self {
        let known = Self::of_constant_type(Some(TensorType::of(&tensor)));
        if tensor.len() <= MAX_CONSTANT { Self { constant: Some(tensor), ..known } } else { known }
    }

    /// A constant whose elements are not tracked.
    pub(super) fn of_constant_type(ty: Option<TensorType>) -> Self {
        Self { ty, place: Some(Place { device: Device::HOST, is_from_constants: true }), ..Self::default() }
    }

    pub(super) fn handle(resource: ResourceId) -> Self {
        Self { handles: smallvec::smallvec![resource], ..Self::default() }
    }

    pub(super) fn without_type(&self) -> Self {
        Self { ty: None, constant: None, ints: None, list: None, ..self.clone() }
    }

    /// What is known of a value that is either this one or `other`.
    pub(super) fn join(&self, other: &Self) -> Self {
        let mut handles: SmallVec<_> = self.handles.iter().chain(&other.handles).copied().collect();
        handles.sort_unstable();
        handles.dedup();
        Self {
            ty: self.ty.as_ref().zip(other.ty.as_ref()).and_then(|(a, b)| join_types(a, b)),
            constant: if self.constant == other.constant { self.constant.clone() } else { None },
            ints: if self.ints == other.ints { self.ints.clone() } else { None },
            list: self.list.as_ref().zip(other.list.as_ref()).map(|(a, b)| Box::new(a.join(b))),
            handles,
            was_stored: self.was_stored || other.was_stored,
            place: self.place.zip(other.place).and_then(|(a, b)| join_places(a, b)),
            allocator: if self.allocator == other.allocator { self.allocator } else { None },
        }
    }
}

/// The most exact type that admits both, if they have one dtype.
pub(super) fn join_types(a: &TensorType, b: &TensorType) -> Option<TensorType> {
    if a.dtype() != b.dtype() {
        return None;
    }
    Some(match (a.dims(), b.dims()) {
        (Some(a_dims), Some(b_dims)) if a_dims.len() == b_dims.len() => {
            let dims = a_dims.iter().zip(b_dims).map(|(&a, &b)| if a == b { a } else { Dim::UNKNOWN });
            TensorType::new(a.dtype(), dims)
        }
        _ => TensorType::unranked(a.dtype()),
    })
}

fn join_places(a: Place, b: Place) -> Option<Place> {
    if a.device != b.device {
        return None;
    }
    Some(Place { device: a.device, is_from_constants: a.is_from_constants && b.is_from_constants })
}

/// Tensors compare by their bits, and no constant here is a handle.
impl Eq for Known {}

impl Hash for Known {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.ty.as_ref().map(TensorType::dims), &self.handles, self.place, self.allocator).hash(state);
    }
}
