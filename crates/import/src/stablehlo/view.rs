//! Reading the types and the attributes of a StableHLO op.

use std::fmt;

use chainrt_core::kernel::{Dim, KernelError, KernelResult, TensorType, bail, ensure};
use chainrt_core::tensor::attribute::{dtype_of, tensor_of};
use chainrt_core::tensor::{DType, DTypes};
use chainrt_dialect::limits::MAX_RANK;
use chainrt_dialect::{Attr, AttrData, Block, DYNAMIC, LocationData, Module, Op, Type, TypeData, Value};
use chainrt_syntax::stablehlo::{case_of, fields_of};
use chainrt_syntax::{StaticShape, spell_type};

use super::arrays::Array;
use super::sizes::Size;

/// The type of one tensor. A dynamic size is `None`.
#[derive(Clone)]
pub(super) struct Leaf {
    pub dtype: DType,
    pub dims: Vec<Option<Size>>,
}

impl Leaf {
    pub fn of(array: &Array) -> Self {
        Self { dtype: array.dtype, dims: array.dims.iter().map(|size| size.get().map(Size::Known)).collect() }
    }

    pub fn admits(&self, array: &Array) -> bool {
        let agree = |(declared, &size): (&Option<Size>, &Size)| declared.is_none_or(|declared| declared.may_be(size));
        self.dtype == array.dtype && self.dims.len() == array.rank() && self.dims.iter().zip(&array.dims).all(agree)
    }

    pub fn to_type(&self) -> TensorType {
        let dim = |size: &Option<Size>| size.and_then(Size::get).map_or(Dim::UNKNOWN, Dim::from_signed);
        TensorType::new(self.dtype, self.dims.iter().map(dim))
    }
}

impl fmt::Display for Leaf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_type().fmt(f)
    }
}

/// The tensors that a value of this type is made of.
pub(super) fn leaves(module: &Module, ty: Type) -> KernelResult<Vec<Leaf>> {
    match &module[ty] {
        TypeData::Tuple(parts) => all_leaves(module, parts.iter().copied()),
        TypeData::Dialect(name) if &**name == "stablehlo.token" => Ok(Vec::new()),
        TypeData::Tensor { shape: Some(shape), element, .. } => {
            let Some(dtype) = dtype_of(module, *element).filter(|&it| DTypes::NUMBERS.or(DTypes::BOOL).contains(it))
            else {
                bail!("the dtype {} is not supported", spell_type(module, *element))
            };
            ensure!(shape.len() <= MAX_RANK, "a tensor has more than the limit of {MAX_RANK} axes");
            Ok(vec![Leaf {
                dtype,
                dims: shape.iter().map(|&size| (size != DYNAMIC).then_some(Size::Known(size))).collect(),
            }])
        }
        _ => bail!("the type {} is no ranked tensor, tuple or token", spell_type(module, ty)),
    }
}

pub(super) fn all_leaves(module: &Module, types: impl Iterator<Item = Type>) -> KernelResult<Vec<Leaf>> {
    Ok(types.map(|ty| leaves(module, ty)).collect::<KernelResult<Vec<_>>>()?.concat())
}

/// The tensors that a function takes.
pub(super) fn parameters(module: &Module, function: Op) -> KernelResult<Vec<Leaf>> {
    HloOp::new(module, function).argument_leaves(0)
}

/// The name that a location gives, such as `jit(f)/Dense_0/dot_general`.
pub(super) fn location_name(module: &Module, location: Option<Attr>) -> Option<String> {
    let AttrData::Location(data) = &module[location?] else { return None };
    match data {
        // A name that ends in a colon only tells which primitive of JAX the op comes from.
        LocationData::Named { name, child } if module[*name].ends_with(b":") => location_name(module, *child),
        LocationData::Named { name, .. } => Some(module.text(*name).into_owned()).filter(|name| !name.is_empty()),
        _ => None,
    }
}

#[derive(Clone, Copy)]
pub(super) struct HloOp<'m> {
    pub module: &'m Module,
    pub op: Op,
}

impl<'m> HloOp<'m> {
    pub fn new(module: &'m Module, op: Op) -> Self {
        Self { module, op }
    }

    pub fn name(self) -> &'m str {
        str::from_utf8(&self.module[self.module[self.op].name]).unwrap_or_default()
    }

    /// The name, without the dialect if that is StableHLO.
    pub fn kind(self) -> &'m str {
        self.name().strip_prefix("stablehlo.").unwrap_or(self.name())
    }

    /// The name of the op's node, within that of the op around it.
    pub fn node_name(self, scope: &str) -> String {
        let ssa_name = || Some(self.module.text(self.module[self.results().next()?].name?).into_owned());
        match location_name(self.module, self.module[self.op].location.stated) {
            Some(name) if name.starts_with("jit(") => name,
            name => format!("{scope}/{}", name.or_else(ssa_name).unwrap_or_else(|| self.kind().to_owned())),
        }
    }

    pub fn results(self) -> impl Iterator<Item = Value> {
        self.module[self.op].results.iter()
    }

    pub fn result_leaves(self) -> KernelResult<Vec<Leaf>> {
        all_leaves(self.module, self.module.result_types(self.op))
    }

    /// The type of the only result.
    pub fn result(self) -> KernelResult<Leaf> {
        let Ok([only]) = <[Leaf; 1]>::try_from(self.result_leaves()?) else { bail!("it must give one tensor") };
        Ok(only)
    }

    pub fn region_count(self) -> usize {
        self.module[self.op].regions.len()
    }

    pub fn block(self, region: usize) -> KernelResult<Block> {
        match self.module[self.op].regions.get(region).map(|&region| &self.module[region][..]) {
            Some(&[only]) => Ok(only),
            _ => bail!("it must have a region {region}, of one block"),
        }
    }

    pub fn argument_leaves(self, region: usize) -> KernelResult<Vec<Leaf>> {
        all_leaves(self.module, self.module.argument_types(self.block(region)?))
    }

    /// An attribute or a property. `outer/inner` is an entry of a dictionary.
    pub fn attr(self, path: &str) -> Option<Attr> {
        let mut names = path.split('/');
        let name = names.next()?;
        let property = || self.module.lookup(self.module[self.op].properties?, name);
        names
            .try_fold(self.module.attr(self.op, name).or_else(property)?, |outer, name| self.module.lookup(outer, name))
    }

    fn malformed(name: &str, wanted: &str) -> KernelError {
        KernelError::new(format!("its attribute '{name}' must be {wanted}"))
    }

    pub fn text(self, name: &str) -> KernelResult<String> {
        let text = self.attr(name).and_then(|attr| self.module.as_name(attr));
        Ok(self.module.text(text.ok_or_else(|| Self::malformed(name, "a string"))?).into_owned())
    }

    /// The case of an enumeration, such as `GT`.
    pub fn case(self, name: &str) -> Option<&'m str> {
        case_of(self.module, self.attr(name)?)
    }

    pub fn flag(self, name: &str) -> bool {
        self.attr(name).is_some_and(|attr| self.module.as_integer(attr) != Some(0))
    }

    /// An attribute of integers, or a field of the op's dimension numbers. It is empty if it is absent.
    pub fn integers(self, name: &str) -> KernelResult<Vec<i64>> {
        if let Some(attr) = self.attr(name) {
            return integers_of(self.module, attr).ok_or_else(|| Self::malformed(name, "a short list of integers"));
        }
        for holder in ["dimension_numbers", "dot_dimension_numbers", "scatter_dimension_numbers"] {
            if let Some(attr) = self.attr(holder) {
                let fields =
                    fields_of(self.module, attr).ok_or_else(|| Self::malformed(holder, "dimension numbers"))?;
                return Ok(fields.into_iter().find(|field| field.0 == name).map(|field| field.1).unwrap_or_default());
            }
        }
        Ok(Vec::new())
    }

    pub fn integer(self, name: &str, default: Option<i64>) -> KernelResult<i64> {
        match (&self.integers(name)?[..], default) {
            (&[only], _) | (&[], Some(only)) => Ok(only),
            _ => Err(Self::malformed(name, "an integer")),
        }
    }

    /// A list of `count` integers, which are all `default` if the list is absent.
    pub fn list(self, name: &str, count: usize, default: Option<i64>) -> KernelResult<Vec<i64>> {
        match (self.integers(name)?, default) {
            (list, _) if list.len() == count => Ok(list),
            (list, Some(default)) if list.is_empty() => Ok(vec![default; count]),
            _ => Err(Self::malformed(name, &format!("a list of {count} integers"))),
        }
    }

    pub fn sizes(self, name: &str, count: usize, default: Option<i64>) -> KernelResult<Vec<Size>> {
        Ok(self.list(name, count, default)?.into_iter().map(Size::Known).collect())
    }

    /// Different axes of a tensor of this rank, from each of the lists in turn.
    pub fn axes(self, names: &[&str], rank: usize) -> KernelResult<Vec<usize>> {
        let mut axes = Vec::new();
        for name in names {
            for axis in self.integers(name)? {
                let axis = usize::try_from(axis).ok().filter(|axis| *axis < rank && !axes.contains(axis));
                axes.push(axis.ok_or_else(|| Self::malformed(name, &format!("other axes than the rest, of {rank}")))?);
            }
        }
        Ok(axes)
    }

    pub fn axis(self, name: &str, rank: usize) -> KernelResult<usize> {
        let axis = usize::try_from(self.integer(name, None)?).ok().filter(|&axis| axis < rank);
        axis.ok_or_else(|| Self::malformed(name, &format!("one of {rank} axes")))
    }
}

fn integers_of(module: &Module, attr: Attr) -> Option<Vec<i64>> {
    match &module[attr] {
        AttrData::Integer { .. } => Some(vec![module.as_integer(attr)?]),
        AttrData::DenseArray { element: Type::I1, data } => Some(data.iter().map(|&flag| flag.into()).collect()),
        AttrData::DenseArray { element: Type::I64, data } => {
            Some(data.as_chunks().0.iter().map(|&bytes| i64::from_le_bytes(bytes)).collect())
        }
        &AttrData::Dense { ty, .. } if StaticShape::of(module, ty)?.count <= 2 * MAX_RANK => {
            let tensor =
                tensor_of(module, attr).ok().filter(|it| DTypes::INTEGERS.or(DTypes::BOOL).contains(it.dtype()))?;
            Some(tensor.cast(DType::I64).ok()?.values().to_vec())
        }
        _ => None,
    }
}
