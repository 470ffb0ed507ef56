//! Warnings about programs that verify, but race, fail or copy where that was not meant.

mod attributes;
mod messages;

use std::fmt;
use std::str::FromStr;

use chainrt_core::device::guard::Levels;
use chainrt_core::error::{Error, Result};
use chainrt_dialect::{Op, views};
use foldhash::HashSet;

pub(crate) use self::attributes::is_undeclared;
use self::messages::{Warning, Writer};
use crate::analysis::calls::scopes;
use crate::analysis::flow::{Analysis, Problem};
use crate::program::Kernels;
use crate::{Device, Diagnostic, Diagnostics, Module, Severity};

/// A kind of warning. It displays as, and parses from, its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Lint {
    /// `race`: two ops touch one variable, table, tensor array, resource slot or seeded random stream, or both print;
    /// one of them changes it, and nothing orders them.
    Race,
    /// `unchained-effect`: an op with an effect is a plain `executeop`.
    UnchainedEffect,
    /// `unawaited-effect`: the chain that a function returns does not wait for an effect.
    UnawaitedEffect,
    /// `invalid-op`: the dtypes, shapes, arity or attributes of an op make it fail whenever it runs.
    InvalidOp,
    /// `missing-kernel`: an op has no kernel.
    MissingKernel,
    /// `createop-mismatch`: an `executeop` says something other than the `createop` whose kernel it runs.
    CreateopMismatch,
    /// `small-arena`: an allocator's capacity is less than is certainly needed at one time.
    SmallArena,
    /// `transfer`: the transfer guard would refuse or log a copy.
    Transfer,
    /// `not-followed`: calls are too deep or too many to be checked together.
    NotFollowed,
    /// `unknown-attribute`: an op is given an attribute that it does not declare, and so ignores.
    UnknownAttribute,
}

const NAMES: [(&str, Lint); 10] = [
    ("race", Lint::Race),
    ("unchained-effect", Lint::UnchainedEffect),
    ("unawaited-effect", Lint::UnawaitedEffect),
    ("invalid-op", Lint::InvalidOp),
    ("missing-kernel", Lint::MissingKernel),
    ("createop-mismatch", Lint::CreateopMismatch),
    ("small-arena", Lint::SmallArena),
    ("transfer", Lint::Transfer),
    ("not-followed", Lint::NotFollowed),
    ("unknown-attribute", Lint::UnknownAttribute),
];

impl Lint {
    /// The lint that has given a warning, whose message ends with its name in brackets.
    pub fn of(warning: &Diagnostic) -> Option<Self> {
        let (_, name) = warning.message().strip_suffix(']')?.rsplit_once('[')?;
        name.parse().ok().filter(|_| warning.severity() == Severity::Warning)
    }
}

impl fmt::Display for Lint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(NAMES[*self as usize].0)
    }
}

impl FromStr for Lint {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        chainrt_core::error::choose("lint", &NAMES, name)
    }
}

/// What [`Module::lint`] assumes, and keeps quiet about.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct LintOptions {
    /// The kernels that the module's ops may name.
    pub kernels: Kernels,
    /// As [`SessionOptions::device`](crate::SessionOptions::device). Every device that is named is taken to exist.
    pub device: Device,
    /// The lints that give no warning.
    pub allowed: Vec<Lint>,
}

/// The attribute that lists the lints which an op, a function or a module allows.
const ALLOW: &str = "chainrt.allow";

impl Module {
    /// Looks for races, forgotten chains and ops that are sure to fail, without running anything. Copies between
    /// devices are judged by this thread's [`transfer_guard`](crate::transfer_guard) levels.
    ///
    /// ```
    /// use chainrt::{LintOptions, Module, ParseOptions};
    ///
    /// let module = Module::read("examples/race.mlir", &ParseOptions::default())?;
    /// assert!(module.lint(&LintOptions::default())[0].message().ends_with("[race]"));
    /// # Ok::<(), chainrt::Error>(())
    /// ```
    pub fn lint(&self, options: &LintOptions) -> Diagnostics {
        let module = &self.ir;
        let allowances = allowances(module);
        let mut warnings = Vec::new();
        if !options.allowed.contains(&Lint::UnknownAttribute) {
            warnings.extend(attributes::undeclared(module, &options.kernels, &allowances));
        }
        let mut reported = HashSet::default();
        for warning in scopes(module).into_iter().flat_map(|scope| analyze(module, scope, options)) {
            let is_allowed = options.allowed.contains(&warning.lint)
                || warning.involved_ops().any(|op| allowances.contains(&(op, warning.lint)));
            if !is_allowed && reported.insert((warning.lint, warning.subject.clone())) {
                warnings.push(warning);
            }
        }
        self.diagnostics(warnings)
    }

    /// The `unknown-attribute` warnings of [`Self::lint`] alone. They need no analysis, so every load can afford them.
    pub fn unknown_attributes(&self, kernels: &Kernels) -> Diagnostics {
        self.diagnostics(attributes::undeclared(&self.ir, kernels, &allowances(&self.ir)))
    }

    fn diagnostics(&self, warnings: Vec<Warning>) -> Diagnostics {
        self.text.annotate(warnings.into_iter().map(|warning| warning.into_diagnostic(&self.ir)).collect())
    }
}

/// A warning for each problem in the functions of `scope`. One that is reached in several ways is repeated.
fn analyze(module: &chainrt_dialect::Module, scope: Op, options: &LintOptions) -> Vec<Warning> {
    let analysis = Analysis::of(module, scope, &options.kernels, options.device, None);
    let writer = Writer { module, analysis: &analysis, guard: Levels::current() };
    let mut visits: Vec<_> = analysis.visits().collect();
    // Callees come first, so that an effect which its own function does not wait for is reported there.
    visits.sort_by_key(|visit| visit.caller.is_none());
    let mut warnings = Vec::new();
    for visit in &visits {
        for problem in &visit.summary.problems {
            if visit.may_run || !matters_only_if_run(problem) {
                warnings.extend(writer.warning(problem, visit));
            }
        }
    }
    warnings
}

/// Whether the problem is harmless in a branch that a constant rules out. A missing chain is reported even there.
fn matters_only_if_run(problem: &Problem) -> bool {
    matches!(problem, Problem::Invalid(..) | Problem::TooSmall { .. } | Problem::Transfer(_))
}

/// Each op with each lint that it, or an op around it, allows.
pub(crate) type Allowances = HashSet<(Op, Lint)>;

pub(crate) fn allowances(module: &chainrt_dialect::Module) -> Allowances {
    let mut allowed = HashSet::default();
    for op in module.walk(module.root) {
        for lint in lints_allowed_by(module, op) {
            if !allowed.contains(&(op, lint)) {
                allowed.extend(module.walk(op).map(|inner| (inner, lint)));
            }
        }
    }
    allowed
}

/// The lints in the op's own `chainrt.allow`, which an `executeop` writes among its kernel's attributes.
fn lints_allowed_by(module: &chainrt_dialect::Module, op: Op) -> impl Iterator<Item = Lint> {
    let list = module.attr(op, ALLOW).or_else(|| views::op_attr(module, op, ALLOW));
    let names = list.and_then(|list| module.as_array(list)).unwrap_or_default();
    names.iter().filter_map(|&name| module.text(module.as_name(name)?).parse().ok())
}
