//! Writing single ops and functions of the dialects into a module.

use chainrt_dialect::conventions::{INDEX_PATH, OPTIONAL_MARK, SCALAR_MARK, STATED_TYPE};
use chainrt_dialect::names::qualified_name;
use chainrt_dialect::views::{OP_ATTRS, OP_FUNC_ATTRS, OP_KEY, OP_NAME};
use chainrt_dialect::{Attr, AttrData, Block, Location, LocationData, Module, NewOp, Op, Type, TypeData, Value, ops};
use foldhash::HashMap;
use prost::Message;

use crate::kernel::{Attrs, TensorType};
use crate::tensor::proto::TensorProto;
use crate::tensor::{ByteString, Tensor, attribute};

/// A model's own placement is that of the machine that trained it. `--device` moves the ops that are placed here.
const DEVICE: &str = "/device:CPU:0";

pub struct Builder {
    pub module: Module,
    /// Where ops are added.
    pub block: Block,
    /// The location that new ops get.
    location: Location,
    /// Each `executeop`, by key, and how many tensors it takes.
    executed: Vec<(Op, usize)>,
    first_key: i64,
    /// The key of each group of ops that share a kernel.
    shared_keys: HashMap<usize, Attr>,
}

impl Builder {
    pub fn new(source_name: &str) -> Self {
        let mut module = Module::new(source_name);
        let (root, unknown) = (module.root, module.intern_attr(AttrData::Location(LocationData::Unknown)));
        module[root].location.stated = Some(unknown);
        Self::extending(module)
    }

    pub fn extending(module: Module) -> Self {
        let block = module.body(module.root).expect("a module has a body");
        let keys = module.walk(module.root).filter_map(|op| module.integer(op, OP_KEY));
        let first_key = keys.max().map_or(0, |last| last.wrapping_add(1));
        Self {
            module,
            block,
            location: Location::default(),
            executed: Vec::new(),
            first_key,
            shared_keys: HashMap::default(),
        }
    }

    /// The attributes of a function's argument or result.
    pub fn describe(&mut self, name: &str, ty: Option<&TensorType>, is_optional: bool) -> Attr {
        let module = &mut self.module;
        let name = module.string_attr(name);
        let mut entries = vec![(module.intern_name(INDEX_PATH), module.array_attr([name]))];
        if let Some(ty) = ty {
            let ty = attribute::mlir_type(module, ty);
            entries.push((module.intern_name(STATED_TYPE), module.intern_attr(AttrData::Type(ty))));
        }
        if is_optional {
            entries.push((module.intern_name(OPTIONAL_MARK), Attr::UNIT));
        }
        module.dictionary_attr(entries)
    }

    /// Names the ops that follow.
    pub fn at(&mut self, name: &str) -> &mut Self {
        let name = self.module.intern_name(name);
        self.location.stated =
            Some(self.module.intern_attr(AttrData::Location(LocationData::Named { name, child: None })));
        self
    }

    /// Gives the ops that follow the location of another.
    pub fn at_op(&mut self, op: Op) {
        self.location = self.module[op].location;
    }

    fn create(&mut self, name: &str, operands: &[Value], results: &[Type], attrs: &[(&str, Attr)]) -> NewOp {
        let mut op = NewOp::new(self.module.intern_name(name), self.location);
        (op.operands, op.result_types) = (operands.into(), results.into());
        op.attributes = attrs.iter().map(|&(name, value)| (self.module.intern_name(name), value)).collect();
        op
    }

    pub fn op(&mut self, name: &str, operands: &[Value], results: &[Type], attrs: &[(&str, Attr)]) -> Vec<Value> {
        let new = self.create(name, operands, results, attrs);
        let op = self.module.create_op(new);
        self.module[self.block].ops.push(op);
        self.module[op].results.iter().collect()
    }

    /// An op of `tfrt_fallback_async` that has a `device`.
    pub fn placed_op(
        &mut self,
        name: &str,
        operands: &[Value],
        results: &[Type],
        attrs: &[(&str, Attr)],
    ) -> Vec<Value> {
        let attrs = [attrs, &[("device", self.module.string_attr(DEVICE))]].concat();
        self.op(&format!("tfrt_fallback_async.{name}"), operands, results, &attrs)
    }

    pub fn integer(&mut self, value: usize) -> Attr {
        self.module.integer_attr(value as i64, Type::I64)
    }

    pub fn integers(&mut self, values: impl IntoIterator<Item = usize>) -> Attr {
        let items: Vec<Attr> = values.into_iter().map(|value| self.integer(value)).collect();
        self.module.array_attr(items)
    }

    pub fn symbol(&mut self, name: &str) -> Attr {
        let name = self.module.intern_name(name);
        self.module.symbol_attr(name)
    }

    pub fn merge(&mut self, chains: &[Value]) -> Value {
        self.op("tfrt.merge.chains", chains, &[Type::CHAIN], &[])[0]
    }

    pub fn predicate(&mut self, tensor: Value, requires_scalar: bool) -> Value {
        let mark = requires_scalar.then_some((SCALAR_MARK, Attr::UNIT));
        self.op("tfrt_fallback_async.predicate", &[tensor], &[Type::I1], mark.as_slice())[0]
    }

    /// `None` for a handle or a variant, which a program cannot hold.
    pub fn constant(&mut self, tensor: &Tensor) -> Option<Value> {
        let (op, attrs) = if let Some(strings) = tensor.as_slice::<ByteString>() {
            let strings: Vec<Attr> = strings.iter().map(|text| self.module.string_attr(&**text)).collect();
            let shape = self.integers(tensor.shape().iter().copied());
            ("const_string_tensor", vec![("shape", shape), ("value", self.module.array_attr(strings))])
        } else if let Some(value) = attribute::attr_of(&mut self.module, tensor) {
            ("const_dense_tensor", vec![("value", value)])
        } else if tensor.dtype().size().is_some() {
            let proto = self.module.string_attr(TensorProto::of(tensor).encode_to_vec());
            ("const_tensor_proto", vec![("serialized_tensor_proto", proto)])
        } else {
            return None;
        };
        Some(self.op(&format!("tfrt_fallback_async.{op}"), &[], &[Type::TENSOR], &attrs)[0])
    }

    /// An `executeop`; with a chain, an `executeop.seq`, whose chain is the first result.
    pub fn execute(
        &mut self,
        (op, attrs): (&str, &Attrs),
        chain: Option<Value>,
        inputs: &[Value],
        count: usize,
        cost: usize,
    ) -> Vec<Value> {
        // An attribute that cannot be written is left out; a kernel that needs it says so.
        let mut pairs: Vec<_> = attrs.iter().filter(|(name, _)| !name.starts_with('_')).collect();
        pairs.sort_by_key(|pair| pair.0);
        let module = &mut self.module;
        let pairs: Vec<_> = pairs
            .into_iter()
            .filter_map(|(name, value)| Some((module.intern_name(name), value.to_ir(module)?)))
            .collect();
        let attrs = [
            (OP_NAME, module.string_attr(qualified_name(op))),
            (OP_ATTRS, module.pairs_attr(&pairs)),
            (OP_FUNC_ATTRS, Attr::EMPTY_ARRAY),
            (OP_KEY, module.integer_attr(self.first_key.wrapping_add(self.executed.len() as i64), Type::I64)),
            ("_tfrt_cost", self.integer(cost)),
        ];
        let types: Vec<Type> = chain.map(|_| Type::CHAIN).into_iter().chain(vec![Type::TENSOR; count]).collect();
        let name = if chain.is_some() { "executeop.seq" } else { "executeop" };
        let results = self.placed_op(name, &[chain.as_slice(), inputs].concat(), &types, &attrs);
        self.executed.extend(self.module[self.block].ops.last().map(|&op| (op, inputs.len())));
        results
    }

    /// Makes the latest `executeop` run the same kernel, with the same state, as the earlier ones of its `group`.
    pub fn share_kernel(&mut self, group: usize) {
        let &(op, _) = self.executed.last().expect("an op has been executed");
        if let Some(&key) = self.shared_keys.get(&group) {
            self.module.set_attr(op, OP_KEY, key);
            self.executed.pop();
        } else {
            self.shared_keys.extend(self.module.attr(op, OP_KEY).map(|key| (group, key)));
        }
    }

    /// The `createop` of each `executeop` so far, one after another.
    pub fn create_kernels(&mut self, mut chain: Value) -> Value {
        for (op, operand_count) in std::mem::take(&mut self.executed) {
            let count = ("num_args", self.integer(operand_count));
            let shared = |name| Some((name, self.module.attr(op, name)?));
            let attrs: Vec<_> =
                [OP_NAME, OP_ATTRS, OP_FUNC_ATTRS, OP_KEY].into_iter().filter_map(shared).chain([count]).collect();
            self.location = self.module[op].location;
            chain = self.placed_op("createop", &[chain], &[Type::CHAIN], &attrs)[0];
        }
        chain
    }

    /// Starts the body of a function. Gives its chain, and an argument for each name.
    pub fn begin<'a>(&mut self, function: &str, arguments: impl Iterator<Item = &'a str>) -> (Value, Vec<Value>) {
        self.block = self.module.create_block();
        let mut argument = |name, ty| {
            self.at(name);
            self.module.add_argument(self.block, ty, self.location)
        };
        (argument(function, Type::CHAIN), arguments.map(|name| argument(name, Type::TENSOR)).collect())
    }

    /// Ends the body that [`Self::begin`] started. The function is in no block yet.
    pub fn end(&mut self, function: &str, results: &[Value], attrs: &[(&str, Attr)]) -> Op {
        self.at(function).op(ops::RETURN, results, &[], &[]);
        let module = &mut self.module;
        let (inputs, results) =
            (module.argument_types(self.block).collect(), results.iter().map(|&result| module[result].ty).collect());
        let ty = module.intern_type(TypeData::Function { inputs, results });
        let own =
            [("sym_name", module.string_attr(function)), ("function_type", module.intern_attr(AttrData::Type(ty)))];
        let mut op = self.create(ops::FUNC, &[], &[], &[attrs, &own].concat());
        op.regions.push(self.module.create_region(vec![self.block]));
        self.module.create_op(op)
    }

    /// The module, with these functions at its end.
    pub fn finish(mut self, functions: impl IntoIterator<Item = Op>) -> Module {
        let body = self.module.body(self.module.root).expect("a module has a body");
        self.module[body].ops.extend(functions);
        self.module
    }
}

pub fn chain_and(tensors: usize) -> Vec<Type> {
    [Type::CHAIN].into_iter().chain(std::iter::repeat_n(Type::TENSOR, tensors)).collect()
}
