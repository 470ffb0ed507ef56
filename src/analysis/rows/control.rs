//! Following the rows into calls, branches and loops.

use chainrt_core::kernel::{Effect, Int, Primitive};
use chainrt_dialect::views::ExecuteOp;
use chainrt_dialect::{Op, Type, Value};

use super::{Frame, Obstacle, Proved, Prover, Rows, mixed};
use crate::analysis::control::{Control, Kind};
use crate::analysis::flow::Summary;

impl Prover<'_> {
    pub(super) fn follow_control(&mut self, frame: &Frame<'_>, op: Op, control: &Control) -> Proved<Vec<Rows>> {
        let module = self.module;
        let callees = frame.summary.callees.iter().filter(|callee| callee.op == op);
        let (bodies, may_run): (Vec<&Summary>, Vec<bool>) = callees.map(|it| (&*it.summary, it.may_run)).unzip();
        if bodies.len() != control.bodies.len() {
            return Err(Obstacle { op, reason: "is too deep to follow" });
        }
        let operands = frame.rows_of(&module[op].operands);
        let (selector, given) =
            operands.split_at(operands.len().saturating_sub(module[control.bodies[0]].arguments.len()));
        let selector = selector.first().copied().unwrap_or(Rows::Shared);
        match control.kind {
            Kind::Choice => {
                let possible: Vec<&Summary> =
                    bodies.iter().zip(may_run).filter_map(|(&body, may_run)| may_run.then_some(body)).collect();
                self.follow_branches(op, selector, given, &possible)
            }
            Kind::Loop { .. } if module.is(op, "tfrt.while") => {
                let starts_at_first_row = frame.known(module[op].operands[0]).as_int() == Some(self.has_any_rows());
                if starts_at_first_row && let Some(results) = self.follow_loop_over_rows(frame, op, given, bodies[0])? {
                    return Ok(results);
                }
                self.follow_loop(op, selector, given, bodies[0])
            }
            _ => Err(Obstacle { op, reason: "runs its body in a way that is not followed" }),
        }
    }

    fn refuse_condition(op: Op, condition: Rows) -> Obstacle {
        condition.obstacle().unwrap_or(Obstacle { op, reason: "has a condition that depends on the other rows" })
    }

    fn follow_branches(&mut self, op: Op, selector: Rows, given: &[Rows], bodies: &[&Summary]) -> Proved<Vec<Rows>> {
        match (selector, bodies) {
            (Rows::Shared, _) => {}
            (Rows::OfCurrentRow, _) => return self.follow_within_row(op, given, bodies),
            // TensorFlow guards an assertion so. A batch that succeeds has taken the first branch, as each row would.
            (Rows::TrueOfAll(_), &[holds, fails]) if self.asserts(fails, given, selector) => {
                return self.follow(holds, given);
            }
            _ => return Err(Self::refuse_condition(op, selector)),
        }
        let mut joined: Option<Vec<Rows>> = None;
        for body in bodies {
            let results = self.follow(body, given)?;
            joined = Some(match joined {
                Some(earlier) => earlier.into_iter().zip(results).map(|(a, b)| a.join(b, op)).collect(),
                None => results,
            });
        }
        joined.ok_or(Obstacle { op, reason: "has no branch that can run" })
    }

    /// Whether a block asserts an argument of this class, and so fails if that is false.
    fn asserts(&self, body: &Summary, given: &[Rows], condition: Rows) -> bool {
        let block = &self.module[body.block];
        block.ops.iter().filter_map(|&op| ExecuteOp::of(self.module, op)).any(|execute| {
            let is_assertion =
                body.kernels.get(&execute.op()).is_some_and(|kernel| kernel.def.effect == Effect::Checks);
            let asserted = execute.inputs().first().map(|&input| self.source(body, input));
            let is_asserted = |(&argument, &rows): (&Value, &Rows)| rows == condition && Some(argument) == asserted;
            is_assertion && execute.outputs().is_empty() && block.arguments.iter().zip(given).any(is_asserted)
        })
    }

    /// The value that identities have passed on as this one.
    fn source(&self, body: &Summary, mut value: Value) -> Value {
        while let Some(execute) = self.module.defining_op(value).and_then(|op| ExecuteOp::of(self.module, op))
            && let &[only] = execute.inputs()
            && let Some(Primitive::Identity) = body.kernels.get(&execute.op()).and_then(|it| it.fixed_primitive(1))
        {
            value = only;
        }
        value
    }

    /// Follows bodies that the current row chooses to run, or to repeat. All that they make belongs to that row.
    fn follow_within_row(&mut self, op: Op, given: &[Rows], bodies: &[&Summary]) -> Proved<Vec<Rows>> {
        let own = |rows: &Rows| match self.of_whole_operands(op, &[*rows]) {
            Rows::Mixed(obstacle) => Err(obstacle),
            _ => Ok(Rows::OfCurrentRow),
        };
        let arguments: Vec<Rows> = given.iter().map(own).collect::<Proved<_>>()?;
        for body in bodies {
            self.follow(body, &arguments)?;
        }
        Ok(vec![Rows::OfCurrentRow; self.module[op].results.len()])
    }

    /// Follows a loop in which every row takes the same number of iterations.
    fn follow_loop(&mut self, op: Op, condition: Rows, given: &[Rows], body: &Summary) -> Proved<Vec<Rows>> {
        let mut carried = given.to_vec();
        let mut condition = condition;
        while condition == Rows::Shared {
            let mut results = self.follow(body, &carried)?;
            condition = results.pop().unwrap_or(Rows::Shared);
            let next: Vec<Rows> =
                carried.iter().zip(results).map(|(&earlier, later)| earlier.join(later, op)).collect();
            if next == carried && condition == Rows::Shared {
                return Ok(carried);
            }
            carried = next;
        }
        if condition == Rows::OfCurrentRow {
            self.follow_within_row(op, given, &[body])
        } else {
            Err(Self::refuse_condition(op, condition))
        }
    }

    /// Follows a loop that takes the rows one by one, as `tf.map_fn` does. It gives `None` if the loop is not one.
    ///
    /// Its counters start at 0 and go up by 1 while another row follows. It fills lists that have an item for each row,
    /// and changes nothing else that it carries.
    fn follow_loop_over_rows(
        &mut self,
        frame: &Frame<'_>,
        op: Op,
        given: &[Rows],
        body: &Summary,
    ) -> Proved<Option<Vec<Rows>>> {
        let module = self.module;
        let block = &module[body.block];
        let returned = &module[block.ops[block.ops.len() - 1]].operands;
        let is_fixed = |index: usize| {
            module[returned[index]].ty == Type::CHAIN || self.source(body, returned[index]) == block.arguments[index]
        };
        let mut carried = Vec::new();
        for (index, (&rows, &operand)) in given.iter().zip(&module[op].operands[1..]).enumerate() {
            carried.push(match rows {
                Rows::Index(_) | Rows::HasNext | Rows::OfCurrentRow => return Ok(None),
                _ if is_fixed(index) => rows,
                Rows::Shared if frame.known(operand).as_int() == Some(Int::Known(0)) => Rows::Index(0),
                Rows::Blank { has_item_for_each_row: true } | Rows::ItemForEachRow => rows,
                _ => return Ok(None),
            });
        }
        if !carried.contains(&Rows::Index(0)) {
            return Ok(None);
        }
        let Ok(mut results) = self.follow(body, &carried) else { return Ok(None) };
        if results.pop() != Some(Rows::HasNext) {
            return Ok(None);
        }
        for (before, after) in carried.into_iter().zip(&mut results) {
            *after = match (before, *after) {
                (Rows::Index(0), Rows::Index(1)) => mixed(op, "counts the rows of the batch"),
                (Rows::Index(0), _) => return Ok(None),
                (_, Rows::ItemForEachRow | Rows::Mixed(_)) => *after,
                _ if before == *after => before,
                _ => return Ok(None),
            };
        }
        Ok(Some(results))
    }
}
