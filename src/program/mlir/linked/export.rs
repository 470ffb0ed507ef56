//! Prints a module so that MLIR can read it.

use chainrt_dialect::generate::irdl;
use chainrt_dialect::ops::{self, OpDef, Port};
use chainrt_dialect::{Block, Module, NewOp, Op};
use chainrt_syntax::PrintOptions;

/// Moves a name into a dialect that MLIR does not know. A dialect that is loaded from IRDL refuses unknown names.
pub(super) const UNCHECKED: &str = "chainrt_unchecked.";

/// The module's text for an MLIR context that does not know our dialects.
pub(super) fn as_unregistered(mut module: Module) -> Vec<u8> {
    // An op without a definition prints its properties as attributes. MLIR does not look for symbols in the
    // properties of an unregistered op, so `symbol-dce` would delete functions that are called.
    for op in module.walk(module.root).collect::<Vec<_>>() {
        module[op].def = module[op].def.filter(|def| !irdl::defines_dialect(ops::dialect_of(&def.name)));
    }
    let mut options = PrintOptions::default();
    options.generic = true;
    options.locations = true;
    let mut text = Vec::new();
    chainrt_syntax::print(&module, &options, &mut text).expect("writing to a vector does not fail");
    text
}

/// The module's text for an MLIR context that has loaded the IRDL. Each location is a position in the source, whatever
/// `loc(...)` it states.
pub(super) fn for_irdl(mut module: Module) -> Vec<u8> {
    let ops: Vec<Op> = module.walk(module.root).collect();
    let regions = ops.iter().flat_map(|&op| &module[op].regions);
    let blocks: Vec<Block> = regions.flat_map(|&region| &module[region]).copied().collect();
    ops.iter().for_each(|&op| module[op].location.stated = None);
    for block in blocks {
        module[block].argument_locations.iter_mut().for_each(|location| location.stated = None);
        for op in std::mem::take(&mut module[block].ops) {
            let stand_in = fit_to_irdl(&mut module, op);
            module[block].ops.extend(stand_in.into_iter().chain([op]));
        }
    }
    with_unknown_symbols_unchecked(&as_unregistered(module))
}

/// Hides an op that the IRDL cannot describe. If it can describe a part, gives an op that is that part.
fn fit_to_irdl(module: &mut Module, op: Op) -> Option<Op> {
    let name = module.text(module[op].name).into_owned();
    let dialect = ops::dialect_of(&name);
    let stand_in = match module[op].def {
        Some(def) if irdl::defines_op(def) => {
            (takes_any_types(&def.operands) || takes_any_types(&def.results)).then_some(())?;
            Some(without_untyped_values(module, op, def))
        }
        Some(_) if irdl::defines_dialect(dialect) => None,
        None if ops::accepts_unknown_ops(dialect) => None,
        _ => return None,
    };
    module[op].name = module.intern_name(format!("{UNCHECKED}{name}"));
    stand_in
}

/// IRDL would hold all the values of such a port to the type of the first.
fn takes_any_types(ports: &[Port]) -> bool {
    ports.last().is_some_and(|port| port.variadic && port.ty.is_none())
}

/// A copy of `op` without the values of those ports. It takes over the regions and the attributes.
fn without_untyped_values(module: &mut Module, op: Op, def: &OpDef) -> Op {
    let kept = |ports: &[Port]| if takes_any_types(ports) { ports.len() - 1 } else { usize::MAX };
    let mut copy = NewOp::new(module[op].name, module[op].location);
    copy.operands = module[op].operands.iter().copied().take(kept(&def.operands)).collect();
    copy.result_types = module.result_types(op).take(kept(&def.results)).collect();
    copy.attributes = module.attrs(op).to_vec();
    copy.regions = std::mem::take(&mut module[op].regions);
    module[op].attributes = Box::default();
    module.create_op(copy)
}

/// Hides the types and attributes of our dialects that the IRDL lacks, such as `#corert.shape<2>`. They can lie
/// inside another dialect's, which the IR keeps as text, so this works on the text.
fn with_unknown_symbols_unchecked(text: &[u8]) -> Vec<u8> {
    let mut out = Vec::with_capacity(text.len());
    let (mut in_string, mut is_escaped) = (false, false);
    for (index, &byte) in text.iter().enumerate() {
        out.push(byte);
        match byte {
            _ if is_escaped => is_escaped = false,
            b'\\' => is_escaped = in_string,
            b'"' => in_string = !in_string,
            b'!' | b'#' if !in_string && is_unknown_symbol(byte, &text[index + 1..]) => out.extend(UNCHECKED.bytes()),
            _ => {}
        }
    }
    out
}

fn is_unknown_symbol(sigil: u8, rest: &[u8]) -> bool {
    let length = rest.iter().take_while(|byte| byte.is_ascii_alphanumeric() || b"_$.-".contains(byte)).count();
    let name = String::from_utf8_lossy(&rest[..length]);
    let is_defined = sigil == b'!' && irdl::defines_type(&name) && rest.get(length) != Some(&b'<');
    irdl::defines_dialect(ops::dialect_of(&name)) && !is_defined
}
