//! Fixes for forgotten chains and races: the repairs of `--repair-chains`, made in the text.

use chainrt_dialect::ops;
use chainrt_dialect::views::ExecuteOp;
use chainrt_dialect::{Block, Op, Type, Value};
use chainrt_syntax::spans::{Edit, OpSpans};
use chainrt_syntax::tokens::{self, Token};
use foldhash::{HashMap, HashSet};

use super::writer::Writer;
use super::{Fix, Stage};
use crate::Lint;
use crate::analysis::calls::scopes;
use crate::analysis::flow::{Analysis, Problem, Site, Visit};
use crate::analysis::lint::allowances;
use crate::document::{Document, Part};
use crate::passes::repair_chains::{self, Wait};
use crate::passes::rewrite;

pub(super) fn fixes(document: &Document, part: &Part) -> Vec<Fix> {
    let ir = part.ir();
    let options = &document.options.lints;
    let allowances = allowances(ir);
    let warns = |lint: Lint, ops: &[Op]| {
        !options.allowed.contains(&lint) && !ops.iter().any(|&op| allowances.contains(&(op, lint)))
    };
    let warns_of_race =
        |[first, second]: &[Site; 2]| warns(Lint::Race, &[first.op, second.op, first.through, second.through]);
    let mut fixer =
        Fixer { writer: Writer::new(document, part), use_counts: rewrite::use_counts(ir), starts: HashMap::default() };
    let mut fixes = Vec::new();
    for scope in scopes(ir) {
        let analysis = Analysis::of(ir, scope, &options.kernels, options.device, None);
        let mut unchained = HashSet::default();
        for (block, ops) in repair_chains::unchained_ops(&analysis) {
            for &op in ir[block].ops.iter().filter(|&&op| ops.contains(&op) && warns(Lint::UnchainedEffect, &[op])) {
                fixes.extend(fixer.give_chain(block, op));
                unchained.insert(op);
            }
        }

        // A race with an effect in a callee ends only if the callee's chain waits for that effect, even for a read.
        let mut racing = HashSet::default();
        for problem in analysis.visits().flat_map(|visit| &visit.summary.problems) {
            if let Problem::Race { sites, .. } = problem
                && sites[0].op != sites[0].through
                && warns_of_race(sites)
            {
                racing.insert(sites[0].op);
            }
        }
        let is_wanted = |visit: &Visit<'_>, problem: &Problem| match problem {
            Problem::Race { sites, .. } | Problem::RaceWithin { sites, .. } => {
                warns_of_race(sites) && !sites.iter().any(|site| unchained.contains(&site.op))
            }
            Problem::Unawaited { site, .. } if unchained.contains(&site.op) => false,
            Problem::Unawaited { site, .. } if visit.caller.is_some() && racing.contains(&site.op) => true,
            Problem::Unawaited { site, .. } => site.touch.must_be_awaited() && warns(Lint::UnawaitedEffect, &[site.op]),
            _ => false,
        };
        for (op, wait) in repair_chains::fewest_waits(ir, scope, &analysis, &is_wanted).into_iter().flat_map(|it| it.1)
        {
            fixes.extend(fixer.make_wait(op, &wait));
        }
    }
    fixes
}

struct Fixer<'a> {
    writer: Writer<'a>,
    use_counts: Vec<u32>,
    /// For each block that is given no chain, the name of a new one, and the edit that makes it.
    starts: HashMap<Block, (String, Edit)>,
}

impl Fixer<'_> {
    /// Turns an `executeop` into its `.seq` form, which takes the chain that its block starts with.
    fn give_chain(&mut self, block: Block, op: Op) -> Option<Fix> {
        let (document, part) = (self.writer.document, self.writer.part);
        let (ir, spans) = (part.ir(), part.spans_of(op)?);
        let mut edits = Vec::new();
        let start = self.start_of(block, &mut edits)?;
        if spans.whole.start < spans.name.start {
            edits.push(Edit::insert(spans.whole.start, format!("{}, ", self.writer.fresh_name("chain", spans))));
        }
        let name = ir.text(ir[op].name).replace("executeop", "executeop.seq");
        let tokens: Vec<_> = tokens::within(document.source(), spans.name.end..spans.whole.end).collect();
        // An op of `corert` takes its handler before its chain.
        let is_first = !ExecuteOp::of(ir, op)?.is_corert();
        if self.writer.is_generic(spans) {
            edits.push(Edit::replace(spans.name.clone(), format!("\"{name}\"")));
            edits.push(add_to_list(&tokens, 0, is_first, &start)?);
            edits.extend(add_to_signature(&tokens, is_first, &self.writer.type_name(Type::CHAIN, spans))?);
        } else if tokens.first()?.text == "(" {
            edits.push(Edit::replace(spans.name.clone(), name));
            edits.push(add_to_list(&tokens, 0, is_first, &start)?);
        } else {
            edits.push(Edit::replace(spans.name.clone(), format!("{name}({start})")));
        }
        Some(Fix::new(Stage::MissingChain, format!("take the chain {start}"), spans.whole.clone(), edits))
    }

    /// The name of the block's own chain, or else of one that is made at its top.
    fn start_of(&mut self, block: Block, edits: &mut Vec<Edit>) -> Option<String> {
        let part = self.writer.part;
        let ir = part.ir();
        if let Some(argument) = rewrite::first_chain(ir, &ir[block].arguments) {
            return self.writer.value_name(argument, edits);
        }
        let first = ir[block].ops[0];
        if ir.is(first, "tfrt.new.chain") {
            return self.writer.value_name(ir[first].results.at(0), edits);
        }
        if !self.starts.contains_key(&block) {
            let first = part.spans_of(first)?;
            let name = self.writer.fresh_name("start", first);
            let edit = self.writer.line_before(first, &self.writer.chain_op(&name, "tfrt.new.chain", &[], first));
            self.starts.insert(block, (name, edit));
        }
        let (name, edit) = self.starts[&block].clone();
        edits.push(edit);
        Some(name)
    }

    fn make_wait(&mut self, op: Op, wait: &Wait) -> Option<Fix> {
        let part = self.writer.part;
        let (ir, spans) = (part.ir(), part.spans_of(op)?);
        let mut edits = Vec::new();
        let named = |&value: &Value| Some((self.writer.value_name(value, &mut edits)?, ir[value].ty));
        let mut awaited: Vec<(String, Type)> = wait.values.iter().map(named).collect::<Option<_>>()?;
        let names: Vec<&str> = awaited.iter().map(|(name, _)| &**name).take(4).collect();
        let title =
            format!("wait for {}{}", names.join(", "), if awaited.len() > names.len() { " and more" } else { "" });

        let chain_position = ir.operand_types(op).position(|ty| ty == Type::CHAIN);
        let position = chain_position.unwrap_or(0);
        let (operand, written) =
            (ir[op].operands[position], &self.writer.document.text[spans.operands.get(position)?.clone()]);
        // A region whose argument takes the operand's name needs a name that is free inside it too.
        let shares_name = !self.writer.is_generic(spans) && !ir[op].regions.is_empty();
        let mut replacement = None;
        if chain_position.is_none() {
            let chain = self.one_chain(&awaited, spans, false, &mut edits);
            let (name, ty) = (self.writer.fresh_name("ordered", spans), self.writer.type_name(ir[operand].ty, spans));
            let signature = format!("({}, {ty}) -> {ty}", self.writer.type_name(Type::CHAIN, spans));
            edits.push(
                self.writer
                    .line_before(spans, &format!("{name} = \"tfrt.alias.value\"({chain}, {written}) : {signature}")),
            );
            replacement = Some(name);
        } else if let Some(extension) = self.extend_merge(operand, wait, &awaited) {
            edits.extend(extension);
        } else {
            if !wait.replaces_chain {
                awaited.insert(0, (written.to_owned(), Type::CHAIN));
            }
            replacement = Some(self.one_chain(&awaited, spans, shares_name, &mut edits));
        }
        let claim = (shares_name && replacement.is_some()).then(|| spans.whole.clone());
        edits.extend(replacement.iter().flat_map(|name| self.writer.replace_operand(spans, position, name)));

        let mut fix = Fix { claim, ..Fix::new(Stage::MissingOrder, title, spans.whole.clone(), edits) };
        fix.subjects.extend(wait.causes.iter().filter_map(|&cause| Some(part.spans_of(cause)?.whole.clone())));
        Some(fix)
    }

    /// The name of a chain that waits for all of `awaited`. If that takes a merge, it is written before `user`.
    fn one_chain(
        &mut self,
        awaited: &[(String, Type)],
        user: &OpSpans,
        must_be_new: bool,
        edits: &mut Vec<Edit>,
    ) -> String {
        if let ([(only, Type::CHAIN)], false) = (awaited, must_be_new) {
            return only.clone();
        }
        let name =
            self.writer.fresh_name(if self.writer.part.ir().is(user.op, ops::RETURN) { "done" } else { "ready" }, user);
        edits.push(self.writer.line_before(user, &self.writer.chain_op(&name, ops::MERGE_CHAINS, awaited, user)));
        name
    }

    /// Adds the awaited values to the merge that gives `chain`, if nothing else takes that and it comes after them all.
    fn extend_merge(&self, chain: Value, wait: &Wait, awaited: &[(String, Type)]) -> Option<[Edit; 2]> {
        let part = self.writer.part;
        let ir = part.ir();
        let merge =
            ir.defining_op(chain).filter(|&op| ir.is(op, ops::MERGE_CHAINS) && self.use_counts[chain.index()] == 1)?;
        let spans = part
            .spans_of(merge)
            .filter(|spans| !self.writer.is_generic(spans) && ir[merge].location.stated.is_none())?;
        let is_earlier = |&value: &Value| {
            ir.defining_op(value).is_none_or(|op| ir[op].location.position < ir[merge].location.position)
        };
        if !wait.values.iter().all(is_earlier) {
            return None;
        }
        let names: String = awaited.iter().map(|(name, _)| format!(", {name}")).collect();
        let types: String = awaited.iter().map(|&(_, ty)| format!(", {}", self.writer.type_name(ty, spans))).collect();
        let end = tokens::within(self.writer.document.source(), spans.whole.clone()).last()?.end();
        Some([Edit::insert(spans.operands.last()?.end, names), Edit::insert(end, types)])
    }
}

/// Makes `item` the first or the second of the list that the token `opening` begins.
fn add_to_list(tokens: &[Token<'_>], opening: usize, is_first: bool, item: &str) -> Option<Edit> {
    if is_first {
        let separator = if tokens.get(opening + 1)?.text == ")" { "" } else { ", " };
        return Some(Edit::insert(tokens[opening].end(), format!("{item}{separator}")));
    }
    let after_first = (opening + 1..tokens.len()).find(|&index| matches!(tokens[index].text, "," | ")"))?;
    Some(Edit::insert(tokens[after_first - 1].end(), format!(", {item}")))
}

/// Adds a chain to the operands and to the results of the signature that a generic op ends with.
fn add_to_signature(tokens: &[Token<'_>], is_first: bool, chain: &str) -> Option<[Edit; 2]> {
    let arrow = tokens.iter().rposition(|token| token.text == "->")?;
    let inputs = tokens[..arrow].iter().rposition(|token| token.text == "(")?;
    let result = tokens.get(arrow + 1)?;
    let results = match result.text {
        "(" => add_to_list(tokens, arrow + 1, true, chain)?,
        only => Edit::replace(result.span(), format!("({chain}, {only})")),
    };
    Some([add_to_list(tokens, inputs, is_first, chain)?, results])
}
