//! Adding ops of the dialect `plan` to a module.

use chainrt_core::tensor::{DType, Tensor, attribute};
use chainrt_dialect::{Attr, AttrData, Block, Location, Module, NewOp, Region, Type, Value};

/// An op that is being put together.
#[derive(Default)]
pub(super) struct Draft {
    pub operands: Vec<Value>,
    pub results: Vec<Type>,
    pub attributes: Vec<(String, Attr)>,
    pub regions: Vec<Region>,
}

impl Draft {
    pub fn new(operands: &[Value], results: &[Type]) -> Self {
        Self { operands: operands.into(), results: results.into(), ..Self::default() }
    }

    pub fn set(&mut self, name: &str, value: Attr) {
        self.attributes.push((name.to_owned(), value));
    }
}

/// Appends ops to one block.
pub(super) struct Writer<'a> {
    pub module: &'a mut Module,
    pub block: Block,
    pub location: Location,
}

impl Writer<'_> {
    pub fn add(&mut self, name: &str, draft: Draft) -> Vec<Value> {
        let module = &mut *self.module;
        let mut new = NewOp::new(module.intern_name(name), self.location);
        new.operands = draft.operands.into();
        new.result_types = draft.results.into();
        new.attributes = draft.attributes.into_iter().map(|(name, value)| (module.intern_name(name), value)).collect();
        new.regions = draft.regions.into();
        let op = module.create_op(new);
        module[self.block].ops.push(op);
        module[op].results.iter().collect()
    }

    /// Makes a region of one block, whose ops `write` adds. What it gives is yielded.
    pub fn region(
        &mut self,
        arguments: &[Type],
        write: impl FnOnce(&mut Writer<'_>, &[Value]) -> Vec<Value>,
    ) -> Region {
        let block = self.module.create_block();
        let arguments: Vec<Value> =
            arguments.iter().map(|&ty| self.module.add_argument(block, ty, self.location)).collect();
        let mut inner = Writer { module: self.module, block, location: self.location };
        let results = write(&mut inner, &arguments);
        inner.add("plan.yield", Draft::new(&results, &[]));
        self.module.create_region(vec![block])
    }

    pub fn element_type(&mut self, dtype: DType) -> Type {
        attribute::type_of_dtype(self.module, dtype)
    }

    pub fn integer(&mut self, value: usize) -> Attr {
        self.module.integer_attr(value as i64, Type::I64)
    }

    pub fn integers(&mut self, values: impl IntoIterator<Item = usize>) -> Attr {
        let items: Vec<Attr> = values.into_iter().map(|value| self.integer(value)).collect();
        self.module.array_attr(items)
    }

    pub fn float(&mut self, value: f32) -> Attr {
        self.module.intern_attr(AttrData::Float { bits: value.to_bits().into(), ty: Type::F32 })
    }

    /// Gives the attribute for the value of a tensor that has one element.
    pub fn scalar(&mut self, tensor: &Tensor) -> Attr {
        let ty = self.element_type(tensor.dtype());
        self.module.intern_attr(match tensor.dtype() {
            DType::F32 | DType::F16 | DType::BF16 => AttrData::Float {
                bits: tensor.bytes().iter().rev().fold(0, |bits, &byte| bits << 8 | u128::from(byte)),
                ty,
            },
            _ => AttrData::Integer {
                value: tensor.cast(DType::I64).map_or(0, |wide| wide.values::<i64>()[0].into()),
                ty,
            },
        })
    }
}
