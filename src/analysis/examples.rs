//! Finding the features that an entry parses out of `tf.Example`s.

use chainrt_core::tensor::attribute::tensor_of;
use chainrt_dialect::views::ExecuteOp;
use chainrt_dialect::{Module, Op, Value};
use foldhash::HashSet;

use super::flow::Summary;
use super::slots::Slots;
use crate::{ByteString, DType};

/// The name and the dtype of each feature that the entry, or a function that it calls, parses.
pub(crate) fn features(module: &Module, entry: &Summary) -> Vec<(String, DType)> {
    let slots = Slots::of(module);
    let (mut found, mut pending, mut seen) = (Vec::new(), vec![entry], HashSet::default());
    while let Some(summary) = pending.pop() {
        for feature in
            module[summary.block].ops.iter().filter_map(|&op| parsed_by(module, &slots, summary, op)).flatten()
        {
            if !found.contains(&feature) {
                found.push(feature);
            }
        }
        let callees = summary.callees.iter().map(|callee| &*callee.summary);
        pending.extend(callees.filter(|&callee| seen.insert(std::ptr::from_ref(callee))));
    }
    found
}

fn parsed_by(module: &Module, slots: &Slots, summary: &Summary, op: Op) -> Option<Vec<(String, DType)>> {
    let kernel = summary.kernels.get(&op)?;
    let listed = |name| kernel.attrs.get_or(name, Vec::<DType>::new()).unwrap_or_default();
    let dtypes = || ["sparse_types", "Tdense", "ragged_value_types"].into_iter().flat_map(listed);
    let in_operands = |count: usize| {
        let mut keys = Vec::new();
        for value in ExecuteOp::of(module, op)?.inputs().iter().skip(2).take(count) {
            keys.extend(constant_strings(module, slots.stored(*value).unwrap_or(*value))?);
        }
        Some(keys)
    };
    let in_attribute = |name| kernel.attrs.get::<Vec<ByteString>>(name).ok();
    let keys = match kernel.def.name() {
        "tf.ParseExampleV2" => in_operands(3)?,
        "tf.ParseExample" => in_operands(dtypes().count())?,
        "tf.ParseSingleExample" => [in_attribute("sparse_keys")?, in_attribute("dense_keys")?].concat(),
        _ => return None,
    };
    Some(keys.iter().map(|key| String::from_utf8_lossy(key).into_owned()).zip(dtypes()).collect())
}

/// The flow analysis does not track strings, so they are read off the constant.
fn constant_strings(module: &Module, value: Value) -> Option<Vec<ByteString>> {
    let op = module.defining_op(value)?;
    if module.is(op, "tfrt_fallback_async.const_string_tensor") {
        return module
            .array_items(op, "value")
            .iter()
            .map(|&item| Some(module.as_bytes(item)?.to_vec().into()))
            .collect();
    }
    Some(tensor_of(module, module.attr(op, "value")?).ok()?.as_slice()?.to_vec())
}
