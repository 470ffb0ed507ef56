//! The ops of MLIR's `builtin` and `func` dialects that programs are made of.

use super::definition::{many_of_any, op};
use super::{AttrKind, Effects, FUNC, MODULE, OpDef, Rule, Syntax};

pub(super) fn ops() -> Vec<OpDef> {
    vec![
        op(MODULE, Syntax::Module, "Holds functions, and is the scope of their names.")
            .optional_attr("sym_name", AttrKind::String)
            .optional_attr("sym_visibility", AttrKind::String)
            .regions(&["body"])
            .rule(Rule::Module),
        op(FUNC, Syntax::Function, "A named function.")
            .attr("sym_name", AttrKind::String)
            .attr("function_type", AttrKind::FunctionType)
            .optional_attr("sym_visibility", AttrKind::String)
            .optional_attr("arg_attrs", AttrKind::Dictionaries)
            .optional_attr("res_attrs", AttrKind::Dictionaries)
            .optional_attr("no_inline", AttrKind::Unit)
            .regions(&["body"])
            .rule(Rule::Function),
        op(
            "func.return",
            Syntax::Typed,
            "MLIR's own return. It is read and printed; programs that run use `tfrt.return`.",
        )
        .takes([many_of_any("operands")])
        .effects(Effects::Terminator)
        .rule(Rule::Return),
        op("func.call", Syntax::Call, "MLIR's own call. It is read and printed; programs that run use `tfrt.call`.")
            .takes([many_of_any("operands")])
            .gives([many_of_any("results")])
            .attr("callee", AttrKind::Symbol)
            .optional_attr("arg_attrs", AttrKind::Dictionaries)
            .optional_attr("res_attrs", AttrKind::Dictionaries)
            .optional_attr("no_inline", AttrKind::Unit)
            .rule(Rule::Call),
    ]
}
