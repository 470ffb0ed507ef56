//! Running a file the way TFRT's `bef_executor` does: each function that takes no arguments, one after the other.

use std::sync::Arc;

use chainrt_core::device::guard::Levels;
use chainrt_core::error::{Diagnostic, Diagnostics, Error, Result};
use chainrt_core::memory::MemoryStats;
use chainrt_core::tensor::summary;
use chainrt_dialect::Type;
use chainrt_dialect::conventions::defined_functions;
use chainrt_syntax::spell_type;

use crate::program::Program;
use crate::runtime::code::{Code, FunctionId};
use crate::runtime::{Call, Fault, Host, Run, Value};
use crate::session::{RunOptions, SessionOptions};

/// What [`Program::run_functions`] runs, and how.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct DriverOptions {
    /// The functions to run, in this order. If the list is empty, all run, in the order of the text.
    pub functions: Vec<String>,
    /// The function that runs first, and once, if the program has it.
    pub init_function: Option<String>,
    /// Shows the status code of each error that a function returns.
    pub print_error_code: bool,
    /// The threads, the allocator and the output. No initializers are run.
    pub session: SessionOptions,
    /// The timeout and the cancellation of each function.
    pub run: RunOptions,
}

/// What came of [`Program::run_functions`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DriverReport {
    /// A diagnostic for each op that failed.
    pub failures: Diagnostics,
    /// What each allocator gave.
    pub memory: Vec<MemoryStats>,
}

impl Program {
    /// Runs functions that take no arguments, and prints `bef_executor`'s lines about them.
    ///
    /// Each gets new kernels, variables and resources, and runs to the end of all its work. One that fails does not
    /// stop the rest; one that times out does.
    pub fn run_functions(&self, options: &DriverOptions) -> Result<DriverReport> {
        let init = options.init_function.as_ref().and_then(|name| self.lookup(name)).map(|found| found.0);
        let mut chosen: Vec<FunctionId> =
            options.functions.iter().map(|name| Ok(self.find(name)?.0)).collect::<Result<_>>()?;
        if options.functions.is_empty() {
            chosen = (0..self.functions().len()).map(FunctionId).collect();
        }
        let (host, ops) = (options.session.host()?, defined_functions(&self.module.ir).collect::<Vec<_>>());
        let (code, mut failures) = (self.code_with(options.session.probes())?, Vec::new());
        for id in init.into_iter().chain(chosen.into_iter().filter(|&id| Some(id) != init)) {
            match self.module.ir.signature(ops[id.0]).unwrap_or_default() {
                ([], results) => failures.extend(self.run_function(&host, &code, id, results, options)?),
                _ => {
                    host.print(format!("--- Not running '{}' because it has arguments.", self.functions()[id.0].name()))
                }
            }
        }
        Ok(DriverReport { failures: self.module.text.annotate(failures), memory: host.memory.stats() })
    }

    fn run_function(
        &self,
        host: &Arc<Host>,
        code: &Arc<Code>,
        id: FunctionId,
        result_types: &[Type],
        options: &DriverOptions,
    ) -> Result<Vec<Diagnostic>> {
        let name = self.functions()[id.0].name();
        host.print(format!("--- Running '{name}':"));
        let run = Run::new(
            crate::session::new_state(self, Arc::clone(code), Arc::clone(host)),
            options.run.cancellation.clone(),
            Levels::current(),
            options.run.watch(host),
        );
        let outcome = Call::new(run, id, None).execute(Vec::new(), options.run.timeout)?;
        if !result_types.is_empty() {
            let shown: Vec<_> =
                outcome.results.iter().zip(result_types).map(|(value, &ty)| self.show(value, ty, options)).collect();
            host.print(format!("'{name}' returned {}", shown.join(",")));
        }
        match options.run.timeout.filter(|_| outcome.was_cut_short && outcome.has_timed_out) {
            Some(timeout) => Err(Error::TimedOut(timeout)),
            None => Ok(outcome.failures),
        }
    }

    fn show(&self, value: &Value, ty: Type, options: &DriverOptions) -> String {
        match (value, ty) {
            (Value::Error(fault), _) if options.print_error_code => {
                format!(
                    "<<error: {fault}, code: {}>>",
                    if matches!(fault, Fault::Cancelled) { "CANCELLED" } else { "INTERNAL" }
                )
            }
            (Value::Error(_), _) => value.to_string(),
            (Value::Tensor(scalar), Type::I1 | Type::I32 | Type::I64) => scalar.summary(1),
            (_, Type::F32) => summary::exponential(value.scalar::<f32>().into(), 6),
            (_, Type::F64) => summary::exponential(value.scalar(), 6),
            _ => format!("{} value", spell_type(&self.module.ir, ty)),
        }
    }
}
