//! Every call into MLIR. They run only in a [`worker`](super::worker) process.

use std::cell::RefCell;
use std::fmt::Write as _;
use std::iter::successors;
use std::rc::Rc;

use chainrt_dialect::AlignedBytes;
use chainrt_dialect::generate::irdl;
use melior::diagnostic::{Diagnostic, DiagnosticSeverity};
use melior::dialect::DialectRegistry;
use melior::ir::attribute::StringAttribute;
use melior::ir::operation::{OperationLike, OperationMutLike, OperationPrintingFlags};
use melior::ir::{BlockLike, Location, Module, RegionLike};
use melior::pass::PassManager;
use melior::{Context, utility};

use super::protocol::{Fault, Message, Reply, unlocated};

pub(super) fn bytecode_of(file: &str, text: &[u8]) -> Reply {
    let mlir = Mlir::new(file);
    Ok(mlir.parse(text)?.as_operation().write_bytecode())
}

pub(super) fn run_pipeline(file: &str, text: &[u8], pipeline: &str) -> Reply {
    utility::register_all_passes();
    let mlir = Mlir::new(file);
    let pipeline = pipeline.trim();
    let is_anchored = pipeline.starts_with("builtin.module(") || pipeline.starts_with("any(");
    let pipeline = if is_anchored { pipeline.to_owned() } else { format!("builtin.module({pipeline})") };
    let manager = PassManager::new(&mlir.context);
    utility::parse_pass_pipeline(manager.as_operation_pass_manager(), &pipeline).map_err(|error| match error {
        melior::Error::ParsePassPipeline(report) => unlocated(reason_in(&report)),
        other => unlocated(other),
    })?;
    let mut module = mlir.parse(text)?;
    manager.run(&mut module).map_err(|_| mlir.faults())?;
    generic_text(&module)
}

/// MLIR reports a bad pipeline as it would a file, with a position and an excerpt.
fn reason_in(report: &str) -> &str {
    let line = report.lines().next().unwrap_or(report);
    line.split_once("error: ").map_or(line, |(_, reason)| reason)
}

pub(super) fn verify(file: &str, text: &[u8]) -> Reply {
    let mlir = Mlir::new(file);
    mlir.load_irdl()?;
    mlir.parse(text).map(|_| Vec::new())
}

fn generic_text(module: &Module<'_>) -> Reply {
    let flags = OperationPrintingFlags::new().print_generic_operation_form().enable_debug_info(true, false);
    module.as_operation().to_string_with_flags(flags).map(String::into_bytes).map_err(unlocated)
}

/// A context with all of MLIR's dialects, and the errors that it has reported.
struct Mlir {
    context: Context,
    faults: Rc<RefCell<Vec<Fault>>>,
}

impl Mlir {
    /// Makes a context in which only locations in `file` become positions.
    fn new(file: &str) -> Self {
        let registry = DialectRegistry::new();
        utility::register_all_dialects(&registry);
        let context = Context::new_with_registry(&registry, false);
        context.set_allow_unregistered_dialects(true);
        let faults = Rc::new(RefCell::new(Vec::new()));
        let collected = Rc::clone(&faults);
        let file = file.to_owned();
        context.attach_diagnostic_handler(move |diagnostic| {
            if matches!(diagnostic.severity(), DiagnosticSeverity::Error) {
                collected.borrow_mut().push(fault(&diagnostic, &file));
            }
            true
        });
        Self { context, faults }
    }

    /// Why the last call failed.
    fn faults(&self) -> Vec<Fault> {
        let faults = self.faults.take();
        if faults.is_empty() { unlocated("MLIR gave no reason") } else { faults }
    }

    /// Parses and verifies text or bytecode. melior's own `parse` takes only UTF-8, and panics on a NUL.
    fn parse(&self, input: &[u8]) -> Result<Module<'_>, Vec<Fault>> {
        // The lexer expects a NUL after the text, and the bytecode reader expects its blobs to be aligned.
        let mut buffer = AlignedBytes::zeroed(input.len() + 1).map_err(unlocated)?;
        buffer[..input.len()].copy_from_slice(input);
        let input = mlir_sys::MlirStringRef { data: buffer.as_ptr().cast(), length: input.len() };
        // SAFETY: `input` lies in `buffer`, which outlives the call, and MLIR copies what it keeps. The result is null
        // or a module that nothing else owns, and its lifetime is tied to the context here.
        let module = unsafe { Module::from_option_raw(mlir_sys::mlirModuleCreateParse(self.context.to_raw(), input)) };
        module.ok_or_else(|| self.faults())
    }

    /// IRDL's verifier refuses dots in names but its loader does not, so they are put back between the two.
    fn load_irdl(&self) -> Result<(), Vec<Fault>> {
        let definitions = self.parse(irdl::text().as_bytes())?;
        let dialects = successors(definitions.body().first_operation(), |dialect| dialect.next_in_block());
        let firsts = dialects.filter_map(|dialect| dialect.first_region()?.first_block()?.first_operation_mut());
        let members = firsts.flat_map(|first| successors(Some(first), |member| member.next_in_block_mut()));
        let ops = members.filter(|member| member.name().as_string_ref().as_str() == Ok("irdl.operation"));
        for (mut op, mnemonic) in ops.zip(irdl::mnemonics()) {
            op.set_attribute("sym_name", StringAttribute::new(&self.context, mnemonic).into());
        }
        if utility::load_irdl_dialects(&definitions) { Ok(()) } else { Err(self.faults()) }
    }
}

fn fault(diagnostic: &Diagnostic<'_>, file: &str) -> Fault {
    let notes = (0..diagnostic.note_count()).flat_map(|index| diagnostic.note(index)).map(|note| message(&note, file));
    // That note prints the op as MLIR got it. The excerpt shows it as it was written.
    let notes = notes.filter(|note| !note.text.starts_with("see current operation"));
    Fault { error: message(diagnostic, file), notes: notes.collect() }
}

fn message(diagnostic: &Diagnostic<'_>, file: &str) -> Message {
    let mut text = String::new();
    if write!(text, "{diagnostic}").is_err() {
        text.push_str("(text that is not UTF-8)");
    }
    let is_in_file = |place: &Location<'_>| {
        place.is_file_line_col_range() && place.file_line_col_range_filename().as_string_ref().as_str() == Ok(file)
    };
    match successors(Some(diagnostic.location()), inner_location).find(is_in_file) {
        Some(place) => Message {
            line: place.file_line_col_range_start_line() as u32,
            column: place.file_line_col_range_start_column() as u32,
            text,
        },
        None => Message { line: 0, column: 0, text },
    }
}

/// Passes wrap the locations of the ops that they inline.
fn inner_location<'c>(location: &Location<'c>) -> Option<Location<'c>> {
    if location.is_call_site() {
        Some(location.call_site_callee())
    } else if location.is_name() {
        Some(location.name_child_location())
    } else {
        None
    }
}
