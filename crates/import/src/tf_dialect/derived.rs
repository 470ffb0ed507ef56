//! The attributes that a `GraphDef` has and MLIR leaves out, because the types of operands and results say the same.
//!
//! TensorFlow's declaration of an op says which attribute describes which of its operands and results.

use chainrt_core::kernel::declarations::{Declaration, Port};
use chainrt_core::kernel::{AttrValue, KernelDef, TensorType};
use chainrt_dialect::{AttrData, Module, Op, Type};
use chainrt_syntax::spell_type;

use super::attributes;
use crate::graph::Node;

/// The attributes with which MLIR divides an op's operands among its ports, in today's spelling and the older one.
pub(super) const OPERAND_SEGMENTS: [&str; 2] = ["operandSegmentSizes", "operand_segment_sizes"];
/// The attributes with which MLIR divides an op's results among its ports.
pub(super) const RESULT_SEGMENTS: [&str; 2] = ["resultSegmentSizes", "result_segment_sizes"];

/// An op with the types of its tensors, which leave out the tokens of `tf_executor`.
pub(super) struct TypedOp<'a> {
    pub module: &'a Module,
    pub op: Op,
    pub operands: &'a [Type],
    pub results: &'a [Type],
}

impl TypedOp<'_> {
    /// Sets the derived attributes of `node`, which stands for this op. `def` is its kernel's, if it has one.
    pub fn derive_attributes(&self, def: Option<&KernelDef>, node: &mut Node) {
        let main_dtype = def.and_then(|def| self.main_dtype(def, node));
        if let Some(declaration) = Declaration::of(&node.op) {
            self.describe_contents(declaration, node);
            self.describe_ports(declaration.operands().collect(), self.operands, OPERAND_SEGMENTS, node);
            self.describe_ports(declaration.results().collect(), self.results, RESULT_SEGMENTS, node);
        }
        if let (Some(def), Some(dtype)) = (def, main_dtype) {
            node.attrs.set(def.dtype_attribute, dtype);
        }
    }

    /// The main dtype, which a custom op has too. One that the text states stays, for the kernel to check.
    fn main_dtype(&self, def: &KernelDef, node: &Node) -> Option<AttrValue> {
        let operand = self.operands[def.main_operand(self.operands.len())?];
        Some(node.attrs.value(def.dtype_attribute).cloned().unwrap_or_else(|| self.dtype(operand)))
    }

    /// An op that makes a variable or a tensor list has attributes for the contents, which its result's type holds.
    fn describe_contents(&self, declaration: Declaration, node: &mut Node) {
        let declares = |name| declaration.attributes().any(|attribute| attribute == name);
        let contents = || attributes::subtype(self.module, *self.results.first()?);
        if declares("dtype") && declares("shape") {
            describe_variable(node, contents());
        } else if declares("element_dtype")
            && let Some(element) = contents()
        {
            node.attrs.set("element_dtype", AttrValue::Type(element.dtype));
        }
    }

    /// Sets the attributes that describe either the operands or the results, whose `types` are given.
    fn describe_ports(&self, ports: Vec<Port>, mut types: &[Type], segments: [&str; 2], node: &mut Node) {
        // An op with the wrong number of tensors is refused later, by its kernel.
        let Some(sizes) = self.stated_sizes(segments).or_else(|| implied_sizes(&ports, types.len())) else { return };
        for (port, size) in ports.into_iter().zip(sizes) {
            let Some(types) = types.split_off(..size) else { return };
            if let Some(attribute) = port.count {
                node.attrs.set(attribute, AttrValue::Int(size as i64));
            }
            if let Some(attribute) = port.dtype_list {
                node.attrs.set(attribute, AttrValue::List(types.iter().map(|&ty| self.dtype(ty)).collect()));
            }
            if let (Some(attribute), Some(&first)) = (port.dtype, types.first()) {
                node.attrs.set(attribute, self.dtype(first));
            }
        }
    }

    /// How many tensors each port has, if the op says so in one of the attributes `segments`.
    fn stated_sizes(&self, segments: [&str; 2]) -> Option<Vec<usize>> {
        let sizes = segments.iter().find_map(|name| attributes::find(self.module, self.op, name))?;
        let AttrData::DenseArray { element: Type::I32, data } = &self.module[sizes] else { return None };
        Some(data.as_chunks().0.iter().map(|&size| u32::from_le_bytes(size) as usize).collect())
    }

    fn dtype(&self, ty: Type) -> AttrValue {
        match attributes::dtype(self.module, ty) {
            Some(dtype) => AttrValue::Type(dtype),
            None => AttrValue::Unusable(format!("the type '{}' is not supported", spell_type(self.module, ty))),
        }
    }
}

/// How many of `total` tensors each port has. That follows only if one attribute gives the length of all the lists.
fn implied_sizes(ports: &[Port], total: usize) -> Option<Vec<usize>> {
    let lengths: Vec<&str> = ports.iter().filter_map(|port| port.count.or(port.dtype_list)).collect();
    if lengths.iter().any(|&attribute| attribute != lengths[0]) {
        return None;
    }
    let in_lists = total.checked_sub(ports.len() - lengths.len())?;
    let length = in_lists.checked_div(lengths.len()).unwrap_or(0);
    if length * lengths.len() != in_lists {
        return None;
    }
    Some(ports.iter().map(|port| if port.is_list() { length } else { 1 }).collect())
}

/// Gives a variable's handle the attributes that say what the variable holds, if that is known.
pub(super) fn describe_variable(handle: &mut Node, contents: Option<TensorType>) {
    if let Some(TensorType { dtype, dims }) = contents {
        handle.attrs.set("dtype", AttrValue::Type(dtype));
        handle.attrs.set("shape", AttrValue::Shape(dims));
    }
}
