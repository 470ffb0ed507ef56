//! The functions that are there to be called, and what `tf_saved_model` binds to their arguments.

use chainrt_core::kernel::AttrValue;
use chainrt_core::tensor::{ByteString, DType, Tensor};
use chainrt_dialect::{Attr, Module, Name, Op, Type};

use super::{Names, Reader, attributes, derived};
use crate::error::Imported;
use crate::graph::{Entry, Function, Node, Parameter, Port};

/// The text gives an asset's path from the SavedModel's folder. Here it is looked for from the text's.
pub(super) const ASSET_FOLDER: &str = "assets/";

const GLOBAL_TENSOR: &str = "tf_saved_model.global_tensor";

/// The arguments or the results of a function.
#[derive(Clone, Copy)]
pub(super) struct Side {
    dictionaries: &'static str,
    /// The key in `tf.entry_function` that lists the names.
    listing: &'static str,
    fallback: &'static str,
}

pub(super) const ARGUMENTS: Side = Side { dictionaries: "arg_attrs", listing: "inputs", fallback: "input" };
const RESULTS: Side = Side { dictionaries: "res_attrs", listing: "outputs", fallback: "output" };

impl Side {
    fn attr(self, module: &Module, function: Op, index: usize, name: &str) -> Option<Attr> {
        module.lookup(*module.as_array(module.attr(function, self.dictionaries)?)?.get(index)?, name)
    }

    /// The best that the text has for each of `count`. They need not differ.
    pub fn names(self, module: &Module, function: Op, count: usize) -> Vec<String> {
        let listed = module.attr(function, "tf.entry_function").and_then(|entry| module.lookup(entry, self.listing));
        let listed = attributes::string(module, listed).unwrap_or_default();
        let mut listed = listed.split(',').map(|name| name.strip_suffix(":0").unwrap_or(name));
        let name = |index| {
            let listed = listed.next().filter(|name| !name.is_empty());
            (self.attr(module, function, index, "tf_saved_model.index_path").and_then(|path| path_name(module, path)))
                .or_else(|| listed.map(str::to_owned))
                .or_else(|| attributes::string(module, self.attr(module, function, index, "tf._user_specified_name")))
                .unwrap_or_else(|| format!("{}_{index}", self.fallback))
        };
        (0..count).map(name).collect()
    }

    /// Describes the arguments or results whose index `is_kept` accepts.
    fn parameters(self, module: &Module, op: Op, types: &[Type], is_kept: impl Fn(usize) -> bool) -> Vec<Parameter> {
        let mut taken = Names::default();
        let all = self.names(module, op, types.len()).into_iter().zip(types).enumerate();
        let parameter = |(name, &ty)| Parameter::new(taken.unique(name), attributes::tensor_type(module, ty));
        all.filter_map(|(index, named)| is_kept(index).then_some(named)).map(parameter).collect()
    }
}

/// `k_0` for `[1, "k", 0]`. A path of positions alone names nothing.
fn path_name(module: &Module, path: Attr) -> Option<String> {
    let steps = module.as_array(path)?.iter().skip_while(|&&step| module.as_name(step).is_none());
    let spell =
        |&step: &Attr| attributes::string(module, Some(step)).or(module.as_integer(step).map(|n| n.to_string()));
    Some(steps.filter_map(spell).collect::<Vec<_>>().join("_")).filter(|name| !name.is_empty())
}

impl Reader<'_> {
    /// The names under which a function is an entry.
    pub fn exported_names(&self, function: Op) -> Vec<String> {
        let module = &self.module.ir;
        if let Some(names) = module.attr(function, "tf_saved_model.exported_names").and_then(|all| module.as_array(all))
        {
            return names.iter().filter_map(|&name| attributes::string(module, Some(name))).collect();
        }
        let visibility = attributes::string(module, module.attr(function, "sym_visibility"));
        let is_public = visibility.is_none_or(|visibility| visibility == "public");
        Vec::from_iter(is_public.then(|| self.symbol(function)))
    }

    pub fn entry(&self, op: Op, name: String, mut function: Function) -> Imported<Entry> {
        let module = &self.module.ir;
        let bound = |index| ARGUMENTS.attr(module, op, index, "tf_saved_model.bound_input");
        let (arguments, results) = module.signature(op).unwrap_or_default();
        for (index, (id, &ty)) in std::mem::take(&mut function.arguments).into_iter().zip(arguments).enumerate() {
            match bound(index) {
                Some(symbol) => function.nodes[id] = self.bound_input(op, module.as_symbol(symbol), ty)?,
                None => function.arguments.push(id),
            }
        }
        let inputs = ARGUMENTS.parameters(module, op, arguments, |index| bound(index).is_none());
        Ok(Entry::new(name, function, inputs, RESULTS.parameters(module, op, results, |_| true)))
    }

    /// The node that takes the place of an argument of the type `ty`.
    fn bound_input(&self, function: Op, symbol: Option<Name>, ty: Type) -> Imported<Node> {
        let module = &self.module.ir;
        let op = symbol.and_then(|symbol| self.symbols.get(&symbol).copied());
        let is_handle = attributes::dtype(module, ty) == Some(DType::Resource);
        let node = op.and_then(|op| match module.is(op, GLOBAL_TENSOR) {
            true if is_handle => Some(self.handle(op)),
            true => self.initial_value(op),
            false => {
                let path = module.as_bytes(attributes::find(module, op, "filename")?)?;
                let file = ByteString::from(path.strip_prefix(ASSET_FOLDER.as_bytes()).unwrap_or(path));
                Some(Node { value: Some(Tensor::scalar(file).into()), ..Node::new(self.symbol(op), "Const", vec![]) })
            }
        });
        node.ok_or_else(|| self.error(function, "a bound input must name a global tensor or an asset"))
    }

    fn handle(&self, global: Op) -> Node {
        let module = &self.module.ir;
        let name = self.symbol(global);
        let mut handle = Node::new(&name, "VarHandleOp", Vec::new());
        handle.attrs.set("shared_name", AttrValue::String(name.as_str().into()));
        let ty = attributes::find(module, global, "type").and_then(|ty| module.as_type(ty));
        derived::describe_variable(&mut handle, ty.and_then(|ty| attributes::tensor_type(module, ty)));
        handle
    }

    fn initial_value(&self, global: Op) -> Option<Node> {
        let name = format!("{}/initial_value", self.symbol(global));
        let value = attributes::constant(self.module, &name, attributes::find(&self.module.ir, global, "value")?);
        Some(Node { value: Some(value), ..Node::new(name, "Const", Vec::new()) })
    }

    /// Gives each global tensor its value.
    pub fn globals_initializer(&self) -> Option<Function> {
        let module = &self.module.ir;
        let mut function = Function::default();
        for global in module.children(module.root).filter(|&op| module.is(op, GLOBAL_TENSOR)) {
            let Some(value) = self.initial_value(global) else { continue };
            let handle = self.handle(global);
            let mut assignment = Node::new(format!("{}/assign", handle.name), "AssignVariableOp", Vec::new());
            if let Some(dtype) = handle.attrs.value("dtype") {
                assignment.attrs.set("dtype", dtype.clone());
            }
            assignment.inputs = [handle, value].map(|node| Port { node: function.add(node), index: 0 }).into();
            let assignment = function.add(assignment);
            function.effects.push(assignment);
        }
        (!function.nodes.is_empty()).then_some(function)
    }

    /// The functions that `session_initializer` lists, in order.
    pub fn session_initializers(&self) -> Imported<Vec<Op>> {
        let module = &self.module.ir;
        let mut functions = Vec::new();
        for op in module.children(module.root).filter(|&op| module.is(op, "tf_saved_model.session_initializer")) {
            let listed = attributes::find(module, op, "initializers").and_then(|all| module.as_array(all));
            for &symbol in listed.unwrap_or_default() {
                let function = module.as_symbol(symbol).and_then(|name| self.symbols.get(&name).copied());
                let function = function.filter(|&function| module.signature(function).is_some());
                functions.push(function.ok_or_else(|| self.error(op, "an initializer must name a function"))?);
            }
        }
        Ok(functions)
    }
}
