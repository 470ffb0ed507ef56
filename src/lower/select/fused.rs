//! The instructions that the optimiser puts in the place of ops.

use chainrt_dialect::{Module, Op, Value};
use foldhash::{HashMap, HashSet};
use indexmap::IndexSet;
use smallvec::{SmallVec, smallvec};

use super::Selected;
use crate::lower::invariants::ListItem;
use crate::lower::{Constants, Lowering, Unit};
use crate::plan::{Region, Site, Source, Variation};
use crate::runtime::instructions::lookahead::LookAhead;
use crate::runtime::instructions::regions::RegionStep;

/// One unit for `ops`, which have been selected as plannable and are in the order of the text.
pub(in crate::lower) fn region(
    lowering: &mut Lowering<'_>,
    ops: Vec<Op>,
    constants: &Constants,
    needed_outside: &HashSet<Value>,
) -> Unit {
    let module = lowering.module;
    let mut inputs = IndexSet::<Value>::new();
    let mut made_inside = HashMap::<Value, Source>::default();
    let mut sites = Vec::new();
    let mut kernels = Vec::new();
    let mut results = SmallVec::new();
    for (site, &op) in ops.iter().enumerate() {
        let source = |value: &Value| match (made_inside.get(value), constants.get(value)) {
            (Some(source), _) => source.clone(),
            (_, Some(constant)) => Source::Constant(constant.tensor().clone()),
            _ => Source::Input(inputs.insert_full(*value).0),
        };
        let operands = module[op].operands.iter().map(source).collect();
        let (kernel_site, kernel) = lowering.tables.plannable_site(op);
        sites.push(Site { op, kernel, operands, result_count: module[op].results.len() });
        kernels.push(kernel_site);
        for (index, value) in module[op].results.iter().enumerate() {
            made_inside.insert(value, Source::Result { site, index });
            if needed_outside.contains(&value) {
                results.push(value);
            }
        }
    }
    let variation = |&input: &Value| {
        if is_set_once(module, input) {
            Variation::None
        } else if lowering.from_shapes.contains(&input) {
            Variation::WithShapes
        } else {
            Variation::Any
        }
    };
    let outputs = results.iter().map(|result| made_inside[result].clone()).collect();
    let region = Region { inputs: inputs.iter().map(variation).collect(), sites, outputs };
    let selected = Selected::new(RegionStep { region, kernels, plans: lowering.tables.layout.add() });
    Unit { operands: inputs.into_iter().collect(), results, ops: ops.into(), selected }
}

fn is_set_once(module: &Module, value: Value) -> bool {
    module.defining_op(value).is_some_and(|op| module.is(op, "tfrt_fallback_async.get_resource"))
}

/// The unit for a plannable matmul, in a loop, of `item` and a weight that no iteration changes.
pub(in crate::lower) fn look_ahead(lowering: &mut Lowering<'_>, op: Op, item: ListItem) -> Unit {
    let module = lowering.module;
    let (site, _) = lowering.tables.plannable_site(op);
    Unit {
        ops: smallvec![op],
        operands: module[op].operands.iter().copied().chain([item.list, item.index]).collect(),
        results: module[op].results.iter().collect(),
        selected: Selected::new(LookAhead(site)),
    }
}
