//! The regions of fused kernels, which say what is done to each element.

use chainrt_core::tensor::DType;
use chainrt_dialect::{Region, Type, Value};
use chainrt_kernels::gemm::ColumnOp;
use chainrt_kernels::scalar::Unary;

use super::writer::{Draft, Writer};
use crate::plan::graph::{Body, Epilogue, Function, TermKind};

/// `SquaredDifference` as `plan.squared_difference`.
fn op_name(prefix: &str, variant: &dyn std::fmt::Debug) -> String {
    let mut name = format!("plan.{prefix}");
    for (index, letter) in format!("{variant:?}").chars().take_while(char::is_ascii_alphanumeric).enumerate() {
        if letter.is_ascii_uppercase() && index > 0 {
            name.push('_');
        }
        name.push(letter.to_ascii_lowercase());
    }
    name
}

impl Writer<'_> {
    /// The region has an argument for an element of each input.
    pub fn body(&mut self, body: &Body) -> Region {
        let mut inputs = Vec::new();
        for term in &body.terms {
            if let TermKind::Input { index, .. } = term.kind {
                inputs.resize(inputs.len().max(index + 1), DType::F32);
                inputs[index] = term.dtype;
            }
        }
        let types: Vec<Type> = inputs.into_iter().map(|dtype| self.element_type(dtype)).collect();
        self.region(&types, |writer, arguments| vec![writer.terms(body, arguments)])
    }

    fn terms(&mut self, body: &Body, inputs: &[Value]) -> Value {
        let mut values = Vec::<Value>::new();
        for term in &body.terms {
            let mut draft = Draft::new(&[], &[self.element_type(term.dtype)]);
            let name = match &term.kind {
                TermKind::Input { index, .. } => {
                    values.push(inputs[*index]);
                    continue;
                }
                TermKind::Constant(value) => {
                    draft.set("value", self.scalar(value));
                    "plan.constant".to_owned()
                }
                TermKind::Apply(function, operands) => {
                    draft.operands = operands.iter().map(|&operand| values[operand]).collect();
                    if let Function::Unary(Unary::LeakyRelu(slope)) = *function {
                        draft.set("slope", self.float(slope));
                    }
                    match function {
                        Function::Unary(op) => op_name("", op),
                        Function::Binary(op) => op_name("", op),
                        Function::Row { op, .. } => op_name("row_", op),
                        Function::Select => "plan.select".to_owned(),
                        Function::Convert => "plan.convert".to_owned(),
                    }
                }
            };
            values.push(self.add(&name, draft)[0]);
        }
        values[values.len() - 1]
    }

    /// The region has an argument for a sum, and one for the residual if there is one. It is `None` if it does nothing.
    pub fn epilogue(&mut self, epilogue: &Epilogue) -> Option<Region> {
        let Epilogue { column_ops, column_operands, has_residual, clamp, activation } = epilogue;
        if column_ops.is_empty() && !has_residual && clamp.is_none() && activation.is_none() {
            return None;
        }
        Some(self.region(&[Type::F32; 2][..=usize::from(*has_residual)], |writer, arguments| {
            let mut value = arguments[0];
            for (index, op) in column_ops.iter().enumerate() {
                let channels = column_operands.len() / column_ops.len();
                let operand = writer.per_channel(&column_operands[index * channels..][..channels]);
                let name = match op {
                    ColumnOp::Add => "plan.add",
                    ColumnOp::Multiply => "plan.mul",
                    ColumnOp::Divide => "plan.div",
                };
                value = writer.add(name, Draft::new(&[value, operand], &[Type::F32]))[0];
            }
            if let Some(&residual) = arguments.get(1) {
                value = writer.add("plan.add", Draft::new(&[value, residual], &[Type::F32]))[0];
            }
            if let Some([low, high]) = *clamp {
                let mut draft = Draft::new(&[value], &[Type::F32]);
                draft.set("min", writer.float(low));
                draft.set("max", writer.float(high));
                value = writer.add("plan.clamp", draft)[0];
            }
            vec![activation.as_ref().map_or(value, |body| writer.terms(body, &[value]))]
        }))
    }

    /// The constant that each channel has for itself.
    fn per_channel(&mut self, values: &[f32]) -> Value {
        let mut draft = Draft::new(&[], &[Type::F32]);
        if !values.iter().all(|value| value.to_bits() == values[0].to_bits()) {
            return self.add("plan.per_channel", draft)[0];
        }
        draft.set("value", self.float(values[0]));
        self.add("plan.constant", draft)[0]
    }
}
