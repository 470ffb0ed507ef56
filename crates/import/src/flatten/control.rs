//! Branches and loops. Their bodies are copied for each use, with the constants and resources that they are given.

use super::super::error::Imported;
use super::super::flat::{Action, Body, BodyId, Footprint, Operand, Step};
use super::super::graph::{Function, Port, RUNS_AS_SWITCHES};
use super::{Binding, Flattener, IDENTITIES, Site, values};

impl Flattener<'_> {
    /// Flattens an `If` or a `Case`. If a constant chooses the branch, that branch is inlined.
    pub(super) fn branch(&mut self, body: &mut Body, site: &Site<'_>, inputs: &[Binding]) -> Imported<Vec<Binding>> {
        let node = site.node;
        let is_if = site.node.op.ends_with("If");
        let names: Vec<String> =
            if is_if { vec![node.attr("then_branch")?, node.attr("else_branch")?] } else { node.attr("branches")? };
        let Some((&selector, arguments)) = inputs.split_first().filter(|_| !names.is_empty()) else {
            return Err(node.error("it has no branch, or nothing that chooses one"));
        };
        let selector = self.read(body, selector)?;
        if let Some(index) = self.known_branch(selector, is_if)? {
            return self.call(body, site, &names[index.min(names.len() - 1)], arguments);
        }
        let fixed: Vec<_> = arguments.iter().map(|argument| argument.is_global().then_some(*argument)).collect();
        let first = self.flat.bodies.len();
        let mut branches = Vec::new();
        for name in &names {
            branches.push(self.nested(site, name, &fixed, |this, inner, arguments| {
                let results = this.call(inner, site, name, &arguments)?;
                inner.results = this.read_all(inner, &results)?;
                Ok(())
            })?);
        }
        let results = |&id: &BodyId| &self.flat.bodies[id].results;
        let first_results = results(&branches[0]);
        if branches.iter().any(|id| results(id).len() != first_results.len()) {
            return Err(node.error("its branches differ in the number of their results"));
        }
        let agreed = |(index, &result): (usize, &Operand)| {
            (result.is_global() && branches.iter().all(|id| results(id)[index] == result)).then_some(result)
        };
        let agreed: Vec<_> = first_results.iter().enumerate().map(agreed).collect();
        let action = if is_if { Action::If([branches[0], branches[1]]) } else { Action::Case(branches) };
        let inputs = [vec![selector], self.read_all(body, &varying(arguments, &fixed))?].concat();
        let results = self.control_step(body, site, action, first, inputs, agreed.len())?;
        Ok(values(agreed.into_iter().zip(results).map(|(agreed, result)| agreed.unwrap_or(result))))
    }

    /// The index of the branch that runs, if `selector` is a constant.
    fn known_branch(&self, selector: Operand, is_if: bool) -> Imported<Option<usize>> {
        let Operand::Constant(id) = selector else { return Ok(None) };
        let tensor = self.flat.constants[id].value.get()?;
        Ok(match (tensor.rank(), tensor.as_slice::<bool>(), tensor.as_slice::<i32>()) {
            (0, Some(&[holds]), _) if is_if => Some(usize::from(!holds)),
            (0, _, Some(&[index])) if !is_if => Some(index.try_into().unwrap_or(usize::MAX)),
            _ => None,
        })
    }

    /// Flattens a `While`, with its condition inlined before the loop and at the end of the body.
    pub(super) fn repeat(&mut self, body: &mut Body, site: &Site<'_>, inputs: &[Binding]) -> Imported<Vec<Binding>> {
        let condition: String = site.node.attr("cond")?;
        let name: String = site.node.attr("body")?;
        let iteration = self.callee(&name)?;
        if iteration.function.results.len() != inputs.len() {
            return Err(site.node.error("its body does not give one result for each input"));
        }
        // A resource may come back through inner loops, so it is taken to be invariant until the body shows otherwise.
        let is_fixed = |index: usize| match inputs[index] {
            Binding::Value(Operand::Constant(_)) => is_passed_on(&iteration.function, index),
            input => input.is_global(),
        };
        let mut fixed: Vec<_> = (0..inputs.len()).map(|index| is_fixed(index).then_some(inputs[index])).collect();
        let first = self.flat.bodies.len();
        let repeated = loop {
            let mut confirmed = fixed.clone();
            let id = self.nested(site, &name, &fixed, |this, inner, arguments| {
                let results = this.call(inner, site, &name, &arguments)?;
                for (fixed, &result) in confirmed.iter_mut().zip(&results) {
                    if *fixed != Some(result) {
                        *fixed = None;
                    }
                }
                inner.results = this.read_all(inner, &varying(&results, &confirmed))?;
                let again = this.test(inner, site, &condition, &merged(&confirmed, inner.results.clone()))?;
                inner.results.push(again);
                Ok(())
            })?;
            if confirmed == fixed {
                break id;
            }
            fixed = confirmed;
            self.flat.bodies.truncate(first);
        };
        let carried = self.read_all(body, &varying(inputs, &fixed))?;
        let starts = self.test(body, site, &condition, &merged(&fixed, carried.clone()))?;
        let count = carried.len();
        let inputs = [vec![starts], carried].concat();
        Ok(merged(&fixed, self.control_step(body, site, Action::While(repeated), first, inputs, count)?))
    }

    /// Inlines a loop's condition, and gives its verdict.
    fn test(&mut self, body: &mut Body, site: &Site<'_>, condition: &str, arguments: &[Binding]) -> Imported<Operand> {
        match self.call(body, site, condition, arguments)?[..] {
            [verdict] => self.read(body, verdict),
            _ => Err(site.node.error("its condition must have one result")),
        }
    }

    /// A body that `fill` makes, with an argument for each that is not `fixed`.
    fn nested(
        &mut self,
        site: &Site<'_>,
        name: &str,
        fixed: &[Option<Binding>],
        fill: impl FnOnce(&mut Self, &mut Body, Vec<Binding>) -> Imported<()>,
    ) -> Imported<BodyId> {
        let argument_count = fixed.iter().filter(|fixed| fixed.is_none()).count();
        // A `Switch` and a `Case` take only a scalar. A plain `If` or `While` takes any tensor with elements for true.
        let needs_scalar_selector =
            site.node.op.ends_with("Case") || site.node.attrs.get_or(RUNS_AS_SWITCHES, false)?;
        let mut body = Body { name: name.to_owned(), argument_count, needs_scalar_selector, ..Body::default() };
        self.control_depth += 1;
        fill(self, &mut body, merged(fixed, (0..argument_count).map(Operand::Argument)))?;
        self.control_depth -= 1;
        Ok(self.add_body(body))
    }

    /// `first` is the first of the bodies that were made for `action`, at any depth.
    fn control_step(
        &mut self,
        body: &mut Body,
        site: &Site<'_>,
        action: Action,
        first: BodyId,
        inputs: Vec<Operand>,
        result_count: usize,
    ) -> Imported<Vec<Operand>> {
        let mut footprint = Footprint::default();
        for step in action.bodies().iter().flat_map(|&id| &self.flat.bodies[id].steps) {
            footprint.include(&step.footprint);
        }
        if self.knows_variables() {
            let used: Vec<_> = self.flat.bodies[first..].iter().flat_map(Body::operands).collect();
            self.assign_before_use(body, used.into_iter().chain(inputs.iter().copied()))?;
        }
        Ok(body.push(Step { name: site.name(), action, inputs, result_count, footprint, is_kept: false }))
    }
}

/// The bindings that are not `fixed`, and so are passed as arguments.
fn varying(bindings: &[Binding], fixed: &[Option<Binding>]) -> Vec<Binding> {
    bindings.iter().zip(fixed).filter(|pair| pair.1.is_none()).map(|pair| *pair.0).collect()
}

/// The inverse of [`varying`].
fn merged(fixed: &[Option<Binding>], varying: impl IntoIterator<Item = Operand>) -> Vec<Binding> {
    let mut varying = varying.into_iter().map(Binding::Value);
    fixed.iter().filter_map(|fixed| fixed.or_else(|| varying.next())).collect()
}

/// Whether a loop's body plainly gives back its argument `index`.
fn is_passed_on(function: &Function, index: usize) -> bool {
    let source = |port: &Port| {
        let node = &function.nodes[port.node];
        node.inputs.get(port.index).copied().filter(|_| IDENTITIES.contains(&&*node.op))
    };
    let origin = std::iter::successors(Some(function.results[index]), source).last();
    origin.map(|port| port.node) == function.arguments.get(index).copied()
}
