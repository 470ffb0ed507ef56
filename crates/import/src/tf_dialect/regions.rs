//! Control flow with regions, as control flow that calls functions.

use chainrt_core::kernel::AttrValue;
use chainrt_dialect::{Block, Op, Type, Value};
use indexmap::IndexSet;

use super::body::Body;
use crate::error::Imported;
use crate::graph::{Node, Port};

/// What the regions of one op use from outside.
#[derive(Default)]
struct Captures {
    /// The values that become further arguments of each function.
    passed: Vec<Value>,
    /// The constants, which are made again inside each function, where shapes may depend on them.
    constants: Vec<(Value, Node)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Branch,
    Condition,
    LoopBody,
}

impl Body<'_, '_> {
    /// Makes `node` the `If`, `Case` or `While` that `op` amounts to. Gives the types of the inputs that this adds.
    pub fn outline(&mut self, op: Op, node: &mut Node) -> Imported<Vec<Type>> {
        let captures = self.captures(op);
        let outline = |body: &mut Self, block, role, suffix: &str| {
            body.outline_block(op, block, role, format!("{}_{suffix}", node.name), &captures)
        };
        let functions = match &*node.op {
            "IfRegion" => {
                let [then, otherwise] = self.reader.blocks(op)?;
                self.skip_conversion(&mut node.inputs);
                let then = outline(self, then, Role::Branch, "then")?;
                vec![("then_branch", then), ("else_branch", outline(self, otherwise, Role::Branch, "else")?)]
            }
            "WhileRegion" => {
                let [condition, body] = self.reader.blocks(op)?;
                let condition = outline(self, condition, Role::Condition, "cond")?;
                vec![("cond", condition), ("body", outline(self, body, Role::LoopBody, "body")?)]
            }
            "CaseRegion" => {
                let branches = self.reader.all_blocks(op)?.into_iter();
                let branches = branches.map(|block| outline(self, block, Role::Branch, "branch"));
                vec![("branches", AttrValue::List(branches.collect::<Imported<_>>()?))]
            }
            other => return Err(self.reader.error(op, format!("the regions of '{other}' cannot be imported"))),
        };
        for (attribute, function) in functions {
            node.attrs.set(attribute, function);
        }
        node.op.truncate(node.op.len() - "Region".len());
        node.inputs.extend(captures.passed.iter().map(|value| self.tensors[value]));
        Ok(captures.passed.iter().map(|&value| self.module[value].ty).collect())
    }

    /// Regions need a scalar bool as their condition, the first of `ports`. `If` and `While` convert it themselves.
    fn skip_conversion(&self, ports: &mut [Port]) {
        if let Some(condition) = ports.first_mut()
            && let Node { op, inputs, .. } = &self.function.nodes[condition.node]
            && let ("ToBool", &[converted]) = (&**op, &inputs[..])
        {
            *condition = converted;
        }
    }

    fn captures(&self, op: Op) -> Captures {
        let used = self.module.walk(op).skip(1).flat_map(|inner| &self.module[inner].operands);
        let mut captures = Captures::default();
        for value in used.copied().filter(|value| self.tensors.contains_key(value)).collect::<IndexSet<_>>() {
            match &self.function.nodes[self.tensors[&value].node] {
                node if node.value.is_some() && node.producers().count() == 0 => {
                    captures.constants.push((value, node.clone()));
                }
                _ => captures.passed.push(value),
            }
        }
        captures
    }

    /// Adds a function to the library, and gives its name.
    fn outline_block(
        &mut self,
        op: Op,
        block: Block,
        role: Role,
        name: String,
        captures: &Captures,
    ) -> Imported<AttrValue> {
        let name = self.reader.function_names.unique(name);
        let mut body = Body::new(self.reader, name);
        let own = &body.module[block].arguments;
        let arguments: Vec<Port> =
            own.iter().chain(&captures.passed).map(|&value| body.add_argument("arg".to_owned(), value)).collect();
        for (value, constant) in &captures.constants {
            let node = body.add(constant.clone());
            body.tensors.insert(*value, Port { node, index: 0 });
        }
        let (mut results, _) = body.block(block)?;
        if role == Role::LoopBody {
            results.extend(&arguments[own.len()..]);
        } else if role == Role::Condition && results.len() > 1 {
            if results[1..] != arguments[..own.len()] {
                return Err(body.reader.error(op, "a condition that changes the loop's values cannot be imported"));
            }
            results.truncate(1);
        }
        if role == Role::Condition {
            body.skip_conversion(&mut results);
        }
        body.function.results = results;
        Ok(AttrValue::String(body.reader.library.add(body.function).as_str().into()))
    }
}
