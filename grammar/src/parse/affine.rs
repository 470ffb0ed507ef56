//! `affine_map<...>` and `affine_set<...>`.

use chainrt_dialect::AttrData;
use chainrt_dialect::limits::MAX_NESTING;
use foldhash::HashMap;

use super::{Parsed, Parser, child, child_if};
use crate::affine::{Expr, Operator, numbered};
use crate::grammar::{Pair, Rule};

type Inputs<'s> = HashMap<&'s str, Expr>;

impl<'s> Parser<'s> {
    pub(super) fn affine_structure(&self, token: Pair<'s>) -> Parsed<AttrData> {
        let (is_map, mut parts) = (token.as_rule() == Rule::affine_map, token.into_inner());
        let mut inputs = Inputs::default();
        let dimensions = self.declare(&mut inputs, child(&mut parts), Expr::Dimension)?;
        let symbols = child_if(&mut parts, Rule::affine_names)
            .map_or(Ok(0), |names| self.declare(&mut inputs, names, Expr::Symbol))?;
        let mut head = format!("({})", numbered('d', dimensions));
        if symbols > 0 {
            head += &format!("[{}]", numbered('s', symbols));
        }
        let mut items = Vec::new();
        for part in parts {
            // An expression is no deeper than it has tokens.
            if part.clone().into_inner().flatten().nth(4 * MAX_NESTING).is_some() {
                return Err(self.error(part.as_str(), "the affine expression is too long"));
            }
            items.push(if is_map {
                self.expression(&inputs, part)?.to_string()
            } else {
                self.constraint(&inputs, part)?
            });
        }
        Ok(match (is_map, items.join(", ")) {
            (true, results) => AttrData::AffineMap(format!("{head} -> ({results})").into()),
            (false, none) if none.is_empty() => AttrData::IntegerSet(format!("{head} : (0 == 0)").into()),
            (false, constraints) => AttrData::IntegerSet(format!("{head} : ({constraints})").into()),
        })
    }

    fn declare(&self, inputs: &mut Inputs<'s>, names: Pair<'s>, make: fn(usize) -> Expr) -> Parsed<usize> {
        let before = inputs.len();
        for (index, name) in names.into_inner().map(|name| name.as_str()).enumerate() {
            if inputs.insert(name, make(index)).is_some() {
                return Err(self.error(name, format!("redefinition of identifier '{name}'")));
            }
        }
        Ok(inputs.len() - before)
    }

    fn constraint(&self, inputs: &Inputs<'s>, token: Pair<'s>) -> Parsed<String> {
        let mut parts = token.into_inner();
        let left = self.expression(inputs, child(&mut parts))?;
        let comparison = child(&mut parts).as_str();
        let right = self.expression(inputs, child(&mut parts))?;
        Ok(match comparison {
            "<=" => format!("{} >= 0", right.apply(Operator::Add, left.negated())),
            _ => format!("{} {comparison} 0", left.apply(Operator::Add, right.negated())),
        })
    }

    fn expression(&self, inputs: &Inputs<'s>, token: Pair<'s>) -> Parsed<Expr> {
        let (rule, text, mut parts) = (token.as_rule(), token.as_str(), token.into_inner());
        let mut left = match rule {
            Rule::integer => {
                return text.parse().map(Expr::Constant).map_err(|_| self.error(text, "constant too large for index"));
            }
            Rule::affine_name => {
                return inputs.get(text).cloned().ok_or_else(|| self.error(text, "use of undeclared identifier"));
            }
            Rule::negation => return Ok(self.expression(inputs, child(&mut parts))?.negated()),
            _ => self.expression(inputs, child(&mut parts))?,
        };
        while let Some(symbol) = parts.next().map(|operator| operator.as_str()) {
            let right = self.expression(inputs, child(&mut parts))?;
            let operator = match symbol {
                "+" | "-" => Operator::Add,
                "*" => Operator::Mul,
                "floordiv" => Operator::FloorDiv,
                "ceildiv" => Operator::CeilDiv,
                _ => Operator::Mod,
            };
            if operator != Operator::Add
                && right.uses_dimensions()
                && (operator != Operator::Mul || left.uses_dimensions())
            {
                return Err(self.error(symbol, "non-affine expression: the operand must be constant or symbolic"));
            }
            left = left.apply(operator, if symbol == "-" { right.negated() } else { right });
        }
        Ok(left)
    }
}
