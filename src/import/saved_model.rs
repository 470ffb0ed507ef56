//! A SavedModel's folder: its signatures, and the ops that restore its variables and fill its tables.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use prost::bytes::Bytes;

use super::bundle::Bundle;
use super::error::{Imported, refuse};
use super::graph::{Checkpoint, Entry, Files, Function, Model, Node, NodeId, Parameter, Port};
use super::graph_def::{NamedGraph, decode, dtype};
use super::proto::{AssetFileDef, MetaGraphDef, SavedModel, SignatureDef, TensorInfo};
use super::text_proto::{self, Root};
use crate::error::Error;
use crate::kernel::TensorType;
use crate::tensor::{ByteString, Tensor};

/// Signatures that only point at an op.
const INIT_SIGNATURE: &str = "__saved_model_init_op";
const TRAIN_SIGNATURE: &str = "__saved_model_train_op";

/// `file` holds the graphs. Unless `may_map`, the weights are copied out of their files.
pub(super) fn read(file: &Path, tags: &[String], may_map: bool) -> Imported<Model> {
    let folder = file.parent().unwrap_or(file);
    let mut bytes = Bytes::from(std::fs::read(file).map_err(Error::reading(file))?);
    if file.extension().is_some_and(|extension| extension == "pbtxt") {
        bytes = text_proto::to_binary(&file.display().to_string(), &bytes, Root::SavedModel)?;
    }
    let saved: SavedModel = decode(bytes, &format!("file {}", file.file_name().unwrap_or_default().display()))?;
    let mut meta = choose(saved.meta_graphs, tags)?;
    let (mut graph, library) = NamedGraph::new(meta.graph_def.take().unwrap_or_default())?;
    for asset in assets(&meta)? {
        set_string(&mut graph, &asset.tensor_info.unwrap_or_default().name, &asset.filename)?;
    }
    let mut initializers = Vec::new();
    if let Some(saver) = meta.saver_def.as_ref().filter(|saver| !saver.restore_op_name.is_empty()) {
        set_string(&mut graph, &saver.filename_tensor_name, "variables")?;
        initializers.push(graph.port(&saver.restore_op_name)?.node);
    }
    initializers.extend(init_op(&meta).map(|name| graph.port(name)).transpose()?.map(|port| port.node));
    let is_callable = |(name, _): &(&String, _)| ![INIT_SIGNATURE, TRAIN_SIGNATURE].contains(&name.as_str());
    let signatures = meta.signature_def.iter().filter(is_callable);
    let entries: Vec<Entry> =
        signatures.map(|(name, signature)| entry(&graph, name, signature)).collect::<Imported<_>>()?;
    if entries.is_empty() {
        refuse!("the model has no signature; save it again with `signatures=`, or with Keras's `model.export`");
    }
    let run = |&node: &NodeId| -> Function { graph.function.extract(&[], &[], &[node]) };
    let files = Files {
        checkpoint: Some(checkpoint(folder.join("variables").join("variables"), may_map)),
        assets: Some(folder.join("assets")),
    };
    Ok(Model { entries, initializers: initializers.iter().map(run).collect(), library, files })
}

/// With no tags: the only graph, or else the one for serving.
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

fn init_op(meta: &MetaGraphDef) -> Option<&String> {
    let signed = || Some(&meta.signature_def.get(INIT_SIGNATURE)?.outputs.get(INIT_SIGNATURE)?.name);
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

/// It is opened when the first variable is needed: a model without any need not have one.
fn checkpoint(prefix: PathBuf, may_map: bool) -> Checkpoint {
    let opened = OnceCell::new();
    Rc::new(move |key, slice| {
        let bundle = match opened.get() {
            Some(bundle) => bundle,
            None => Bundle::open(&prefix).map(|bundle| opened.get_or_init(|| bundle))?,
        };
        let tensor = bundle.tensor(key, slice)?;
        Ok(if may_map { tensor } else { tensor.detached()? })
    })
}

fn entry(graph: &NamedGraph, name: &str, signature: &SignatureDef) -> Imported<Entry> {
    let resolve = |infos: &std::collections::BTreeMap<String, TensorInfo>| -> Imported<(Vec<Parameter>, Vec<Port>)> {
        let parts = infos.iter().flat_map(|(key, info)| dense_parts(key, info));
        parts.map(|(parameter, tensor)| Ok((parameter, graph.port(&tensor)?))).collect()
    };
    let ((inputs, feeds), (outputs, results)) = (resolve(&signature.inputs)?, resolve(&signature.outputs)?);
    Ok(Entry { name: name.to_owned(), function: graph.function.extract(&feeds, &results, &[]), inputs, outputs })
}

/// A sparse or ragged tensor is several dense ones. Each comes with the name of its tensor in the graph.
fn dense_parts(key: &str, info: &TensorInfo) -> Vec<(Parameter, String)> {
    if let Some(sparse) = &info.coo_sparse {
        let part = |suffix, tensor: &String, dtype: Option<_>| {
            (Parameter { name: format!("{key}.{suffix}"), ty: dtype.map(TensorType::unranked) }, tensor.clone())
        };
        return vec![
            part("indices", &sparse.indices_tensor_name, Some(crate::DType::I64)),
            part("values", &sparse.values_tensor_name, dtype(info.dtype)),
            part("dense_shape", &sparse.dense_shape_tensor_name, Some(crate::DType::I64)),
        ];
    }
    if let Some(composite) = &info.composite_tensor {
        let components = composite.components.iter().enumerate();
        return components.flat_map(|(index, component)| dense_parts(&format!("{key}.{index}"), component)).collect();
    }
    let dims = info.tensor_shape.as_ref().and_then(|shape| shape.to_dims());
    let ty = dtype(info.dtype).map(|dtype| TensorType { dtype, dims });
    vec![(Parameter { name: key.to_owned(), ty }, info.name.clone())]
}
