//! The state that an execution of a kernel touches, and the handles that it gives.

use chainrt_core::kernel::{ANONYMOUS_RESOURCE, ArrayUse, Effect, Instance, TensorType};
use chainrt_dialect::Value;
use smallvec::{SmallVec, smallvec};

use super::cells::{CellAccess, Cells};
use super::kernels::Use;
use super::known::{Known, Resource, ResourceId};
use super::summary::{Problem, Touch};
use super::walk::Walk;
use crate::{ByteString, DType};

/// A handle that may refer to more resources than this is taken for one of its own.
const MAX_ALIASES: usize = 64;

type Resources = SmallVec<[ResourceId; 1]>;

fn can_hold_handles(dtype: DType) -> bool {
    matches!(dtype, DType::Resource | DType::Variant)
}

impl Use<'_> {
    /// The operands whose resources the kernel acts on. Any other handle is a value that it stores or passes on.
    fn subjects(&self) -> SmallVec<[usize; 2]> {
        let count = self.operands.len();
        let is_declared = |&index: &usize| self.kernel.def.required_dtype(index, count, None) == Some(DType::Resource);
        let declared: SmallVec<_> = (0..count).filter(is_declared).collect();
        if declared.is_empty() {
            (0..count).filter(|&index| self.dtype(index) == Some(DType::Resource)).collect()
        } else {
            declared
        }
    }

    /// The handles that an operand may be, or hold.
    fn handles_in(&self, index: usize) -> &[ResourceId] {
        if self.dtype(index).is_none_or(can_hold_handles) { &self.operands[index].handles } else { &[] }
    }

    /// The cells of a tensor array that operand 1 names.
    fn cells(&self, array_use: ArrayUse) -> Vec<Cells> {
        match self.operands[1].constant.as_ref().and_then(|indices| indices.as_slice::<i32>()) {
            Some(indices) => indices.iter().copied().map(Cells::At).collect(),
            None if matches!(array_use, ArrayUse::Read | ArrayUse::Write) => vec![Cells::IndexedBy(self.values[1])],
            None => vec![Cells::Many],
        }
    }

    fn is_seeded(&self) -> bool {
        ["seed", "seed2"].iter().any(|name| self.kernel.attrs.get_or(name, 0_i64).is_ok_and(|seed| seed != 0))
    }
}

impl Walk<'_, '_> {
    pub(super) fn effects(&mut self, used: &Use<'_>, has_chain: bool) {
        let effect = used.kernel.def.effect;
        if matches!(effect, Effect::None | Effect::Names) {
            return;
        }
        let resources = self.subject_resources(used);
        let touches: SmallVec<[Touch; 2]> = match effect {
            Effect::None | Effect::Names | Effect::FlowOrdered => SmallVec::new(),
            Effect::Array(array_use) => {
                resources.iter().flat_map(|&array| self.cells(used, array_use, array)).collect()
            }
            Effect::Reaches | Effect::Unknown => smallvec![Touch::Unknown],
            Effect::Reads | Effect::Writes if resources.is_empty() => {
                smallvec![Touch::Write(self.follower.resource(Resource::KernelState(used.owner))), Touch::Unknown]
            }
            Effect::Reads => resources.iter().copied().map(Touch::Read).collect(),
            Effect::Writes => resources.iter().copied().map(Touch::Write).collect(),
            Effect::Prints => smallvec![Touch::Write(self.follower.resource(Resource::Output))],
            Effect::Draws if used.is_seeded() => {
                smallvec![Touch::Draw(self.follower.resource(Resource::RandomStream(used.owner)))]
            }
            Effect::Draws => smallvec![Touch::UnseededDraw],
            Effect::Checks => smallvec![Touch::Check],
        };
        touches.into_iter().for_each(|touch| self.touch(used.op, touch));
        let subjects = used.subjects();
        if !effect.needs_chain() || subjects.iter().any(|&index| used.operands[index].was_stored) {
            self.summary.touches.push((used.op, Touch::Unknown));
        }
        if effect.needs_chain() && !has_chain {
            self.summary.problems.push(Problem::Unchained(used.op));
        }
        if matches!(effect, Effect::Writes | Effect::Array(ArrayUse::Write | ArrayUse::Scatter)) {
            for index in (0..used.operands.len()).filter(|index| !subjects.contains(index)) {
                resources.iter().for_each(|&holder| self.follower.stored.store(holder, used.handles_in(index)));
            }
        }
    }

    /// The resources that the kernel may act on.
    fn subject_resources(&mut self, used: &Use<'_>) -> Resources {
        let mut resources = Resources::new();
        for index in used.subjects() {
            match &used.operands[index].handles[..] {
                [] => resources.push(self.follower.resource(Resource::Behind(used.values[index]))),
                known => resources.extend_from_slice(known),
            }
        }
        resources
    }

    fn cells(&self, used: &Use<'_>, array_use: ArrayUse, array: ResourceId) -> Vec<Touch> {
        let can_grow = matches!(self.follower.resources[array], Resource::Array { can_grow: true, .. });
        let accesses = match array_use {
            ArrayUse::Read | ArrayUse::Gather => used.cells(array_use).into_iter().map(CellAccess::Read).collect(),
            ArrayUse::Write | ArrayUse::Scatter => used.cells(array_use).into_iter().map(CellAccess::Write).collect(),
            ArrayUse::Size if can_grow => vec![CellAccess::Read(Cells::Many)],
            ArrayUse::Size | ArrayUse::Create => Vec::new(),
            ArrayUse::Close => vec![CellAccess::Close],
        };
        accesses.into_iter().map(|access| Touch::Cells(array, access)).collect()
    }

    /// Notes in `known` the resources that `result`, which is the op's result `index`, may refer to.
    pub(super) fn find_handles(&mut self, used: &Use<'_>, index: usize, result: Value, known: &mut Known) {
        let Instance { def, declared, .. } = used.kernel;
        if let Some(resource) = made_resource(used).filter(|_| index == 0) {
            known.handles = smallvec![self.follower.resource(resource)];
            return;
        }
        let dtype = known.ty.as_ref().map(TensorType::dtype).or(*declared);
        if !dtype.map_or(def.main_dtypes().contains(DType::Resource), can_hold_handles) {
            return;
        }
        let mut handles = Resources::new();
        if def.is_pure() {
            let is_source = |&source: &usize| source == index || def.name() != "tf.IdentityN";
            for source in (0..used.operands.len()).filter(is_source) {
                handles.extend_from_slice(used.handles_in(source));
                known.was_stored |= used.operands[source].was_stored || used.dtype(source) == Some(DType::Variant);
            }
        } else if matches!(def.effect, Effect::Reads | Effect::Array(ArrayUse::Read | ArrayUse::Gather)) {
            for holder in self.subject_resources(used) {
                handles.extend(self.follower.stored.load(holder));
            }
            known.was_stored = true;
        }
        handles.sort_unstable();
        handles.dedup();
        let is_plain_list = handles.is_empty() && dtype == Some(DType::Variant);
        let is_followed = is_plain_list || (1..=MAX_ALIASES).contains(&handles.len());
        known.handles = if is_followed { handles } else { self.follower.opaque(result).handles };
    }
}

/// The resource that the op's first result is the handle of, if the op makes or names one.
fn made_resource(used: &Use<'_>) -> Option<Resource> {
    let Instance { def, attrs, .. } = used.kernel;
    if def.effect == Effect::Array(ArrayUse::Create) {
        return Some(Resource::Array { op: used.op, can_grow: attrs.get_or("dynamic_size", false).unwrap_or(false) });
    }
    if def.effect != Effect::Names {
        return None;
    }
    let [container, name] =
        ["container", "shared_name"].map(|it| attrs.get_or(it, ByteString::default()).unwrap_or_default());
    Some(match def.name() {
        "tf.VarHandleOp" if *name == *ANONYMOUS_RESOURCE => Resource::AnonymousVariable(used.op),
        "tf.VarHandleOp" => Resource::Variable(container, name),
        _ if name.is_empty() => Resource::UnnamedTable(used.owner),
        _ => Resource::Table(container, name),
    })
}
