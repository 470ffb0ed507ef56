//! Text in the dialects `tf`, `tf_executor`, `tf_device` and `tf_saved_model`, as `tf.mlir.experimental` prints it.

mod attributes;
mod body;
mod derived;
mod devices;
mod entries;
mod regions;
#[cfg(test)]
mod tests;

use std::path::Path;
use std::rc::Rc;

use chainrt_core::Error;
use chainrt_core::error::Diagnostic;
use chainrt_core::kernel::KernelTable;
use chainrt_dialect::{Block, Module, Name, Op, Region, ops};
use chainrt_syntax::Text;
use foldhash::HashMap;

use super::error::{ImportError, Imported, refuse};
use super::graph::{Entry, Files, Function, Model};
use super::graph_def::NamedGraph;
use super::library::Library;
use super::{Options, frozen};
use body::Body;

pub(super) fn read(text: Text, options: &Options) -> Imported<Model> {
    let assets = Path::new(text.name()).parent().map(|folder| folder.join(entries::ASSET_FOLDER));
    let module = Rc::new(Parsed::of(text)?);
    let mut reader = Reader::new(&module, &options.kernels);
    let ir = &module.ir;
    let initializers = reader.session_initializers()?;
    let mut model = Model { initializers: Vec::from_iter(reader.globals_initializer()), ..Model::default() };
    for op in ir.children(ir.root).filter(|&op| ir.is(op, ops::FUNC) && ir.body(op).is_some()) {
        let names = if initializers.contains(&op) { Vec::new() } else { reader.exported_names(op) };
        let function = match reader.function(op) {
            Err(error) if names.is_empty() => {
                let name = reader.symbol(op);
                reader.library.add_unreadable(name, error);
                continue;
            }
            function => function?,
        };
        for name in names {
            model.entries.push(reader.entry(op, name, function.clone())?);
        }
        reader.library.add(function);
    }
    for op in initializers {
        let function = reader.function(op)?;
        let initializer = reader.entry(op, String::new(), function)?;
        if !initializer.inputs.is_empty() {
            return Err(reader.error(op, "this initializer needs a checkpoint; import the SavedModel itself"));
        }
        model.initializers.push(initializer.function);
    }
    let is_bare = |entry: &Entry| entry.name == "main" && entry.inputs.is_empty() && entry.outputs.is_empty();
    match &mut model.entries[..] {
        [] => refuse!("the text has no public or exported function"),
        // This is a `GraphDef`, with nothing said of its inputs and outputs.
        [only] if is_bare(only) && model.initializers.is_empty() => {
            if only.function.nodes.is_empty() {
                refuse!("@main is empty, as TensorFlow's passes leave a graph; convert it with `pass_pipeline=\"\"`");
            }
            frozen::model(&NamedGraph::of(std::mem::take(&mut only.function)), reader.library, options)
        }
        _ => {
            options.check_nothing_chosen()?;
            Ok(Model { library: reader.library, files: Files { checkpoint: None, assets }, ..model })
        }
    }
}

/// Constants share it, and are read from it when they are needed.
struct Parsed {
    ir: Module,
    /// Enough of the text for excerpts.
    text: Text,
}

impl Parsed {
    fn of(text: Text) -> Imported<Self> {
        Ok(Self { ir: text.parse_verified(true).map_err(Error::Program)?, text: text.abridged() })
    }
}

struct Reader<'m> {
    module: &'m Rc<Parsed>,
    symbols: HashMap<Name, Op>,
    function_names: Names,
    library: Library,
    kernels: &'m KernelTable,
    /// Whether each value has a use, by the value's index.
    is_used: Vec<bool>,
    /// The version of the `GraphDef` that the text was converted from, if it says so.
    producer_version: Option<i64>,
    /// How many ops have been copied for replicas.
    replicated_ops: usize,
}

impl<'m> Reader<'m> {
    fn new(module: &'m Rc<Parsed>, kernels: &'m KernelTable) -> Self {
        let ir = &module.ir;
        let named = |op| Some((ir.as_name(attributes::find(ir, op, "sym_name")?)?, op));
        let symbols: HashMap<Name, Op> = ir.children(ir.root).filter_map(named).collect();
        let function_names = Names(symbols.keys().map(|&name| (ir.text(name).into_owned(), 0)).collect());
        let mut is_used = vec![false; ir.value_count()];
        ir.walk(ir.root).flat_map(|op| &ir[op].operands).for_each(|value| is_used[value.index()] = true);
        let producer = ir.attr(ir.root, "tf.versions").and_then(|versions| ir.lookup(versions, "producer"));
        Self {
            producer_version: producer.and_then(|version| ir.as_integer(version)),
            module,
            symbols,
            kernels,
            is_used,
            replicated_ops: 0,
            function_names,
            library: Library::default(),
        }
    }

    fn error(&self, op: Op, message: impl Into<String>) -> ImportError {
        let Parsed { ir, text } = &**self.module;
        let diagnostic = Diagnostic::error(&ir.source_name, ir[op].location.position, message);
        Error::Program(text.annotate(vec![diagnostic])).into()
    }

    fn symbol(&self, op: Op) -> String {
        attributes::string(&self.module.ir, attributes::find(&self.module.ir, op, "sym_name")).unwrap_or_default()
    }

    /// The one block of each of an op's regions.
    fn all_blocks(&self, op: Op) -> Imported<Vec<Block>> {
        let ir = &self.module.ir;
        let only = |&region: &Region| match ir[region][..] {
            [block] => Ok(block),
            _ => Err(self.error(op, "each region of this op must have one block")),
        };
        ir[op].regions.iter().map(only).collect()
    }

    fn blocks<const N: usize>(&self, op: Op) -> Imported<[Block; N]> {
        self.all_blocks(op)?.try_into().map_err(|_| self.error(op, format!("the number of regions must be {N}")))
    }

    fn function(&mut self, op: Op) -> Imported<Function> {
        let [block] = self.blocks(op)?;
        let name = self.symbol(op);
        let ir = &self.module.ir;
        let mut body = Body::new(self, name);
        let arguments = &ir[block].arguments;
        for (name, &value) in entries::ARGUMENTS.names(ir, op, arguments.len()).into_iter().zip(arguments) {
            body.add_argument(name, value);
        }
        (body.function.results, _) = body.block(block)?;
        Ok(body.function)
    }
}

/// The names that are taken, each with the last number that was added to it.
#[derive(Default)]
pub(crate) struct Names(HashMap<String, usize>);

impl Names {
    /// Takes a name that is free, numbered as in TensorFlow: `name`, then `name_1`.
    pub fn unique(&mut self, name: String) -> String {
        let mut unique = name.clone();
        while self.0.contains_key(&unique) {
            let number = self.0.entry(name.clone()).or_default();
            *number += 1;
            unique = format!("{name}_{number}");
        }
        self.0.insert(unique.clone(), 0);
        unique
    }
}
