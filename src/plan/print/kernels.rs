//! Writing one region's graph: an op for each kernel, with the types of its values.

use chainrt_core::kernel::{Dim, Int, Label, Labels, Margins, TensorType};
use chainrt_core::tensor::{Tensor, attribute};
use chainrt_dialect::names::place_name;
use chainrt_dialect::views::KernelOp;
use chainrt_dialect::{Attr, AttrData, Block, Module, Type, TypeData, Value, ops};
use chainrt_kernels::quantized::{Affine, Scaling, Storage};
use foldhash::HashMap;
use indexmap::IndexSet;

use super::writer::{Draft, Writer};
use crate::Device;
use crate::analysis::shapes::{Binding, Names};
use crate::plan::Region;
use crate::plan::assumptions::{Condition, MAX_LEN};
use crate::plan::back_end::{Executable, Template};
use crate::plan::graph::{Action, Layer, Method, Node, NodeId, Precision, Product, Use, ValueId, Window};
use crate::plan::schedule::{Place, Schedule};

/// A larger constant is written without its elements.
const MAX_SHOWN_ELEMENTS: usize = 16;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    Full,
    /// The kernels stand where the region did, without their constants, views and bodies.
    KernelsOnly,
}

/// What the optimiser has made of a region.
pub(super) struct Outcome {
    pub template: Template,
    pub device: Device,
    pub names: Names,
    /// The sizes and the schedule, if every size is given.
    pub scheduled: Option<(Binding, Executable)>,
}

pub(super) struct RegionWriter<'a> {
    region: &'a Region,
    outcome: &'a Outcome,
    form: Form,
    names: Names,
    values: HashMap<ValueId, Value>,
    views: HashMap<Use, Value>,
    /// The place of each scheduled node's first result. A node that has none was computed with the schedule.
    places: Option<HashMap<NodeId, Option<&'a Place>>>,
}

impl<'a> RegionWriter<'a> {
    /// Appends the region's plan to a block, and gives its results.
    pub fn write(
        module: &mut Module,
        block: Block,
        region: &'a Region,
        outcome: &'a Outcome,
        form: Form,
    ) -> Vec<Value> {
        let places = outcome.scheduled.as_ref().map(|(_, executable)| match executable {
            Executable::Cpu(executable) => first_places(&executable.schedule),
            Executable::Cuda(executable) => first_places(&executable.schedule),
        });
        let names = outcome.names.clone();
        let mut this =
            Self { region, outcome, form, names, values: HashMap::default(), views: HashMap::default(), places };
        let graph = outcome.template.graph();
        let (inputs, operands): (Vec<ValueId>, Vec<Value>) = module[region.op]
            .operands
            .iter()
            .copied()
            .enumerate()
            .filter(|(input, _)| graph.values[*input].constant.is_none())
            .unzip();
        let mut writer = Writer { location: module[region.op].location, module, block };
        if form == Form::KernelsOnly {
            this.values.extend(inputs.into_iter().zip(operands));
            return this.kernels(&mut writer);
        }
        let types: Vec<Type> =
            inputs.iter().map(|&input| this.ty(&mut writer, graph.values[input].ty.as_ref())).collect();
        let mut draft = Draft::new(&operands, &vec![Type::TENSOR; graph.outputs.len()]);
        draft.regions.push(writer.region(&types, |writer, arguments| {
            this.values.extend(inputs.into_iter().zip(arguments.iter().copied()));
            this.kernels(writer)
        }));
        draft.set("device", writer.module.string_attr(outcome.device.to_string()));
        match &outcome.scheduled {
            Some((_, Executable::Cpu(it))) => draft.set("arena_bytes", writer.integer(it.schedule.arena_bytes)),
            // A GPU's arena also holds what the ops allocate, and is laid out when they are captured.
            Some((_, Executable::Cuda(_))) => {}
            None => {
                let assumed: Vec<Attr> =
                    this.assumptions().into_iter().map(|it| writer.module.string_attr(it)).collect();
                if !assumed.is_empty() {
                    draft.set("assumes", writer.module.array_attr(assumed));
                }
            }
        }
        writer.add("plan.region", draft)
    }

    /// An integer as it is in this plan: its value, or else its formula.
    fn spell(&mut self, int: impl Into<Int>) -> String {
        let table = &self.outcome.template.graph().contract.table;
        let int = int.into();
        match self.outcome.scheduled.as_ref().and_then(|(binding, _)| binding.int(table, int)) {
            Some(value) => value.to_string(),
            None => self.names.spell(table, int),
        }
    }

    fn size_attr(&mut self, writer: &mut Writer<'_>, int: impl Into<Int>) -> Attr {
        let text = self.spell(int);
        match text.parse::<i64>() {
            Ok(value) => writer.module.integer_attr(value, Type::I64),
            Err(_) => writer.module.string_attr(text),
        }
    }

    /// A tensor type, whose encoding lists what each `?` stands for.
    fn ty(&mut self, writer: &mut Writer<'_>, ty: Option<&TensorType>) -> Type {
        let Some(mut ty) = ty.cloned() else { return Type::TENSOR };
        let mut open = Vec::new();
        for dim in ty.dims.iter_mut().flatten() {
            let text = self.spell(*dim);
            *dim = text.parse::<usize>().map_or(Dim::UNKNOWN, Dim::from);
            open.extend((*dim == Dim::UNKNOWN).then_some(text));
        }
        let plain = attribute::mlir_type(writer.module, &ty);
        let TypeData::Tensor { shape, element, .. } = writer.module[plain].clone() else { return plain };
        let encoding = open.iter().any(|size| size != "?").then(|| {
            writer
                .module
                .intern_attr(AttrData::Dialect { text: format!("plan.sizes<{}>", open.join(", ")).into(), ty: None })
        });
        writer.module.intern_type(TypeData::Tensor { shape, element, encoding })
    }

    fn assumptions(&mut self) -> Vec<String> {
        let contract = &self.outcome.template.graph().contract;
        let mut assumed = IndexSet::new();
        for &[a, b] in &contract.table.equations {
            assumed.insert(format!("{} == {}", self.spell(a), self.spell(b)));
        }
        for (condition, holds) in &contract.conditions {
            let mut pixels = |window: &Window| window.input_shape().map(|size| self.spell(size)).join(", ");
            let text = match condition {
                Condition::Within(int, range) if *range.end() >= MAX_LEN as i64 => {
                    format!("{} >= {}", self.spell(*int), range.start())
                }
                Condition::Within(int, range) => {
                    format!("{} <= {} <= {}", range.start(), self.spell(*int), range.end())
                }
                Condition::FitsDepthwise(window) => format!("fits_depthwise({})", pixels(window)),
                Condition::WinogradPays(window, _) => format!("winograd_pays({})", pixels(window)),
                Condition::JoinPays { rows, depth, columns } => {
                    format!("join_pays({}, {depth}, {columns})", self.spell(*rows))
                }
            };
            assumed.insert(if *holds { text } else { format!("not {text}") });
        }
        assumed.into_iter().collect()
    }

    fn kernels(&mut self, writer: &mut Writer<'_>) -> Vec<Value> {
        let graph = self.outcome.template.graph();
        for (id, node) in graph.nodes.iter().enumerate() {
            let first_op = self.region.sites[node.sites[0]].op;
            writer.location = writer.module[first_op].location;
            let mut draft = Draft::default();
            for input in &node.inputs {
                let is_hidden = self.form == Form::KernelsOnly && !self.values.contains_key(&input.value);
                draft.operands.extend((!is_hidden).then(|| self.operand(writer, input)));
            }
            draft.results = node.outputs.iter().map(|&it| self.ty(writer, graph.values[it].ty.as_ref())).collect();
            if self.form == Form::Full {
                self.describe(writer, node, &mut draft);
                self.locate(writer, id, node, &mut draft);
            }
            // MLIR takes no unknown op of a dialect that it knows, such as a kernel of `chainrt`.
            let name = node.action.name();
            let is_closed =
                ops::is_known_dialect(ops::dialect_of(name)) && !ops::accepts_unknown_ops(ops::dialect_of(name));
            let results = writer.add(&if is_closed { format!("kernel.{name}") } else { name.to_owned() }, draft);
            self.values.extend(node.outputs.iter().copied().zip(results));
        }
        graph.outputs.iter().map(|output| self.operand(writer, output)).collect()
    }

    /// Says which ops a kernel stands for, as a profile does, and when and where its result is made.
    fn locate(&self, writer: &mut Writer<'_>, id: NodeId, node: &Node, draft: &mut Draft) {
        let place = place_name(writer.module, self.region.sites[node.sites[0]].op);
        draft.set("place", writer.module.string_attr(place));
        if node.sites.len() > 1 {
            draft.set("ops", writer.integer(node.sites.len()));
        }
        if let Template::Cuda(template) = &self.outcome.template {
            let site = &template.nodes[id];
            if site.device != self.outcome.device && node.action.is_op() {
                draft.set("device", writer.module.string_attr(site.device.to_string()));
            }
            site.segment.into_iter().for_each(|segment| draft.set("graph", writer.integer(segment)));
        }
        let is_per_shape = match self.places.as_ref().map(|places| places.get(&id)) {
            Some(Some(Some(Place::Arena(bytes)))) => return draft.set("offset", writer.integer(bytes.start)),
            Some(place) => place.is_none(),
            None => {
                node.outputs.first().is_some_and(|&result| self.outcome.template.graph().values[result].is_per_shape)
            }
        };
        if is_per_shape {
            draft.set("per_shape", Attr::UNIT);
        }
    }

    fn operand(&mut self, writer: &mut Writer<'_>, used: &Use) -> Value {
        let value = &self.outcome.template.graph().values[used.value];
        let viewed =
            value.ty.as_ref().map(|ty| TensorType { dims: used.shape.clone().or(ty.dims.clone()), ..ty.clone() });
        let ty = self.ty(writer, viewed.as_ref());
        let made = self.values.get(&used.value).copied();
        if let Some(made) = made.filter(|&made| self.form == Form::KernelsOnly || writer.module[made].ty == ty) {
            return made;
        }
        if let Some(&view) = self.views.get(used) {
            return view;
        }
        let view = match (made, &value.constant, &value.ints) {
            (Some(made), ..) => writer.add("plan.view", Draft::new(&[made], &[ty]))[0],
            (None, Some(constant), _) => {
                let shaped = viewed.and_then(|ty| constant.clone().reshaped(ty.sizes().ok()?).ok());
                self.constant(writer, shaped.as_ref().unwrap_or(constant))
            }
            (None, None, ints) => {
                let elements: Vec<Attr> = ints.iter().flatten().map(|&int| self.size_attr(writer, int)).collect();
                let mut draft = Draft::new(&[], &[ty]);
                draft.set("value", writer.module.array_attr(elements));
                writer.add("plan.sizes", draft)[0]
            }
        };
        self.views.insert(used.clone(), view);
        view
    }

    fn constant(&mut self, writer: &mut Writer<'_>, tensor: &Tensor) -> Value {
        let mut draft = Draft::new(&[], &[self.ty(writer, Some(&TensorType::of(tensor)))]);
        if tensor.len() <= MAX_SHOWN_ELEMENTS
            && let Some(value) = attribute::attr_of(writer.module, tensor)
        {
            draft.set("value", value);
        }
        writer.add("plan.constant", draft)[0]
    }

    /// Adds what says how a kernel computes: its attributes, its weights and its regions.
    fn describe(&mut self, writer: &mut Writer<'_>, node: &Node, draft: &mut Draft) {
        match &node.action {
            Action::Op { .. } => {
                let written = KernelOp::of(writer.module, self.region.sites[node.sites[0]].op);
                let attributes = written.iter().flat_map(KernelOp::attributes);
                draft.attributes.extend(attributes.map(|(name, value)| (writer.module.text(name).into_owned(), value)));
            }
            Action::Elementwise(body) => {
                draft.regions.push(writer.body(body));
                body.row_len.into_iter().for_each(|len| draft.set("row", self.size_attr(writer, len)));
            }
            Action::Rows(selection) => {
                draft.set("start", self.size_attr(writer, Int::Known(selection.start)));
                draft.set("count", self.size_attr(writer, selection.len));
                draft.set("of", self.size_attr(writer, selection.group_len));
            }
            Action::Layer(layer) => {
                if let Some(feeder) = &layer.feeder {
                    let mut inner = Draft::default();
                    self.describe_layer(writer, feeder, &mut inner, true);
                    draft.operands.append(&mut inner.operands);
                    draft.regions.append(&mut inner.regions);
                    draft
                        .attributes
                        .extend(inner.attributes.into_iter().map(|(name, value)| (format!("first_{name}"), value)));
                }
                self.describe_layer(writer, layer, draft, layer.feeder.is_some());
            }
            Action::MeanOfLines { pixels } => draft.set("pixels", self.size_attr(writer, *pixels)),
            Action::Attention(attention) => {
                draft.regions.push(writer.body(&attention.weigh));
                draft.set("scores_argument", writer.integer(attention.scores_input));
                let scores: Vec<Attr> =
                    attention.scores.dims.iter().map(|&size| self.size_attr(writer, size)).collect();
                draft.set("scores", writer.module.array_attr(scores));
            }
            Action::Product(product) => draft.set("equation", writer.module.string_attr(equation(product))),
            Action::Copy(to) => draft.set("to", writer.module.string_attr(to.to_string())),
            Action::Map { .. } | Action::Removed => unreachable!("the rewrites leave no such node"),
        }
    }

    fn describe_precision(&mut self, writer: &mut Writer<'_>, precision: &Precision, draft: &mut Draft) {
        let integers = match precision {
            Precision::Int8(integers) => integers,
            Precision::Widened(storage) => {
                let name = match storage {
                    Storage::Bytes { group } => format!("bytes in groups of {group}"),
                    Storage::Bf16 => "bf16".to_owned(),
                    Storage::F16 => "f16".to_owned(),
                };
                return draft.set("storage", writer.module.string_attr(name));
            }
            Precision::Full | Precision::Bf16 => return,
        };
        draft.operands.push(self.constant(writer, &integers.scales));
        let mut affine = |Affine { scale, zero_point }| {
            let parts = [writer.float(scale), writer.integer(zero_point.into())];
            writer.module.array_attr(parts)
        };
        for (name, bytes) in [("residual", integers.residual), ("result", integers.result)] {
            bytes.into_iter().for_each(|bytes| draft.set(name, affine(bytes)));
        }
        let input = match integers.scaling {
            Scaling::Fixed(fixed) => affine(fixed),
            Scaling::PerPixel => writer.module.string_attr("per row"),
            Scaling::PerImage => writer.module.string_attr("per image"),
        };
        draft.set("input", input);
    }

    /// Each of a pair of layers has a region, even an empty one, so that the two can be told apart.
    fn describe_layer(&mut self, writer: &mut Writer<'_>, layer: &Layer, draft: &mut Draft, is_paired: bool) {
        let epilogue = writer.epilogue(&layer.epilogue);
        draft.regions.extend(epilogue.or_else(|| is_paired.then(|| writer.module.create_region(Vec::new()))));
        match layer.method {
            Method::Join { is_gated: true, .. } => return draft.set("gated", Attr::UNIT),
            Method::Join { .. } => return,
            Method::Matrix { groups: groups @ 2.., .. } => draft.set("groups", writer.integer(groups)),
            _ => {}
        }
        if layer.method == Method::MaxPool {
            draft.set("window", writer.integers(layer.window.sweeps.map(|sweep| sweep.taps)));
        } else {
            draft.operands.push(self.constant(writer, &layer.weights));
            self.describe_precision(writer, &layer.precision, draft);
        }
        if layer.is_pointwise() {
            return;
        }
        let sweeps = layer.window.sweeps;
        let strides = sweeps.map(|sweep| sweep.motion.stride);
        let dilations = sweeps.map(|sweep| sweep.motion.dilation);
        for (name, values) in [("strides", strides), ("dilations", dilations)] {
            if values != [1, 1] {
                draft.set(name, writer.integers(values));
            }
        }
        let mut zeros = sweeps.map(|sweep| sweep.zeros);
        for (zeros, sweep) in zeros.iter_mut().zip(sweeps) {
            if let Margins::Explicit([before, after]) = sweep.motion.padding {
                *zeros = [zeros[0] + before, zeros[1] + after];
            }
        }
        if sweeps.iter().any(|sweep| sweep.motion.padding == Margins::Same) {
            draft.set("same", Attr::UNIT);
        }
        if zeros != [[0; 2]; 2] {
            draft.set("padding", writer.integers(zeros.into_iter().flatten()));
        }
    }
}

fn first_places<K>(schedule: &Schedule<K>) -> HashMap<NodeId, Option<&Place>> {
    schedule.steps.iter().map(|step| (step.node, step.results.first())).collect()
}

/// A product as an einsum would write it, with letters in the order in which its labels appear.
fn equation(Product { operands: [left, right], result }: &Product) -> String {
    let mut seen = Labels::new();
    let mut letter = |label: Label| {
        let index = seen.iter().position(|&other| other == label).unwrap_or_else(|| {
            seen.push(label);
            seen.len() - 1
        });
        ('a'..='z').chain('A'..='Z').nth(index).unwrap_or('?')
    };
    let [left, right, result] =
        [left, right, result].map(|it| it.labels.iter().map(|&it| letter(it)).collect::<String>());
    format!("{left},{right}->{result}")
}
