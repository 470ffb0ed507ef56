//! The scalar arithmetic of the `tfrt` dialect: one op for each operation and type.

use super::definition::{IN_CHAIN, OUT_CHAIN, one, op, suffix};
use super::{AttrKind, Effects, OpDef, Syntax};
use crate::Type;

const INTEGERS: [Type; 2] = [Type::I32, Type::I64];
const FLOATS: [Type; 2] = [Type::F32, Type::F64];

fn scalar(operation: &str, ty: Type, syntax: Syntax, summary: &'static str) -> OpDef {
    op(format!("tfrt.{operation}.{}", suffix(ty)), syntax, summary)
}

fn binary(operation: &str, ty: Type, result: Type, syntax: Syntax, summary: &'static str) -> OpDef {
    scalar(operation, ty, syntax, summary).takes([one("lhs", ty), one("rhs", ty)]).gives([one("result", result)]).pure()
}

fn constant(ty: Type) -> OpDef {
    scalar("constant", ty, Syntax::Literal, "A constant.").gives([one("result", ty)]).effects(Effects::Constant)
}

fn print(ty: Type, syntax: Syntax) -> OpDef {
    scalar("print", ty, syntax, "Prints a line with the value.")
        .takes([one("value", ty), IN_CHAIN])
        .gives([OUT_CHAIN])
        .prints()
}

fn cast(from: Type, to: Type) -> OpDef {
    op(
        format!("tfrt.cast.{}_to_{}", suffix(from), suffix(to)),
        Syntax::Kernel,
        "Converts; to an integer, it truncates.",
    )
    .takes([one("value", from)])
    .gives([one("result", to)])
    .pure()
}

pub(super) fn ops() -> Vec<OpDef> {
    use Syntax::{Kernel, Plain};
    let mut ops = Vec::new();
    for ty in [Type::I1, Type::I32, Type::I64, Type::UI32, Type::UI64, Type::F16, Type::BF16, Type::F32, Type::F64] {
        ops.push(constant(ty).attr("value", AttrKind::Number(ty)));
    }
    for (ty, part) in [(Type::COMPLEX64, Type::F32), (Type::COMPLEX128, Type::F64)] {
        ops.push(constant(ty).attr("real", AttrKind::Number(part)).attr("imaginary", AttrKind::Number(part)).pure());
    }
    for ty in INTEGERS {
        ops.extend([
            binary("add", ty, ty, Plain, "Adds."),
            binary("minus", ty, ty, Kernel, "Subtracts."),
            binary("mul", ty, ty, Plain, "Multiplies."),
            binary("div", ty, ty, Plain, "The truncated quotient and the remainder. A zero divisor is an error.")
                .gives([one("remainder", ty)]),
            binary("equal", ty, Type::I1, Plain, "Compares for equality."),
            binary("lessequal", ty, Type::I1, Kernel, "Whether the first is at most the second."),
        ]);
    }
    for ty in FLOATS {
        ops.extend([
            binary("add", ty, ty, Plain, "Adds."),
            binary("multiply", ty, ty, Kernel, "Multiplies."),
            binary("div", ty, ty, Kernel, "Divides. A zero divisor is an error."),
            binary("minimum", ty, ty, Kernel, "The smaller of the two."),
            cast(Type::I64, ty),
            cast(ty, Type::I64),
        ]);
    }
    ops.push(binary("and", Type::I1, Type::I1, Plain, "Whether both are true."));
    ops.extend([Type::I1, Type::I32, Type::I64, Type::F32, Type::F64].map(|ty| print(ty, Plain)));
    ops.extend([Type::F16, Type::COMPLEX64, Type::COMPLEX128].map(|ty| print(ty, Kernel)));
    ops
}
