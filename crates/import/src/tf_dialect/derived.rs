//! The attributes that a `GraphDef` has and MLIR leaves out, because the types of operands and results say the same.

use chainrt_core::kernel::{AttrValue, KernelDef, TensorType};
use chainrt_dialect::{AttrData, Module, Op, Type};
use chainrt_syntax::spell_type;

use super::attributes;
use crate::graph::Node;
use Ports::{Operands, Results, Segment};
use Says::{Count, DTypes, FirstDType};

/// Some of an op's operands or results.
#[derive(Clone, Copy)]
enum Ports {
    /// All but so many at the start, and so many at the end.
    Operands(usize, usize),
    Results(usize, usize),
    /// One of the lists that `resultSegmentSizes` divides the results into.
    Segment(usize),
}

/// What an attribute says about them.
#[derive(Clone, Copy)]
enum Says {
    FirstDType,
    DTypes,
    Count,
}

const OPERANDS: Ports = Operands(0, 0);
const RESULTS: Ports = Results(0, 0);

/// An attribute, its meaning, and the ops that have it. An op's main dtype needs no entry: its kernel says which
/// operand has it.
const DERIVED: &[(&str, Says, Ports, &str)] = &[
    ("DstT", FirstDType, RESULTS, "Cast"),
    ("N", Count, OPERANDS, "AddN Einsum Merge Pack ShapeN StringJoin"),
    ("N", Count, Operands(1, 0), "Concat ConcatOffset"),
    ("N", Count, Operands(0, 1), "ConcatV2"),
    ("Nsparse", Count, Segment(0), "ParseExample"),
    ("OUTPUT_RAGGED_RANK", Count, Results(0, 1), "RaggedGather"),
    ("T", FirstDType, RESULTS, "QuantizeV2"),
    ("T", DTypes, RESULTS, "IdentityN While"),
    ("Tcomplex", FirstDType, RESULTS, "RFFT RFFT2D RFFT3D"),
    ("Tdense", DTypes, Segment(3), "ParseExample ParseExampleV2"),
    ("Tin", DTypes, OPERANDS, "PartitionedCall StatefulPartitionedCall"),
    ("Tin", DTypes, Operands(1, 0), "Case If"),
    ("Tkeys", FirstDType, RESULTS, "LookupTableExportV2"),
    ("Tout", FirstDType, RESULTS, "Angle BatchMatMulV3 Complex ComplexAbs Imag Real"),
    ("Tout", FirstDType, RESULTS, "LookupTableFind LookupTableFindV2 RandomUniformInt"),
    ("Tout", DTypes, RESULTS, "BatchFunction Case If PartitionedCall StatefulPartitionedCall"),
    ("Treal", FirstDType, RESULTS, "IRFFT IRFFT2D IRFFT3D"),
    ("Tsplits", FirstDType, RESULTS, "RaggedRange"),
    ("Tvalues", FirstDType, Results(1, 0), "LookupTableExportV2"),
    ("dtype", FirstDType, RESULTS, "Const DecodePng Dequantize Empty FakeParam Placeholder PlaceholderWithDefault"),
    ("dtype", FirstDType, RESULTS, "ReadVariableOp ResourceGather ResourceGatherNd Variable VariableV2"),
    ("dtype", FirstDType, RESULTS, "RandomPoissonV2 RandomStandardNormal RandomUniform TruncatedNormal"),
    ("dtype", FirstDType, RESULTS, "StatelessRandomNormal StatelessRandomUniform StatelessTruncatedNormal"),
    ("dtype", FirstDType, RESULTS, "StatelessRandomNormalV2 StatelessRandomUniformV2 StatelessTruncatedNormalV2"),
    ("dtype", FirstDType, RESULTS, "StatelessRandomUniformFullInt StatelessRandomUniformFullIntV2"),
    ("dtype", FirstDType, RESULTS, "StatelessRandomUniformInt StatelessRandomUniformIntV2"),
    ("dtype", FirstDType, RESULTS, "TensorArrayConcatV3 TensorArrayGatherV3 TensorArrayReadV3"),
    ("dtypes", DTypes, RESULTS, "RestoreV2"),
    ("element_dtype", FirstDType, RESULTS, "TensorListConcatV2 TensorListGather TensorListGetItem TensorListStack"),
    ("element_dtype", FirstDType, Results(1, 0), "TensorListPopBack"),
    ("index_type", FirstDType, Results(1, 0), "TopKV2"),
    ("num", Count, RESULTS, "Unpack"),
    ("num_outs", Count, RESULTS, "_SwitchN"),
    ("num_partitions", Count, RESULTS, "DynamicPartition"),
    ("num_sparse", Count, Segment(0), "ParseExampleV2"),
    ("num_split", Count, RESULTS, "Split SplitV"),
    ("out_idx", FirstDType, Results(1, 0), "ListDiff Unique UniqueV2"),
    ("out_type", FirstDType, RESULTS, "DecodePaddedRaw LowerBound Shape ShapeN Size UpperBound VariableShape"),
    ("output_dtype", FirstDType, RESULTS, "Multinomial StatelessMultinomial"),
    ("output_type", FirstDType, RESULTS, "ArgMax ArgMin"),
    ("output_types", DTypes, RESULTS, "OptionalGetValue"),
    ("ragged_split_types", DTypes, Segment(5), "ParseExampleV2"),
    ("ragged_value_types", DTypes, Segment(4), "ParseExampleV2"),
    ("shape_type", FirstDType, RESULTS, "TensorListElementShape"),
    ("sparse_types", DTypes, Segment(1), "ParseExample ParseExampleV2"),
    ("type", FirstDType, RESULTS, "Bitcast"),
];

/// The dtype of their elements is part of their result's type.
const LIST_MAKERS: [&str; 2] = ["EmptyTensorList", "TensorListReserve"];

/// The table by op.
pub(super) struct Derivations(foldhash::HashMap<&'static str, Vec<(&'static str, Says, Ports)>>);

impl Derivations {
    pub fn new() -> Self {
        let mut by_op = foldhash::HashMap::<_, Vec<_>>::default();
        for &(attribute, says, ports, ops) in DERIVED {
            ops.split(' ').for_each(|op| by_op.entry(op).or_default().push((attribute, says, ports)));
        }
        Self(by_op)
    }

    /// `operands` and `results` are without the tokens of `tf_executor`.
    pub fn apply(
        &self,
        module: &Module,
        op: Op,
        def: Option<&KernelDef>,
        [operands, results]: [&[Type]; 2],
        node: &mut Node,
    ) {
        let dtype = |&ty: &Type| {
            let unusable = || AttrValue::Unusable(format!("the type '{}' is not supported", spell_type(module, ty)));
            attributes::dtype(module, ty).map_or_else(unusable, AttrValue::Type)
        };
        if let Some(def) = def
            && let Some(main) = def.main_operand(operands.len())
            && node.attrs.value(def.dtype_attribute).is_none()
        {
            node.attrs.set(def.dtype_attribute, dtype(&operands[main]));
        }
        for &(attribute, says, ports) in self.0.get(&*node.op).into_iter().flatten() {
            let types = match ports {
                Operands(start, end) => operands.get(start..operands.len().saturating_sub(end)),
                Results(start, end) => results.get(start..results.len().saturating_sub(end)),
                Segment(index) => segment(module, op, results, index),
            };
            let value = types.and_then(|types| match says {
                FirstDType => types.first().map(dtype),
                DTypes => Some(AttrValue::List(types.iter().map(dtype).collect())),
                Count => Some(AttrValue::Int(types.len() as i64)),
            });
            value.into_iter().for_each(|value| node.attrs.set(attribute, value));
        }
        match (&*node.op, results.first()) {
            ("VarHandleOp", Some(&handle)) => describe_variable(node, attributes::subtype(module, handle)),
            (op, Some(&list)) if LIST_MAKERS.contains(&op) => {
                let element = attributes::subtype(module, list);
                element.into_iter().for_each(|ty| node.attrs.set("element_dtype", AttrValue::Type(ty.dtype)));
            }
            _ => {}
        }
    }
}

pub(super) fn describe_variable(handle: &mut Node, ty: Option<TensorType>) {
    if let Some(TensorType { dtype, dims }) = ty {
        handle.attrs.set("dtype", AttrValue::Type(dtype));
        handle.attrs.set("shape", AttrValue::Shape(dims));
    }
}

fn segment<'a>(module: &Module, op: Op, mut results: &'a [Type], index: usize) -> Option<&'a [Type]> {
    let names = ["resultSegmentSizes", "result_segment_sizes"];
    let sizes = names.iter().find_map(|name| attributes::find(module, op, name))?;
    let AttrData::DenseArray { element: Type::I32, data } = &module[sizes] else { return None };
    let segments = data.as_chunks().0.iter().map_while(|&size| results.split_off(..u32::from_le_bytes(size) as usize));
    { segments }.nth(index)
}
