//! The versions of VHLO's ops, and the StableHLO op that each stands for.

use chainrt_dialect::limits::MAX_RANK;
use chainrt_dialect::{Attr, AttrData, Blob, Module, NamedAttr, NewOp, Type, ops};

use crate::StaticShape;
use crate::stablehlo::structure;

const DOT: &str =
    "lhs_batching_dimensions lhs_contracting_dimensions rhs_batching_dimensions rhs_contracting_dimensions";
/// How a product may round is left out, since computing it exactly is always allowed.
const DOT_ALGORITHM: &str = "accumulation_type allow_imprecise_accumulation lhs_component_count lhs_precision_type \
                             num_primitive_operations rhs_component_count rhs_precision_type";
const LAYOUTS: &str = "input_batch_dimension input_feature_dimension input_spatial_dimensions \
                       kernel_input_feature_dimension kernel_output_feature_dimension kernel_spatial_dimensions \
                       output_batch_dimension output_feature_dimension output_spatial_dimensions";
const CONVOLUTION: &str =
    "batch_group_count feature_group_count lhs_dilation precision_config rhs_dilation window_reversal window_strides";
const GATHER: &str = "offset_dims collapsed_slice_dims start_index_map index_vector_dim";
const GATHER_BATCHING: &str = "operand_batching_dims start_indices_batching_dims";
const SCATTER: &str = "update_window_dims inserted_window_dims scatter_dims_to_operand_dims index_vector_dim";
const SCATTER_BATCHING: &str = "input_batching_dims scatter_indices_batching_dims";
const CUSTOM_CALL: &str = "api_version backend_config call_target_name called_computations has_side_effect \
                           operand_layouts output_operand_aliases result_layouts";

/// A version of an op that is known.
pub(super) struct VersionedOp<'b> {
    name: &'b str,
    /// The names of its attributes, in the order of its properties.
    pub attributes: Vec<&'static str>,
}

impl<'b> VersionedOp<'b> {
    /// `name` is such as `add_v1`.
    pub fn of(name: &'b [u8]) -> Option<Self> {
        let (name, version) = str::from_utf8(name).ok()?.rsplit_once("_v")?;
        let groups: &[&str] = match (name, version.parse::<u8>().ok()?) {
            ("func", 1) => &["arg_attrs function_type res_attrs sym_name sym_visibility"],
            ("call", 1) => &["callee"],
            ("constant", 1) => &["value"],
            ("transpose", 1) => &["permutation"],
            ("broadcast", 1) => &["broadcast_sizes"],
            ("broadcast_in_dim", 1) => &["broadcast_dimensions"],
            ("dynamic_broadcast_in_dim", 1) => {
                &["broadcast_dimensions known_expanding_dimensions known_nonexpanding_dimensions"]
            }
            ("iota" | "dynamic_iota", 1) => &["iota_dimension"],
            ("concatenate" | "get_dimension_size", 1) => &["dimension"],
            ("reduce" | "reverse" | "map", 1) => &["dimensions"],
            ("compare", 1) => &["compare_type comparison_direction"],
            ("slice", 1) => &["limit_indices start_indices strides"],
            ("dynamic_slice", 1) => &["slice_sizes"],
            ("pad", 1) => &["edge_padding_high edge_padding_low interior_padding"],
            ("sort", 1) => &["dimension is_stable"],
            ("dot", 1) => &["precision_config"],
            ("dot_general", 1) => &[DOT, "precision_config"],
            ("dot_general", 2) => &[DOT, DOT_ALGORITHM, "precision_config"],
            ("convolution" | "dynamic_conv", 1) => &[LAYOUTS, CONVOLUTION, "padding"],
            ("dynamic_conv", 2) => &[LAYOUTS, CONVOLUTION],
            ("gather", 1) => &[GATHER, "indices_are_sorted slice_sizes"],
            ("gather", 2) => &[GATHER, GATHER_BATCHING, "indices_are_sorted slice_sizes"],
            ("dynamic_gather", 1) => &[GATHER, "indices_are_sorted"],
            ("dynamic_gather", 2) => &[GATHER, GATHER_BATCHING, "indices_are_sorted"],
            ("scatter", 1) => &[SCATTER, "indices_are_sorted unique_indices"],
            ("scatter", 2) => &[SCATTER, SCATTER_BATCHING, "indices_are_sorted unique_indices"],
            ("reduce_window", 1) => &["base_dilations padding window_dilations window_dimensions window_strides"],
            ("select_and_scatter", 1) => &["padding window_dimensions window_strides"],
            ("custom_call", 1) => &[CUSTOM_CALL],
            ("custom_call", 2) => &[CUSTOM_CALL, "result_tilings"],
            ("composite", 1 | 2) => &["composite_attributes decomposition name version"],
            ("fft", 1) => &["fft_length fft_type"],
            ("cholesky", 1) => &["lower"],
            ("triangular_solve", 1) => &["left_side lower transpose_a unit_diagonal"],
            ("reduce_precision", 1) => &["exponent_bits mantissa_bits"],
            ("rng_bit_generator", 1) => &["rng_algorithm"],
            ("get_tuple_element", 1) => &["index"],
            (
                "cbrt"
                | "cosine"
                | "exponential"
                | "exponential_minus_one"
                | "log"
                | "log_plus_one"
                | "logistic"
                | "rsqrt"
                | "sine"
                | "sqrt"
                | "tan"
                | "tanh",
                2,
            ) => &["result_accuracy"],
            (_, 1) => &[],
            _ => return None,
        };
        let mut attributes: Vec<&str> = groups.iter().flat_map(|group| group.split_whitespace()).collect();
        attributes.sort_unstable();
        Some(Self { name, attributes })
    }

    /// Gives an op the name and the attributes that it has in StableHLO.
    pub fn upgrade(&self, module: &mut Module, new: &mut NewOp, is_in_function: bool) {
        new.name = match self.name {
            "func" => module.intern_name(ops::FUNC),
            "call" => module.intern_name("func.call"),
            "return" if is_in_function => module.intern_name("func.return"),
            name => module.intern_name(format!("stablehlo.{name}")),
        };
        let (attribute, mnemonic, groups): (_, _, &[&str]) = match self.name {
            "dot_general" => ("dot_dimension_numbers", "dot", &[DOT]),
            "convolution" | "dynamic_conv" => ("dimension_numbers", "conv", &[LAYOUTS]),
            "gather" | "dynamic_gather" => ("dimension_numbers", "gather", &[GATHER, GATHER_BATCHING]),
            "scatter" => ("scatter_dimension_numbers", "scatter", &[SCATTER, SCATTER_BATCHING]),
            _ => ("", "", &[]),
        };
        let is_among = |group: &str, name: &str| group.split_whitespace().any(|member| member == name);
        let mut fields = Vec::new();
        for (key, value) in std::mem::take(&mut new.attributes) {
            let name = module.text(key).into_owned();
            if groups.iter().any(|group| is_among(group, &name)) {
                fields.extend(field(module, &name, value));
            } else if !self.attributes.contains(&&*name) {
                new.attributes.push((key, value));
            } else if !is_among(DOT_ALGORITHM, &name) {
                new.attributes.extend(counterpart(module, &name, value).map(|value| -> NamedAttr { (key, value) }));
            }
        }
        if !groups.is_empty() {
            new.attributes.push((module.intern_name(attribute), structure(module, mnemonic, &fields)));
        }
    }
}

/// An attribute as StableHLO has it. `None` if that leaves it out.
fn counterpart(module: &mut Module, name: &str, value: Attr) -> Option<Attr> {
    let symbol = |module: &mut Module, attr: Attr| module.as_name(attr).map_or(attr, |name| module.symbol_attr(name));
    Some(match (name, module[value].clone()) {
        (_, AttrData::Type(Type::NONE)) => return None,
        (_, AttrData::Array(items)) if items.is_empty() => return None,
        ("sym_visibility", AttrData::String { value, .. }) if module[value].is_empty() => return None,
        ("callee" | "decomposition", _) => symbol(module, value),
        ("called_computations", AttrData::Array(items)) => {
            let symbols: Vec<Attr> = items.iter().map(|&item| symbol(module, item)).collect();
            module.array_attr(symbols)
        }
        ("value" | "padding", _) => value,
        _ => list(module, value)
            .map_or(value, |(element, data)| module.intern_attr(AttrData::DenseArray { element, data })),
    })
}

/// The element type and all the elements of a list that has an item for some axes.
fn list(module: &Module, attr: Attr) -> Option<(Type, Blob)> {
    let AttrData::Dense { ty, data } = &module[attr] else { return None };
    let shape = StaticShape::of(module, *ty).filter(|shape| shape.sizes.len() == 1 && shape.count <= MAX_RANK)?;
    let length = shape.count * shape.element_size(module)?;
    let bytes: Vec<u8> = data.iter().copied().cycle().take(length).collect();
    [Type::I64, Type::I1].contains(&shape.element).then(|| (shape.element, Blob::new(bytes)))
}

/// `name = value` for a field of dimension numbers. An empty list is left out, and a value of another kind is `?`.
fn field(module: &Module, name: &str, value: Attr) -> Option<String> {
    let text = match (module.as_integer(value), list(module, value)) {
        (Some(integer), _) => integer.to_string(),
        (_, Some((_, data))) if data.is_empty() && !name.ends_with("spatial_dimensions") => return None,
        (_, Some((Type::I64, data))) => {
            format!("{:?}", data.as_chunks().0.iter().map(|&bytes| i64::from_le_bytes(bytes)).collect::<Vec<_>>())
        }
        _ => "?".to_owned(),
    };
    Some(format!("{name} = {text}"))
}
