//! A SavedModel's folder: its signatures, and the ops that restore its variables and fill its tables.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use chainrt_checkpoint::Bundle;
use chainrt_core::kernel::{KernelTable, TensorType};
use chainrt_core::protobuf::signature_def::{SignatureDef, TensorInfo};
use chainrt_core::tensor::{ByteString, Tensor};
use prost::bytes::Bytes;

use super::Options;
use super::error::{Imported, refuse};
use super::graph::{
    ARGUMENT, Checkpoint, Entry, Files, Function, Model, Node, NodeId, PLACEHOLDER_WITH_DEFAULT, Parameter, Port,
};
use super::graph_def::{NamedGraph, decode, dtype};
use super::proto::{AssetFileDef, MetaGraphDef, SavedModel};
use super::text_proto;

/// Signatures that only point at an op.
const INIT_SIGNATURE: &str = "__saved_model_init_op";
const TRAIN_SIGNATURE: &str = "__saved_model_train_op";

/// `file` holds the graphs. Unless `may_map`, the weights are copied out of their files.
pub(super) fn read(file: &Path, options: &Options, may_map: bool) -> Imported<Model> {
    let folder = file.parent().unwrap_or(file);
    let mut bytes = Bytes::from(chainrt_core::files::read(file)?);
    if file.extension().is_some_and(|extension| extension == "pbtxt") {
        bytes = text_proto::to_binary::<SavedModel>(&file.display().to_string(), &bytes)?;
    }
    let saved: SavedModel = decode(bytes, &format!("file {}", file.file_name().unwrap_or_default().display()))?;
    let mut meta = choose(saved.meta_graphs, &options.tags)?;
    let (mut graph, library) = NamedGraph::new(meta.graph_def.take().unwrap_or_default())?;
    for asset in assets(&meta)? {
        set_string(&mut graph, &asset.tensor_info.unwrap_or_default().name, &asset.filename)?;
    }
    let mut initializers = Vec::new();
    if let Some(saver) = meta.saver_def.as_ref().filter(|saver| !saver.restore_op_name.is_empty()) {
        set_string(&mut graph, &saver.filename_tensor_name, "variables")?;
        let restore = graph.port(&saver.restore_op_name)?.node;
        initializers.push(restore);
        initializers.extend(assign_from_saved_copies(&mut graph.function, restore));
    }
    let mut signatures = BTreeMap::new();
    for (name, encoded) in &meta.signature_def {
        let signature: SignatureDef = decode(encoded.clone().into(), &format!("signature {name:?}"))?;
        signatures.insert(name.as_str(), signature);
    }
    initializers.extend(init_op(&meta, &signatures).map(|name| graph.port(name)).transpose()?.map(|port| port.node));
    signatures.retain(|name, _| ![INIT_SIGNATURE, TRAIN_SIGNATURE].contains(name));
    let entries: Vec<Entry> =
        signatures.iter().map(|(name, signature)| entry(&graph, name, signature, &options.kernels)).collect();
    if entries.is_empty() {
        refuse!("the model has no signature; save it again with `signatures=`, or with Keras's `model.export`");
    }
    let run = |&node: &NodeId| -> Function { graph.function.extract(&[], &[], &[node]) };
    let files = Files {
        checkpoint: Some(checkpoint(folder.join("variables").join("variables"), may_map)),
        assets: Some(folder.join("assets")),
    };
    Ok(Model {
        entries,
        initializers: initializers.iter().map(run).collect(),
        library,
        files,
        signature_defs: meta.signature_def,
    })
}

/// The graph that has these tags. With no tags, it is the only graph, or else the one for serving.
fn choose(mut graphs: Vec<MetaGraphDef>, tags: &[String]) -> Imported<MetaGraphDef> {
    let sorted = |tags: &[String]| tags.iter().cloned().collect::<std::collections::BTreeSet<_>>();
    let tags_of = |graph: &MetaGraphDef| sorted(graph.meta_info_def.as_ref().map_or(&[], |info| &info.tags));
    let wanted = if tags.is_empty() { sorted(&["serve".to_owned()]) } else { sorted(tags) };
    let only = (tags.is_empty() && graphs.len() == 1).then_some(0);
    match only.or_else(|| graphs.iter().position(|graph| tags_of(graph) == wanted)) {
        Some(index) => Ok(graphs.swap_remove(index)),
        None if graphs.is_empty() => refuse!("the SavedModel holds no graph"),
        None => {
            let present: Vec<_> = graphs.iter().map(tags_of).collect();
            refuse!("no graph has the tags {wanted:?}; choose one of {present:?} with --tags")
        }
    }
}

/// Older models list them in a collection.
fn assets(meta: &MetaGraphDef) -> Imported<Vec<AssetFileDef>> {
    let collected = meta.collection_def.get("saved_model_assets").and_then(|collection| collection.any_list.as_ref());
    match collected.filter(|_| meta.asset_file_def.is_empty()) {
        Some(list) => list.value.iter().map(|any| decode(any.value.clone(), "list of assets")).collect(),
        None => Ok(meta.asset_file_def.clone()),
    }
}

fn init_op<'a>(meta: &'a MetaGraphDef, signatures: &'a BTreeMap<&str, SignatureDef>) -> Option<&'a String> {
    let signed = || Some(&signatures.get(INIT_SIGNATURE)?.outputs.get(INIT_SIGNATURE)?.name);
    let collected = |key: &str| meta.collection_def.get(key)?.node_list.as_ref()?.value.first();
    signed().or_else(|| collected("saved_model_main_op")).or_else(|| collected("legacy_init_op"))
}

/// Does for good what TensorFlow's loader does by feeding the tensor.
fn set_string(graph: &mut NamedGraph, tensor: &str, text: &str) -> Imported<()> {
    let id = graph.port(tensor)?.node;
    let node = &mut graph.function.nodes[id];
    let value = Some(Tensor::scalar(ByteString::from(text)).into());
    *node = Node { value, ..Node::new(&node.name, "Const", Vec::new()) };
    Ok(())
}

/// Keras 3 gives TensorFlow's saver a copy of each variable, so `restore` fills the copies, while the signatures read
/// the originals. A copy is known by its initializer, which reads its original. Adds a node that copies them all back.
fn assign_from_saved_copies(graph: &mut Function, restore: NodeId) -> Option<NodeId> {
    let restored: foldhash::HashSet<Port> = graph.nodes[restore].inputs.iter().copied().collect();
    let mut assignments = Vec::new();
    for id in 0..graph.nodes.len() {
        let initializer = &graph.nodes[id];
        if let ("AssignVariableOp", &[copy, value]) = (&*initializer.op, &initializer.inputs[..])
            && let read = &graph.nodes[value.node]
            && let ("ReadVariableOp", &[original]) = (&*read.op, &read.inputs[..])
            && restored.contains(&copy)
            && !restored.contains(&original)
        {
            let initializer = initializer.clone();
            let saved = Port { node: graph.add(Node { inputs: vec![copy], ..read.clone() }), index: 0 };
            assignments.push(graph.add(Node { inputs: vec![original, saved], ..initializer }));
        }
    }
    if assignments.is_empty() {
        return None;
    }
    Some(graph.add(Node { controls: assignments, ..Node::new("restore_originals", "NoOp", Vec::new()) }))
}

/// A checkpoint that is opened when the first variable is needed, since a model without variables need not have one.
fn checkpoint(prefix: PathBuf, may_map: bool) -> Checkpoint {
    let opened = OnceCell::new();
    Rc::new(move |key, slice| {
        let bundle = match opened.get() {
            Some(bundle) => bundle,
            None => Bundle::open(&prefix).map(|bundle| opened.get_or_init(|| bundle.may_map(may_map)))?,
        };
        Ok(bundle.tensor(key, slice)?)
    })
}

fn entry(graph: &NamedGraph, name: &str, signature: &SignatureDef, kernels: &KernelTable) -> Entry {
    let parts = |infos: &BTreeMap<String, TensorInfo>| -> (Vec<Parameter>, Vec<String>) {
        infos.iter().flat_map(|(key, info)| dense_parts(key, info)).unzip()
    };
    let (inputs, fed) = parts(&signature.inputs);
    let (outputs, fetched) = parts(&signature.outputs);
    let mut entry = Entry::new(name.to_owned(), Function::default(), inputs, outputs);
    match (graph.ports(&fed), graph.ports(&fetched)) {
        (Ok(feeds), Ok(results)) => {
            for (input, &feed) in entry.inputs.iter_mut().zip(&feeds) {
                // TensorFlow checks a feed against the graph alone, and some signatures state another dtype.
                let placeholder = graph.function.nodes[feed.node].placeholder_type();
                if let (Some(stated), Some(actual)) = (&input.ty, placeholder)
                    && stated.dtype != actual.dtype
                {
                    input.ty = Some(actual);
                }
                input.is_optional = !signature.defaults.contains_key(&input.name)
                    && has_usable_default(&graph.function, feed, &feeds, kernels);
            }
            let required = feeds.iter().zip(&entry.inputs).filter(|(_, input)| !input.is_optional);
            let required: Vec<Port> = required.map(|(&feed, _)| feed).collect();
            entry.function = graph.function.extract(&required, &results, &[]);
            for (position, feed) in feeds.iter().enumerate().filter(|&(position, _)| entry.inputs[position].is_optional)
            {
                entry.function.add_optional_argument(position, &graph.function.nodes[feed.node].name);
            }
            add_stated_defaults(&mut entry, signature);
        }
        (Err(error), _) | (_, Err(error)) => entry.refuse(error.to_string()),
    }
    entry
}

/// Makes optional the inputs that the signature has a default for. One that cannot be read leaves its input required.
fn add_stated_defaults(entry: &mut Entry, signature: &SignatureDef) {
    for (position, input) in entry.inputs.iter_mut().enumerate() {
        if let Some(Ok(default)) = signature.defaults.get(&input.name).map(|proto| proto.to_tensor()) {
            input.is_optional = true;
            entry.function.give_default(position, default);
        }
    }
}

/// Whether pure ops compute a default for `input` from constants and the other `feeds`. A default that comes from an
/// input pipeline, as it does in graphs that were trained, leaves the input required.
fn has_usable_default(graph: &Function, input: Port, feeds: &[Port], kernels: &KernelTable) -> bool {
    let placeholder = &graph.nodes[input.node];
    let is_pure = |node: &Node| node.op == ARGUMENT || kernels.find(&node.op).is_some_and(|entry| entry.def.is_pure());
    placeholder.op == PLACEHOLDER_WITH_DEFAULT
        && graph.extract(feeds, &placeholder.inputs, &[]).nodes.iter().all(is_pure)
}

/// A sparse or ragged tensor is several dense ones. Each comes with the name of its tensor in the graph.
fn dense_parts(key: &str, info: &TensorInfo) -> Vec<(Parameter, String)> {
    if let Some(sparse) = &info.coo_sparse {
        let part = |suffix, tensor: &String, dtype: Option<_>| {
            (Parameter::new(format!("{key}.{suffix}"), dtype.map(TensorType::unranked)), tensor.clone())
        };
        return vec![
            part("indices", &sparse.indices_tensor_name, Some(chainrt_core::DType::I64)),
            part("values", &sparse.values_tensor_name, dtype(info.dtype)),
            part("dense_shape", &sparse.dense_shape_tensor_name, Some(chainrt_core::DType::I64)),
        ];
    }
    if let Some(composite) = &info.composite_tensor {
        let components = composite.components.iter().enumerate();
        return components.flat_map(|(index, component)| dense_parts(&format!("{key}.{index}"), component)).collect();
    }
    let dims = info.tensor_shape.as_ref().and_then(|shape| shape.to_dims());
    let ty = dtype(info.dtype).map(|dtype| TensorType { dtype, dims });
    vec![(Parameter::new(key.to_owned(), ty), info.name.clone())]
}
