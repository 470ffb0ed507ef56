//! Dtypes and tensors from the IR's types and attributes, and back.

use chainrt_dialect::{Attr, AttrData, Blob, DYNAMIC, Module, Resource, Signedness, Type, TypeData};
use chainrt_syntax::{StaticShape, spell_type};

use super::{AllocationError, ByteString, DType, Dim, Tensor, TensorType, element_count, with_slot};
use crate::memory::Metered;

#[derive(Debug, thiserror::Error)]
pub enum ConstantError {
    #[error("'{0}' is not the type of a tensor that TensorFlow has")]
    Type(String),
    #[error("the data of this constant was elided when the program was printed, so it cannot run")]
    Elided,
    #[error("the file has no resource '{0}' with the data of this constant")]
    MissingResource(String),
    #[error("the constant has {found} bytes of data, but its type needs {wanted}")]
    Size { found: usize, wanted: usize },
    #[error("{0}")]
    Allocation(#[from] AllocationError),
}

pub fn dtype_of(module: &Module, ty: Type) -> Option<DType> {
    Some(match (ty, &module[ty]) {
        (Type::F32, _) => DType::F32,
        (Type::F64, _) => DType::F64,
        (Type::F16, _) => DType::F16,
        (Type::BF16, _) => DType::BF16,
        (Type::I1, _) => DType::Bool,
        (Type::COMPLEX64, _) => DType::Complex64,
        (Type::COMPLEX128, _) => DType::Complex128,
        (_, &TypeData::Integer { width, signedness }) => {
            let position = [8, 16, 32, 64].iter().position(|&known| known == width)?;
            let (signed, unsigned) =
                ([DType::I8, DType::I16, DType::I32, DType::I64], [DType::U8, DType::U16, DType::U32, DType::U64]);
            if signedness == Signedness::Unsigned { unsigned[position] } else { signed[position] }
        }
        (_, TypeData::Dialect(text)) => {
            let name = ["corert.", "tf_type.", "tf."]
                .iter()
                .find_map(|dialect| text.strip_prefix(dialect))?
                .split('<')
                .next()?;
            let has_own_type = |dtype: &DType| dtype.size().is_none() || dtype.stored_as() != *dtype;
            DType::ALL.iter().copied().filter(has_own_type).find(|dtype| dtype.name() == name)?
        }
        _ => return None,
    })
}

/// The tensor of an elements attribute. Large data is shared with the module.
pub fn tensor_of(module: &Module, attr: Attr) -> Result<Tensor, ConstantError> {
    let (AttrData::Dense { ty, .. }
    | AttrData::DenseStrings { ty, .. }
    | AttrData::DenseResource { ty, .. }
    | AttrData::Sparse { ty, .. }) = module[attr]
    else {
        return Err(ConstantError::Type(chainrt_syntax::spell_attr(module, attr)));
    };
    let unsupported = || ConstantError::Type(spell_type(module, ty));
    let shape = StaticShape::of(module, ty).ok_or_else(unsupported)?;
    let dtype = dtype_of(module, shape.element).ok_or_else(unsupported)?;
    let tensor = match (&module[attr], dtype.size()) {
        (AttrData::Dense { data, .. }, Some(size)) if data.len() == size => {
            filled(&Tensor::from_blob(dtype, &[], data)?, &shape.sizes)?
        }
        (AttrData::Dense { data, .. }, Some(size)) => sized(dtype, size, &shape.sizes, data)?,
        (AttrData::DenseResource { key, .. }, Some(size)) => match module.resources.get(key) {
            Some(Resource::Blob { data, .. }) => sized(dtype, size, &shape.sizes, data)?,
            _ if &module[*key] == b"__elided__" => return Err(ConstantError::Elided),
            _ => return Err(ConstantError::MissingResource(module.text(*key).into_owned())),
        },
        (AttrData::DenseStrings { values, .. }, _) if dtype == DType::String => {
            strings(&shape.sizes, values.iter().map(|&name| &module[name]))?
        }
        (&AttrData::Sparse { indices, values, .. }, _) => {
            scattered(&shape.sizes, &tensor_of(module, indices)?, &tensor_of(module, values)?)?
        }
        _ => return Err(unsupported()),
    };
    tensor.mark_as_weight();
    Ok(tensor)
}

fn sized(dtype: DType, size: usize, shape: &[usize], data: &Blob) -> Result<Tensor, ConstantError> {
    let (found, wanted) = (data.len(), element_count(shape)?.saturating_mul(size));
    if found != wanted {
        return Err(ConstantError::Size { found, wanted });
    }
    Ok(Tensor::from_blob(dtype, shape, data)?)
}

fn filled(element: &Tensor, shape: &[usize]) -> Result<Tensor, AllocationError> {
    let mut tensor = Tensor::allocate(element.dtype(), shape, Metered::system())?;
    // The system's blocks are zero already, and cost nothing until they are touched.
    if element.bytes().iter().any(|&byte| byte != 0) {
        with_slot!(element.dtype(), T => tensor.slots_mut::<T>().fill(Clone::clone(&element.slots::<T>()[0])));
    }
    Ok(tensor)
}

/// A single value fills the shape.
pub fn strings<'a>(shape: &[usize], values: impl Iterator<Item = &'a [u8]>) -> Result<Tensor, AllocationError> {
    let values: Vec<ByteString> = values.map(ByteString::from).collect();
    let mut tensor = Tensor::allocate(DType::String, shape, Metered::system())?;
    tensor
        .values_mut::<ByteString>()
        .iter_mut()
        .zip(values.iter().cycle())
        .for_each(|(slot, value)| slot.clone_from(value));
    Ok(tensor)
}

/// The parser has checked the indices.
fn scattered(shape: &[usize], indices: &Tensor, values: &Tensor) -> Result<Tensor, AllocationError> {
    let mut tensor = Tensor::allocate(values.dtype(), shape, Metered::system())?;
    for entry in 0..values.len() {
        let index = &indices.values::<i64>()[entry * shape.len()..][..shape.len()];
        let position = index.iter().zip(shape).fold(0, |position, (&index, size)| position * size + index as usize);
        with_slot!(values.dtype(), T => tensor.slots_mut::<T>()[position].clone_from(&values.slots::<T>()[entry]));
    }
    Ok(tensor)
}

/// The inverse of [`dtype_of`].
pub fn type_of_dtype(module: &mut Module, dtype: DType) -> Type {
    use Type as T;
    let builtin = [
        T::F32,
        T::F64,
        T::F16,
        T::BF16,
        T::I1,
        T::I8,
        T::I16,
        T::I32,
        T::I64,
        T::UI8,
        T::UI16,
        T::UI32,
        T::UI64,
        T::COMPLEX64,
        T::COMPLEX128,
    ];
    let found = builtin.into_iter().find(|&ty| dtype_of(module, ty) == Some(dtype));
    found.unwrap_or_else(|| module.intern_type(TypeData::Dialect(format!("corert.{dtype}").into())))
}

/// MLIR's `tensor<?x3xf32>`.
pub fn mlir_type(module: &mut Module, ty: &TensorType) -> Type {
    let size = |dim: &Dim| dim.get().and_then(|size| size.try_into().ok()).unwrap_or(DYNAMIC);
    let (shape, element) = (ty.dims().map(|dims| dims.iter().map(size).collect()), type_of_dtype(module, ty.dtype()));
    module.intern_type(TypeData::Tensor { shape, element, encoding: None })
}

/// The inverse of [`mlir_type`].
pub fn tensor_type(module: &Module, ty: Type) -> Option<TensorType> {
    let TypeData::Tensor { shape, element, .. } = &module[ty] else { return None };
    let dims = shape.as_ref().map(|sizes| sizes.iter().map(|&size| Dim::from_signed(size)).collect());
    Some(TensorType { dtype: dtype_of(module, *element)?, dims })
}

/// The elements attribute of a tensor on the host, which shares its data. Quantized tensors and handles have none.
pub fn attr_of(module: &mut Module, tensor: &Tensor) -> Option<Attr> {
    let (dtype, ty) = (tensor.dtype(), mlir_type(module, &TensorType::of(tensor)));
    let data = match (tensor.as_slice::<ByteString>(), dtype.size()) {
        (Some(strings), _) => {
            AttrData::DenseStrings { ty, values: strings.iter().map(|text| module.intern_name(&**text)).collect() }
        }
        (_, Some(size)) if dtype.stored_as() == dtype => AttrData::dense(ty, tensor.to_blob(), size),
        _ => return None,
    };
    Some(module.intern_attr(data))
}
