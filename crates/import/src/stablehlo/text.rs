//! A module of StableHLO that is a model by itself. Each of its public functions is an entry.

use chainrt_core::Error;
use chainrt_core::error::Diagnostic;
use chainrt_dialect::{Module, Op, ops};
use chainrt_syntax::Text;

use super::view::{HloOp, Leaf, all_leaves, leaves};
use super::{Fault, Setting, translate};
use crate::Options;
use crate::error::{Imported, refuse};
use crate::graph::{Entry, Model, Parameter};
use crate::tf_dialect::Names;

pub(crate) fn read(text: &Text, options: &Options) -> Imported<Model> {
    options.check_nothing_chosen()?;
    let module = &text.parse_verified(true).map_err(Error::Program)?;
    let located = |Fault { op, message }| {
        let message = format!("cannot import '{}': {message}", HloOp::new(module, op).name());
        Error::Program(text.annotate(vec![Diagnostic::error(
            &module.source_name,
            module[op].location.position,
            message,
        )]))
    };
    let mut model = Model::default();
    for op in module.children(module.root).filter(|&op| is_entry(module, op)) {
        let function =
            translate(module, op, &Setting::default(), &mut |function| model.library.add(function)).map_err(located)?;
        let [inputs, outputs] = parameters(module, op);
        model.entries.push(Entry::new(function.name.clone(), function, inputs, outputs));
    }
    if model.entries.is_empty() {
        refuse!("the module has no public function");
    }
    Ok(model)
}

/// JAX leaves public the functions that its custom calls take as bodies.
fn is_entry(module: &Module, op: Op) -> bool {
    let visibility = module.attr(op, "sym_visibility").and_then(|visibility| module.as_bytes(visibility));
    let is_body = || {
        let lists = module
            .walk(module.root)
            .filter_map(|user| module.as_array(HloOp::new(module, user).attr("called_computations")?));
        lists.flatten().any(|&symbol| module.as_symbol(symbol) == module.symbol_name(op))
    };
    module.is(op, ops::FUNC) && module.body(op).is_some() && visibility.map_or_else(|| !is_body(), |it| it == b"public")
}

/// The inputs and the outputs of a function that has been translated. They are named as those of any program are.
fn parameters(module: &Module, function: Op) -> [Vec<Parameter>; 2] {
    let (_, results) = module.signature(function).unwrap_or_default();
    let mut taken = Names::default();
    let mut inputs = Vec::new();
    for (index, &argument) in module.body(function).iter().flat_map(|&body| &module[body].arguments).enumerate() {
        let written = module[argument].name.map(|name| module.text(name)).unwrap_or_default();
        // The generic form numbers arguments through the whole module, and an input has one name in every form.
        let is_numbered = written.strip_prefix("arg").is_some_and(|number| number.parse::<usize>().is_ok());
        let name = if is_numbered { format!("arg{index}") } else { written.into_owned() };
        let own = leaves(module, module[argument].ty).unwrap_or_default();
        inputs.extend(own.iter().map(|leaf| Parameter::new(taken.unique(name.clone()), Some(leaf.to_type()))));
    }
    let outputs = all_leaves(module, results.iter().copied()).unwrap_or_default();
    let output = |(index, leaf): (usize, &Leaf)| Parameter::new(format!("arr_{index}"), Some(leaf.to_type()));
    [inputs, outputs.iter().enumerate().map(output).collect()]
}
