//! Putting the quantized ops in a copy of a module, and taking out the weights that nothing reads any more.

use chainrt_core::ir::builder::Builder;
use chainrt_core::kernel::{Attrs, Kernel};
use chainrt_dialect::views::{CreateOp, ExecuteOp, KernelOp};
use chainrt_dialect::{self as ir, Op, Type, Value};
use chainrt_kernels::quantized::Affine;
use foldhash::{HashMap, HashSet};

use super::layers::{Kind, Layer, Reader, Survey};
use super::observer::Observer;
use crate::analysis::slots;
use crate::passes::rewrite::{Replacements, blocks, drop_dead_ops, shallow_copy, use_counts};
use crate::{DType, Module, Tensor};

/// The module with the `chosen` layers quantized.
pub(super) fn quantized(base: &Module, survey: &Survey, chosen: &[usize]) -> Module {
    let layers: HashMap<Op, &Layer> =
        chosen.iter().map(|&index| (survey.layers[index].op, &survey.layers[index])).collect();
    let trunks = trunks(survey, chosen);
    let mut module = edited(base, |editor, op| {
        match layers.get(&op) {
            Some(layer) => editor.replace(layer),
            None => editor.keep(op),
        }
        for result in editor.builder.module[op].results.iter() {
            if let Some(&operand) = survey.gelus.get(&result).filter(|_| !chosen.is_empty()) {
                let operand = editor.replacements.resolve(operand);
                let approximate = editor.execute(op, "chainrt.PolynomialGelu", &Attrs::default(), &[operand]);
                editor.replacements.insert(result, approximate);
            }
            if let Some(&affine) = trunks.get(&result) {
                let attrs = with_affine(Attrs::default(), Some(affine));
                let value = editor.replacements.resolve(result);
                let rounded = editor.execute(op, "chainrt.QuantizeAndDequantize", &attrs, &[value]);
                editor.replacements.insert(value, rounded);
            }
        }
    });
    if !chosen.is_empty() {
        drop_leftovers(&mut module.ir, &base.ir);
    }
    module
}

/// The module with an [`Observer`] before each of some layers, whose index is its `id`.
pub(super) fn observed(base: &Module, survey: &Survey, layers: &[usize]) -> Module {
    let ids: HashMap<Op, usize> = layers.iter().map(|&index| (survey.layers[index].op, index)).collect();
    edited(base, |editor, op| {
        if let Some(&id) = ids.get(&op) {
            let (attrs, input) = (Attrs::default().with("id", id as i64), editor.builder.module[op].operands[0]);
            editor.builder.module[op].operands[0] = editor.execute(op, Observer::DEF.name(), &attrs, &[input]);
        }
        editor.keep(op);
    })
}

/// The values to round where they are made, so that a plan can keep them as bytes: those that layers quantize alike
/// after a max pooling, or that sums read too, as along the trunk of a residual network.
fn trunks(survey: &Survey, chosen: &[usize]) -> HashMap<Value, Affine> {
    let chosen: HashSet<usize> = chosen.iter().copied().collect();
    let trunk = |&index: &usize| {
        let Layer { source, pooled, affine, .. } = survey.layers[index];
        let readers = survey.readers.get(&source)?;
        let agrees = |reader: &Reader| match *reader {
            Reader::Layer(other) => chosen.contains(&other) && survey.layers[other].affine == affine,
            Reader::Sum => true,
            Reader::Other => false,
        };
        let rounded = pooled.or(readers.contains(&Reader::Sum).then_some(source))?;
        readers.iter().all(agrees).then_some((rounded, affine?))
    };
    chosen.iter().filter_map(trunk).collect()
}

fn with_affine(attrs: Attrs, affine: Option<Affine>) -> Attrs {
    match affine {
        Some(Affine { scale, zero_point }) => attrs.with("scale", scale).with("zero_point", i64::from(zero_point)),
        None => attrs,
    }
}

/// A copy of a module, each of whose blocks has what `edit` adds for each of its ops in turn.
fn edited(base: &Module, mut edit: impl FnMut(&mut Editor, Op)) -> Module {
    let mut copy = base.clone();
    let all = blocks(&copy.ir, copy.ir.root);
    let mut editor = Editor { builder: Builder::extending(copy.ir), replacements: Replacements::default() };
    for block in all {
        editor.builder.block = block;
        for op in std::mem::take(&mut editor.builder.module[block].ops) {
            editor.replacements.apply_to(&mut editor.builder.module, op);
            edit(&mut editor, op);
        }
    }
    copy.ir = editor.builder.module;
    copy
}

struct Editor {
    builder: Builder,
    replacements: Replacements,
}

impl Editor {
    fn keep(&mut self, op: Op) {
        let block = self.builder.block;
        self.builder.module[block].ops.push(op);
    }

    /// Adds an `executeop` with the location of `near`, and with its device and its cost if it has them.
    fn execute(&mut self, near: Op, name: &str, attrs: &Attrs, inputs: &[Value]) -> Value {
        self.builder.at_op(near);
        let result = self.builder.execute((name, attrs), None, inputs, 1, 1)[0];
        let module = &mut self.builder.module;
        let op = module.defining_op(result).expect("an op has just made the value");
        for shared in ["device", "_tfrt_cost"] {
            if let Some(value) = module.attr(near, shared) {
                module.set_attr(op, shared, value);
            }
        }
        result
    }

    fn replace(&mut self, layer: &Layer) {
        let Layer { op, kind, .. } = *layer;
        let operands = self.builder.module[op].operands.clone();
        self.builder.at_op(op);
        let constants: Vec<Value> = layer.constants.iter().map(|&value| self.constant(value)).collect();
        let name = match kind {
            Kind::MatMul => Some("chainrt.QuantizedMatMul"),
            Kind::Convolution | Kind::Depthwise => Some("chainrt.QuantizedConv2D"),
            Kind::Embedding => None,
        };
        let mut result = match name {
            Some(name) => {
                let attrs = with_affine(layer.attrs.clone(), layer.affine);
                self.execute(op, name, &attrs, &[&operands[..1], &constants].concat())
            }
            None => self.look_up(op, &constants, operands[1]),
        };
        if let Some(rank) = layer.least_rank {
            let ones = Tensor::new(&vec![1; rank], &[1.0_f32]).ok().and_then(|ones| self.builder.constant(&ones));
            result = self.execute(op, "tf.Mul", &Attrs::default(), &[result, ones.expect("it is one number")]);
        }
        if let Some((normalized, bias)) = layer.normalized {
            let bias = self.constant(bias);
            let biased = self.execute(op, "tf.BiasAdd", &Attrs::default(), &[result, bias]);
            self.replacements.insert(normalized, biased);
        }
        self.replacements.insert(self.builder.module[op].results.at(0), result);
    }

    fn constant(&mut self, value: ir::Attr) -> Value {
        self.builder.op("tfrt_fallback_async.const_dense_tensor", &[], &[Type::TENSOR], &[("value", value)])[0]
    }

    /// The rows of a narrow table as floats, times their scales if there are any.
    fn look_up(&mut self, op: Op, constants: &[Value], indices: Value) -> Value {
        let none = Attrs::default();
        let [first, last] = [0, -1].map(|axis| self.builder.constant(&Tensor::scalar(axis)).expect("it is a number"));
        let rows = self.execute(op, "tf.GatherV2", &none, &[constants[0], indices, first]);
        let rows = self.execute(op, "tf.Cast", &Attrs::default().with("DstT", DType::F32), &[rows]);
        let Some(&scales) = constants.get(1) else { return rows };
        let scales = self.execute(op, "tf.GatherV2", &none, &[scales, indices, first]);
        let scales = self.execute(op, "tf.ExpandDims", &none, &[scales, last]);
        self.execute(op, "tf.Mul", &none, &[rows, scales])
    }
}

/// Drops the slots and the `createop`s that `original` uses and `module` does not, and all that only they needed.
fn drop_leftovers(module: &mut ir::Module, original: &ir::Module) {
    drop_dead_ops(module);
    drop_unused_reads(module);
    let [slots_before, slots_now] = [original, module].map(|module| {
        let getters = module.walk(module.root).filter(|&op| module.is(op, slots::GET));
        getters.flat_map(|getter| slots::reads(module, getter)).map(|read| read.0).collect::<HashSet<i64>>()
    });
    let is_left_over = |module: &ir::Module, op: Op| {
        let slot = module.integer(op, "index").filter(|_| module.is(op, slots::SET));
        slot.is_some_and(|slot| slots_before.contains(&slot) && !slots_now.contains(&slot))
    };
    bypass(module, is_left_over);
    drop_dead_ops(module);
    let [keys_before, keys_now] = [original, module].map(|module| {
        module.walk(module.root).filter_map(|op| ExecuteOp::of(module, op)?.key()).collect::<HashSet<i64>>()
    });
    bypass(module, |module, op| {
        let key = CreateOp::of(module, op).and_then(|_| KernelOp::of(module, op)?.key());
        key.is_some_and(|key| keys_before.contains(&key) && !keys_now.contains(&key))
    });
}

/// Drops ops that take a chain first and give only a chain.
fn bypass(module: &mut ir::Module, is_dropped: impl Fn(&ir::Module, Op) -> bool) {
    let mut replacements = Replacements::default();
    for block in blocks(module, module.root) {
        let (dropped, kept): (Vec<Op>, Vec<Op>) = module[block].ops.iter().partition(|&&op| is_dropped(module, op));
        for op in dropped {
            replacements.insert(module[op].results.at(0), module[op].operands[0]);
        }
        module[block].ops = kept;
    }
    replacements.apply_within(module, module.root);
}

/// Leaves each `get_resource` with the results that are used.
fn drop_unused_reads(module: &mut ir::Module) {
    let counts = use_counts(module);
    let mut replacements = Replacements::default();
    for block in blocks(module, module.root) {
        for (position, getter) in module[block].ops.clone().into_iter().enumerate() {
            if !module.is(getter, slots::GET) {
                continue;
            }
            let used: Vec<_> = slots::reads(module, getter).filter(|(_, result)| counts[result.index()] > 0).collect();
            let mut narrowed = shallow_copy(module, getter);
            narrowed.result_types.truncate(1 + used.len());
            let narrowed = module.create_op(narrowed);
            let indices: Vec<_> = used.iter().map(|&(index, _)| module.integer_attr(index, Type::I64)).collect();
            let indices = module.array_attr(indices);
            module.set_attr(narrowed, "indices", indices);
            let old = [module[getter].results.at(0)].into_iter().chain(used.iter().map(|read| read.1));
            for (old, new) in old.zip(module[narrowed].results.iter()) {
                replacements.insert(old, new);
            }
            module[block].ops[position] = narrowed;
        }
    }
    replacements.apply_within(module, module.root);
}
