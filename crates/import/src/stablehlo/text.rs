//! A module of StableHLO that is a model by itself. Each of its public functions is an entry.

use chainrt_core::Error;
use chainrt_core::error::Diagnostic;
use chainrt_dialect::{Module, Op, ops};
use chainrt_syntax::Text;

use super::view::{HloOp, leaves, location_name};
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

/// The inputs and the outputs of a function that has been translated, by the names that JAX has given them.
fn parameters(module: &Module, function: Op) -> [Vec<Parameter>; 2] {
    let (inputs, outputs) = module.signature(function).unwrap_or_default();
    let locations = module.body(function).map_or(&[][..], |body| &module[body].argument_locations);
    let sides = [(inputs, "arg_attrs", "input", locations), (outputs, "res_attrs", "output", &[])];
    sides.map(|(types, dictionaries, fallback, locations)| {
        let mut taken = Names::default();
        let mut parameters = Vec::new();
        for (index, &ty) in types.iter().enumerate() {
            let stated = |key| {
                let value = module.lookup(*module.array_items(function, dictionaries).get(index)?, key)?;
                Some(module.text(module.as_name(value)?).into_owned())
            };
            let path = ["jax.global_constant", "jax.arg_info", "jax.result_info"].into_iter().find_map(stated);
            let path = path.or_else(|| location_name(module, locations.get(index)?.stated));
            let name = path.as_deref().and_then(name_of_path).unwrap_or_else(|| format!("{fallback}_{index}"));
            for leaf in leaves(module, ty).unwrap_or_default() {
                parameters.push(Parameter::new(taken.unique(name.clone()), Some(leaf.to_type())));
            }
        }
        parameters
    })
}

/// `params_dense_0` for `params['dense'][0]`, and `logits` for `result['logits']`. Positions alone name nothing.
fn name_of_path(path: &str) -> Option<String> {
    let steps = path.split(|it: char| !(it.is_alphanumeric() || it == '_')).filter(|step| !step.is_empty());
    let steps: Vec<&str> = steps.skip_while(|step| *step == "result" || step.parse::<usize>().is_ok()).collect();
    (!steps.is_empty()).then(|| steps.join("_"))
}
