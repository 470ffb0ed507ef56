//! Calls, branches, loops, and the ops on tuples and tokens.

use chainrt_core::kernel::{AttrValue, KernelResult, bail, ensure};
use chainrt_core::tensor::DType;
use chainrt_dialect::TypeData;

use super::arrays::Array;
use super::graph::text;
use super::view::{HloOp, Leaf, all_leaves, leaves};
use super::{Arrays, Rule, Translator, exactly};
use crate::graph::{Function, Port};

pub(super) fn rule_for(kind: &str) -> Option<Rule> {
    Some(match kind {
        "func.call" => |this, op, operands| this.call(this.function_named(op.attr("callee"))?, operands),
        "case" | "if" => branch,
        "while" => repeat,
        "get_tuple_element" => tuple_element,
        "tuple"
        | "optimization_barrier"
        | "after_all"
        | "create_token"
        | "sdy.sharding_constraint"
        | "builtin.unrealized_conversion_cast" => |_, _, operands| Ok(operands.to_vec()),
        // A model runs as the one replica of one partition.
        "replica_id" | "partition_id" => {
            |this, _, _| Ok(vec![Array::scalar(this.graph.integer(DType::U32, 0), DType::U32)])
        }
        _ => return None,
    })
}

fn tuple_element<'m>(_: &mut Translator<'m>, op: HloOp<'m>, arrays: &[Array]) -> Arrays {
    let module = op.module;
    let types: Vec<&TypeData> = module.operand_types(op.op).map(|ty| &module[ty]).collect();
    let [TypeData::Tuple(parts)] = types[..] else { bail!("its operand must be a tuple") };
    let index = op.axis("index", parts.len())?;
    let before = all_leaves(module, parts[..index].iter().copied())?.len();
    Ok(arrays[before..][..leaves(module, parts[index])?.len()].to_vec())
}

impl Translator<'_> {
    /// Gives the attribute that names the function.
    fn outlined(&mut self, function: Function, role: &str) -> AttrValue {
        let stem =
            self.graph.name.rsplit('/').next().unwrap_or_default().replace(|it: char| !it.is_alphanumeric(), "_");
        text(&(self.add_function)(Function { name: format!("{role}_{stem}"), ..function }))
    }
}

fn check_types(arrays: &[Array], types: &[Leaf]) -> KernelResult<()> {
    let agree = arrays.len() == types.len() && types.iter().zip(arrays).all(|(ty, array)| ty.admits(array));
    ensure!(agree, "one of its regions returns other types than it must");
    Ok(())
}

/// An index that is out of range takes the last branch. A constant one, such as a platform's, leaves only its own.
fn branch<'m>(this: &mut Translator<'m>, op: HloOp<'m>, operands: &[Array]) -> Arrays {
    let [selector] = exactly(operands)?;
    let is_if = op.kind() == "if";
    let count = op.region_count();
    let dtype = if is_if { DType::Bool } else { DType::I32 };
    ensure!(selector.rank() == 0 && selector.dtype == dtype, "a scalar of {dtype} must choose its branch");
    ensure!(if is_if { count == 2 } else { count > 0 }, "it has the wrong number of branches");
    if let Some(number) = this.graph.number_of(selector.port) {
        let index = if is_if { 1.0 - number } else { number };
        return this.region(op, if index < 0.0 { count - 1 } else { (index as usize).min(count - 1) }, &[]);
    }
    let types = op.result_leaves()?;
    let scope = this.graph.open();
    let mut branches = Vec::new();
    for index in 0..count {
        let arrays = this.region(op, index, &[])?;
        check_types(&arrays, &types)?;
        branches.push((this.graph.all_full(&arrays), this.graph.take_effects(&scope)));
    }
    let results: Vec<Port> = branches.iter().flat_map(|branch| branch.0.clone()).collect();
    let captures = this.graph.captures(&scope, &results);
    let has_effects = branches.iter().any(|branch| !branch.1.is_empty());
    let outline = |(results, effects): &(Vec<Port>, Vec<usize>)| {
        let function = this.graph.extract(&captures, results, effects);
        this.outlined(function, "branch")
    };
    let mut names: Vec<AttrValue> = branches.iter().map(outline).collect();
    this.graph.close(scope);
    let inputs = [vec![selector.port], captures].concat();
    let node = if is_if {
        this.graph.add("If", &inputs, &[("then_branch", names.remove(0)), ("else_branch", names.remove(0))])
    } else {
        this.graph.add("Case", &inputs, &[("branches", AttrValue::List(names))])
    };
    if has_effects {
        this.graph.keep(node);
    }
    Ok(this.graph.results(node, &types))
}

/// Whether the body of a loop gives back each of its tensors unchanged. JAX carries weights in this way.
fn invariants(op: HloOp<'_>) -> KernelResult<Vec<bool>> {
    let module = op.module;
    let body = &module[op.block(1)?];
    let returned = body.ops.last().map_or(&[][..], |&last| &module[last].operands);
    let mut flags = Vec::new();
    for (index, argument) in body.arguments.iter().enumerate() {
        flags.extend(leaves(module, module[*argument].ty)?.iter().map(|_| returned.get(index) == Some(argument)));
    }
    Ok(flags)
}

fn repeat<'m>(this: &mut Translator<'m>, op: HloOp<'m>, operands: &[Array]) -> Arrays {
    let types = op.result_leaves()?;
    let is_invariant = invariants(op)?;
    ensure!(is_invariant.len() == operands.len(), "its body must take its operands");
    check_types(operands, &types)?;
    let carried: Vec<usize> = (0..operands.len()).filter(|&index| !is_invariant[index]).collect();
    let carried_types: Vec<Leaf> = carried.iter().map(|&index| types[index].clone()).collect();
    let pick = |arrays: &[Array]| carried.iter().map(|&index| arrays[index].clone()).collect::<Vec<_>>();
    let merged = |changing: &[Array]| {
        let mut all = operands.to_vec();
        carried.iter().zip(changing).for_each(|(&index, array)| all[index] = array.clone());
        all
    };
    let initial = this.graph.all_full(&pick(operands));

    let scope = this.graph.open();
    let current = this.arguments(&carried_types);
    let verdict = this.region(op, 0, &merged(&current))?;
    check_types(&verdict, &[Leaf { dtype: DType::Bool, dims: Vec::new() }])?;
    let condition_effects = this.graph.take_effects(&scope);
    let next = this.region(op, 1, &merged(&current))?;
    check_types(&next, &types)?;
    let next = this.graph.all_full(&pick(&next));
    let has_effects = this.graph.has_effects(&scope) || !condition_effects.is_empty();
    let captures = this.graph.captures(&scope, &[&next[..], &[verdict[0].port]].concat());
    let arguments = [this.graph.all_full(&current), captures.clone()].concat();
    let condition = this.graph.extract(&arguments, &[verdict[0].port], &condition_effects);
    let body = this.graph.outline(&scope, &arguments, &[next, captures.clone()].concat());
    this.graph.close(scope);

    let attrs = [("cond", this.outlined(condition, "condition")), ("body", this.outlined(body, "loop"))];
    let node = this.graph.add("While", &[initial, captures].concat(), &attrs);
    if has_effects {
        this.graph.keep(node);
    }
    Ok(merged(&this.graph.results(node, &carried_types)))
}
