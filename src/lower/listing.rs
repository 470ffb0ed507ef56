//! Lowered code as text, for `opt --print-lowered`. Nothing reads it back.

use std::fmt::{self, Display, Formatter};

use chainrt_dialect::Module;
use chainrt_dialect::views::{CreateOp, KernelOp};

use crate::runtime::code::{Code, Function, Operand, Step, Target};

pub(crate) struct Listing<'a> {
    pub module: &'a Module,
    pub code: &'a Code,
}

fn commas(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

impl Display for Target {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Register { stream, register } => write!(f, "s{stream}.r{register}"),
            Self::Result(index) => write!(f, "result {index}"),
        }
    }
}

impl Display for Operand {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Read(register) => write!(f, "r{register}"),
            Self::Move(register) => write!(f, "move r{register}"),
            Self::Constant(index) => write!(f, "c{index}"),
        }
    }
}

fn sent(targets: &[Target]) -> String {
    if targets.is_empty() { String::new() } else { format!(" -> {}", commas(targets)) }
}

impl Listing<'_> {
    fn function(&self, f: &mut Formatter<'_>, function: &Function) -> fmt::Result {
        writeln!(f, "function @{}", function.name.escape_debug())?;
        for (index, targets) in function.arguments.iter().enumerate() {
            writeln!(f, "  argument {index}{}", sent(targets))?;
        }
        let mut returned = function.returned_constants.iter().peekable();
        for (index, constant) in function.constants.iter().enumerate() {
            let targets = returned.next_if(|entry| entry.0 == index).map_or(&[][..], |entry| &entry.1);
            writeln!(f, "  c{index} = {constant}{}", sent(targets))?;
        }
        for (index, stream) in function.streams.iter().enumerate() {
            writeln!(f, "  stream s{index} (cost {}, waits for {})", stream.cost, stream.import_count)?;
            stream.steps.iter().try_for_each(|step| self.step(f, step))?;
        }
        if let Some(results) = &function.direct_results {
            writeln!(f, "  return({})  // direct", commas(results))?;
        }
        Ok(())
    }

    fn step(&self, f: &mut Formatter<'_>, step: &Step) -> fmt::Result {
        let place = |result: &crate::runtime::code::Destination| {
            let places: Vec<String> = result
                .register
                .iter()
                .map(|register| format!("r{register}"))
                .chain(result.targets.iter().map(Target::to_string))
                .collect();
            match &places[..] {
                [] => "_".to_owned(),
                [only] => only.clone(),
                _ => format!("({})", places.join(", ")),
            }
        };
        let op = &self.module[step.op];
        let results = commas(step.results.iter().map(place));
        let members = step.instruction.ops();
        if !members.is_empty() {
            let lines = commas(members.iter().map(|&op| self.module[op].location.position.line));
            return writeln!(f, "    {results} = region({})  // lines {lines}", commas(&step.operands));
        }
        let name = KernelOp::of(self.module, step.op).map_or_else(|| self.module.text(op.name), |op| op.name());
        let prefix = if CreateOp::of(self.module, step.op).is_some() { "create " } else { "" };
        let equals = if results.is_empty() { "" } else { " = " };
        writeln!(
            f,
            "    {results}{equals}{prefix}{}({})  // line {}",
            name.escape_debug(),
            commas(&step.operands),
            op.location.position.line
        )
    }
}

impl Display for Listing<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for (index, function) in self.code.functions.iter().enumerate() {
            f.write_str(if index == 0 { "" } else { "\n" })?;
            self.function(f, function)?;
        }
        Ok(())
    }
}
