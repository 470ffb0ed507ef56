//! Checks an op against the ports, attributes and regions that its definition declares.

use super::{Checked, Subject};
use crate::ops::{AttrKind, OpDef, Port, Syntax};
use crate::{Attr, AttrData, Module, Type};

impl Subject<'_> {
    pub(super) fn check_signature(&self, def: &OpDef) -> Checked {
        let (module, op) = (self.module, &self.module[self.op]);
        let extra_operands = def.syntax == Syntax::Kernel;
        self.check_ports("operand", &def.operands, module.operand_types(self.op), extra_operands)?;
        self.check_ports("result", &def.results, module.result_types(self.op), false)?;
        let (wanted, found) = (def.regions.len(), op.regions.len());
        self.require(wanted == found, format_args!("requires {wanted} regions, but has {found}"))?;
        self.require(op.successors.is_empty(), "requires zero successors")?;
        for declared in &def.attributes {
            let name = declared.name;
            match module.attr(self.op, name) {
                None => self.require(!declared.required, format_args!("requires attribute '{name}'"))?,
                Some(attr) if has_kind(module, attr, declared.kind) => {}
                Some(_) => {
                    let kind = self.describe(declared.kind);
                    return Err(self.violation(format_args!("attribute '{name}' failed to satisfy constraint: {kind}")));
                }
            }
        }
        Ok(())
    }

    fn check_ports(
        &self,
        noun: &str,
        ports: &[Port],
        types: impl ExactSizeIterator<Item = Type>,
        extra: bool,
    ) -> Checked {
        let variadic = ports.last().filter(|port| port.variadic);
        let (fixed, found) = (ports.len() - usize::from(variadic.is_some()), types.len());
        if variadic.is_some() || extra {
            self.require(found >= fixed, format_args!("expected {fixed} or more {noun}s, but found {found}"))?;
        } else {
            self.require(found == fixed, format_args!("expected {fixed} {noun}s, but found {found}"))?;
        }
        for (index, ty) in types.enumerate() {
            if let Some(wanted) = ports.get(index).or(variadic).and_then(|port| port.ty).filter(|&wanted| wanted != ty)
            {
                let (wanted, found) = (self.spell(wanted), self.spell(ty));
                return Err(self.violation(format_args!("{noun} #{index} must be {wanted}, but got '{found}'")));
            }
        }
        Ok(())
    }

    fn describe(&self, kind: AttrKind) -> String {
        match kind {
            AttrKind::Number(ty) => return format!("{} attribute", self.spell(ty)),
            AttrKind::String => "string attribute",
            AttrKind::Array => "array attribute",
            AttrKind::Strings => "string array attribute",
            AttrKind::Integers => "64-bit integer array attribute",
            AttrKind::Dictionaries => "array of dictionary attributes",
            AttrKind::Symbol => "flat symbol reference attribute",
            AttrKind::Symbols => "flat symbol reference array attribute",
            AttrKind::Elements => "constant tensor attribute",
            AttrKind::FunctionType => "type attribute of function type",
            AttrKind::Unit => "unit attribute",
        }
        .to_owned()
    }
}

fn has_kind(module: &Module, attr: Attr, kind: AttrKind) -> bool {
    let all =
        |test: &dyn Fn(Attr) -> bool| module.as_array(attr).is_some_and(|items| items.iter().all(|&item| test(item)));
    match kind {
        AttrKind::Number(wanted) => {
            matches!(module[attr], AttrData::Integer { ty, .. } | AttrData::Float { ty, .. } if ty == wanted)
        }
        AttrKind::String => module.as_name(attr).is_some(),
        AttrKind::Array => module.as_array(attr).is_some(),
        AttrKind::Strings => all(&|item| has_kind(module, item, AttrKind::String)),
        AttrKind::Integers => all(&|item| has_kind(module, item, AttrKind::Number(Type::I64))),
        AttrKind::Dictionaries => all(&|item| module.as_dictionary(item).is_some()),
        AttrKind::Symbol => module.as_symbol(attr).is_some(),
        AttrKind::Symbols => all(&|item| has_kind(module, item, AttrKind::Symbol)),
        AttrKind::Elements => matches!(
            module[attr],
            AttrData::Dense { .. }
                | AttrData::DenseStrings { .. }
                | AttrData::DenseResource { .. }
                | AttrData::Sparse { .. }
        ),
        AttrKind::FunctionType => module.as_type(attr).is_some_and(|ty| module.as_signature(ty).is_some()),
        AttrKind::Unit => attr == Attr::UNIT,
    }
}
