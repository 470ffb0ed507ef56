//! The instructions of what the optimiser's passes leave in the IR: regions, and matmuls that look ahead.

use std::sync::Arc;

use chainrt_core::kernel::placement::Request;
use chainrt_core::kernel::{ListOp, Primitive};
use chainrt_dialect::conventions::LOOK_AHEAD_MARK;
use chainrt_dialect::{Module, Op, Value, ops};
use foldhash::HashMap;

use super::{Choice, Selected, Selection, Subject};
use crate::lower::Lowering;
use crate::plan::{Region, Site, Source, Variation};
use crate::runtime::instructions::lookahead::LookAhead;
use crate::runtime::instructions::regions::RegionStep;

pub(super) fn select(lowering: &mut Lowering<'_>, subject: Subject<'_>) -> Choice {
    if subject.name == ops::REGION {
        return Selected::new(region(lowering, subject)?).into();
    }
    let is_marked = lowering.optimizes && subject.module.attr(subject.op, LOOK_AHEAD_MARK).is_some();
    Ok(is_marked.then(|| look_ahead(lowering, subject.op)).flatten().map(Selection::Step))
}

fn region(lowering: &mut Lowering<'_>, subject: Subject<'_>) -> Result<RegionStep, String> {
    let Subject { module, op, .. } = subject;
    let body = &module[module.body(op).expect("the verifier requires a body")];
    let (&terminator, members) = body.ops.split_last().expect("the verifier requires a return");
    let mut sources: HashMap<Value, Source> = body.arguments.iter().copied().zip((0..).map(Source::Input)).collect();
    let mut sites = Vec::new();
    let mut kernels = Vec::new();
    for &member in members {
        if let Some((kernel_site, kernel)) = lowering.tables.plannable_site(member) {
            let results = module[member].results;
            let operands = module[member].operands.iter().map(|operand| sources[operand].clone()).collect();
            sources.extend(
                results.iter().enumerate().map(|(index, it)| (it, Source::Result { site: sites.len(), index })),
            );
            sites.push(Site { op: member, kernel, operands, result_count: results.len() });
            kernels.push(kernel_site);
            continue;
        }
        match super::select(lowering, member) {
            Ok(Selection::Constant(crate::runtime::Value::Tensor(constant))) => {
                sources.insert(module[member].results.at(0), Source::Constant(constant));
                continue;
            }
            Ok(_) => lowering.refuse(member, format!("a '{}' holds only constants and pure numeric ops", ops::REGION)),
            Err(message) => lowering.refuse(member, message),
        }
        // The program is refused, but the ops that follow are still checked.
        sources.extend(module[member].results.iter().map(|result| (result, Source::Input(0))));
    }
    let mut requests = kernels.iter().filter_map(|site| site.request());
    let request = requests.next().cloned().unwrap_or_else(|| Request::new("CPU:0"));
    if !requests.all(|other| *other == request) {
        return Err(format!("the ops of a '{}' must all have one device", ops::REGION));
    }
    let sizes: Vec<i64> = module.array_items(op, "sizes").iter().filter_map(|&item| module.as_integer(item)).collect();
    let variation = |(index, &input): (usize, &Value)| {
        if is_set_once(module, input) {
            Variation::None
        } else if sizes.contains(&(index as i64)) {
            Variation::WithShapes
        } else {
            Variation::Any
        }
    };
    let region = Region {
        op,
        inputs: module[op].operands.iter().enumerate().map(variation).collect(),
        stated_types: module[op].operands.iter().map(|&input| lowering.stated_type(input)).collect(),
        sites,
        outputs: module[terminator].operands.iter().map(|output| sources[output].clone()).collect(),
        request,
        disabled_rewrites: Arc::clone(&lowering.disabled_rewrites),
    };
    let region = Arc::new(region);
    lowering.regions.push(Arc::clone(&region));
    Ok(RegionStep { region, kernels, plans: lowering.optimizes.then(|| lowering.tables.layout.add()) })
}

fn is_set_once(module: &Module, value: Value) -> bool {
    module.defining_op(value).is_some_and(|op| module.is(op, "tfrt_fallback_async.get_resource"))
}

/// The instruction of a matmul on the host that keeps rows apart, and whose first operand is an item of a list.
fn look_ahead(lowering: &mut Lowering<'_>, op: Op) -> Option<Selected> {
    let module = lowering.module;
    let (site, kernel) = lowering.tables.plannable_site(op)?;
    let [item, _] = module[op].operands[..] else { return None };
    let reader = module.defining_op(item)?;
    let [list, index, ..] = module[reader].operands[..] else { return None };
    let read = lowering.tables.pure_kernel(reader)?.fixed_primitive(module[reader].operands.len())?;
    let keeps_rows = matches!(kernel.fixed_primitive(2)?, Primitive::Contraction(equation) if equation.keeps_rows());
    let suits = keeps_rows && matches!(read, Primitive::List(ListOp::Item)) && module[op].results.len() == 1;
    (suits && site.request()?.is_host())
        .then(|| Selected { extra_operands: vec![list, index], ..Selected::new(LookAhead(site)) })
}
