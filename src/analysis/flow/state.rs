//! The state that an execution of a kernel touches, and the handles that it gives.

use chainrt_core::kernel::{ANONYMOUS_RESOURCE, ArrayUse, Effect, Instance, ResourceKind, TensorType};
use chainrt_dialect::Value;
use smallvec::{SmallVec, smallvec};

use super::cells::{CellAccess, Cells};
use super::kernels::Execution;
use super::known::{Known, Resource, ResourceId};
use super::summary::{Problem, Touch};
use super::walk::Walk;
use crate::{ByteString, DType};

/// A handle that may refer to more resources than this is treated as an unknown handle.
const MAX_ALIASES: usize = 64;

type Resources = SmallVec<[ResourceId; 1]>;

fn can_hold_handles(dtype: DType) -> bool {
    matches!(dtype, DType::Resource | DType::Variant)
}

impl Execution<'_> {
    /// The indices of the operands whose resources the kernel acts on: those that it declares as handles, or else any
    /// that is one. Any other handle is a value that it stores or passes on.
    fn resource_operands(&self) -> SmallVec<[usize; 2]> {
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
        if matches!(array_use, ArrayUse::Concatenate | ArrayUse::Split) {
            return vec![Cells::Many];
        }
        match self.operands[1].constant.as_ref().and_then(|indices| indices.as_slice::<i32>()) {
            Some(indices) => indices.iter().copied().map(Cells::At).collect(),
            None if matches!(array_use, ArrayUse::Read | ArrayUse::Write) => vec![Cells::IndexedBy(self.inputs[1])],
            None => vec![Cells::Many],
        }
    }

    fn is_seeded(&self) -> bool {
        ["seed", "seed2"].iter().any(|name| self.kernel.attrs.get_or(name, 0_i64).is_ok_and(|seed| seed != 0))
    }
}

impl Walk<'_, '_> {
    /// Notes what a kernel with effects touches, and the handles that it stores.
    pub(super) fn note_effects(&mut self, execution: &Execution<'_>, has_chain: bool) {
        let effect = execution.kernel.def.effect;
        if matches!(effect, Effect::None | Effect::Names) {
            return;
        }
        let resources = self.resources_acted_on(execution);
        for touch in self.touches(execution, &resources) {
            self.touch(execution.op, touch);
        }
        // A pass cannot reorder an op that values order, nor one whose handle may be another than the analysis thinks.
        let resource_operands = execution.resource_operands();
        let has_uncertain_handle = resource_operands.iter().any(|&index| execution.operands[index].was_stored);
        if !effect.needs_chain() || has_uncertain_handle {
            self.mark_as_barrier(execution.op);
        }
        if effect.needs_chain() && !has_chain {
            self.summary.problems.push(Problem::Unchained(execution.op));
        }
        // A write stores the handles in its other operands.
        if matches!(effect, Effect::Writes | Effect::Array(ArrayUse::Write | ArrayUse::Scatter | ArrayUse::Split)) {
            for index in (0..execution.operands.len()).filter(|index| !resource_operands.contains(index)) {
                for &holder in &resources {
                    self.analyzer.stored.store(holder, execution.handles_in(index));
                }
            }
        }
    }

    /// What the kernel's effect does, given the resources that it acts on.
    fn touches(&mut self, execution: &Execution<'_>, resources: &[ResourceId]) -> SmallVec<[Touch; 2]> {
        match execution.kernel.def.effect {
            Effect::None | Effect::Names | Effect::FlowOrdered => SmallVec::new(),
            Effect::Array(array_use) => {
                resources.iter().flat_map(|&array| self.array_touches(execution, array_use, array)).collect()
            }
            Effect::Reaches | Effect::Unknown => smallvec![Touch::Unknown],
            // A stateful kernel that is given no resource has state of its own, and may act outside the program.
            Effect::Reads | Effect::Writes if resources.is_empty() => {
                let state = self.analyzer.resource_id(Resource::KernelState(execution.owner));
                smallvec![Touch::Write(state), Touch::Unknown]
            }
            Effect::Reads => resources.iter().copied().map(Touch::Read).collect(),
            Effect::Writes => resources.iter().copied().map(Touch::Write).collect(),
            Effect::Prints => smallvec![Touch::Write(self.analyzer.resource_id(Resource::Output))],
            Effect::Draws if execution.is_seeded() => {
                smallvec![Touch::Draw(self.analyzer.resource_id(Resource::RandomStream(execution.owner)))]
            }
            Effect::Draws => smallvec![Touch::UnseededDraw],
            Effect::Checks => smallvec![Touch::Check],
        }
    }

    /// Every resource that the kernel's resource operands may refer to.
    fn resources_acted_on(&mut self, execution: &Execution<'_>) -> Resources {
        let mut resources = Resources::new();
        for index in execution.resource_operands() {
            match &execution.operands[index].handles[..] {
                [] => resources.push(self.analyzer.resource_id(Resource::Behind(execution.inputs[index]))),
                known => resources.extend_from_slice(known),
            }
        }
        resources
    }

    fn array_touches(&self, execution: &Execution<'_>, array_use: ArrayUse, array: ResourceId) -> Vec<Touch> {
        let can_grow = matches!(self.analyzer.resources[array], Resource::Array { can_grow: true, .. });
        let accesses = match array_use {
            ArrayUse::Read | ArrayUse::Gather | ArrayUse::Concatenate => {
                execution.cells(array_use).into_iter().map(CellAccess::Read).collect()
            }
            ArrayUse::Write | ArrayUse::Scatter | ArrayUse::Split => {
                execution.cells(array_use).into_iter().map(CellAccess::Write).collect()
            }
            ArrayUse::Size if can_grow => vec![CellAccess::Read(Cells::Many)],
            ArrayUse::Size | ArrayUse::Create => Vec::new(),
            ArrayUse::Close => vec![CellAccess::Close],
        };
        accesses.into_iter().map(|access| Touch::Cells(array, access)).collect()
    }

    /// Notes in `known` the resources that `result`, which is the op's result `index`, may refer to.
    pub(super) fn find_handles(&mut self, execution: &Execution<'_>, index: usize, result: Value, known: &mut Known) {
        let Instance { def, declared, .. } = &**execution.kernel;
        if index == 0
            && let Some(resource) = made_resource(execution)
        {
            known.handles = smallvec![self.analyzer.resource_id(resource)];
            return;
        }
        let dtype = known.ty.as_ref().map(TensorType::dtype).or(*declared);
        let may_hold_handles = match dtype {
            Some(dtype) => can_hold_handles(dtype),
            None => def.main_dtypes().contains(DType::Resource),
        };
        if !may_hold_handles {
            return;
        }
        let mut handles = Resources::new();
        if def.is_pure() {
            // A pure kernel can give only handles that it is given.
            let is_source = |&source: &usize| source == index || !def.forwards_operands;
            for source in (0..execution.operands.len()).filter(is_source) {
                handles.extend_from_slice(execution.handles_in(source));
                known.was_stored |=
                    execution.operands[source].was_stored || execution.dtype(source) == Some(DType::Variant);
            }
        } else if matches!(
            def.effect,
            Effect::Reads | Effect::Array(ArrayUse::Read | ArrayUse::Gather | ArrayUse::Concatenate)
        ) {
            // A read gives the handles that were stored in what it reads.
            for holder in self.resources_acted_on(execution) {
                handles.extend(self.analyzer.stored.load(holder));
            }
            known.was_stored = true;
        }
        handles.sort_unstable();
        handles.dedup();
        let is_plain_list = handles.is_empty() && dtype == Some(DType::Variant);
        let is_followed = is_plain_list || (1..=MAX_ALIASES).contains(&handles.len());
        known.handles = if is_followed { handles } else { self.analyzer.opaque(result).handles };
    }
}

/// The resource that the op's first result is the handle of, if the op makes or names one.
fn made_resource(execution: &Execution<'_>) -> Option<Resource> {
    let Instance { def, attrs, .. } = &**execution.kernel;
    if def.effect == Effect::Array(ArrayUse::Create) {
        return Some(Resource::Array {
            op: execution.op,
            can_grow: attrs.get_or("dynamic_size", false).unwrap_or(false),
        });
    }
    if def.effect != Effect::Names {
        return None;
    }
    let text = |attribute| attrs.get_or(attribute, ByteString::default()).unwrap_or_default();
    let container = text("container");
    let name = text("shared_name");
    Some(match def.named_resource {
        Some(ResourceKind::Variable) if *name == *ANONYMOUS_RESOURCE => Resource::AnonymousVariable(execution.op),
        Some(ResourceKind::Variable) => Resource::Variable { container, name },
        _ if name.is_empty() => Resource::UnnamedTable(execution.owner),
        _ => Resource::Table { container, name },
    })
}
