//! `XlaCallModule`, the op in which a SavedModel from JAX holds its StableHLO.

use chainrt_core::kernel::TensorType;
use chainrt_core::tensor::{ByteString, DType};
use chainrt_dialect::{Module, ops};
use chainrt_syntax::{Text, bytecode, verify};

use super::view::{HloOp, location_name, parameters};
use super::{Setting, translate};
use crate::error::{ImportError, Imported};
use crate::graph::Node;
use crate::library::Library;

const VERSIONS: std::ops::RangeInclusive<i64> = 4..=10;

/// What decides the function that the op calls.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct CallModule {
    module: ByteString,
    platform_index: Option<i64>,
    skips_shape_assertions: bool,
    callbacks: Vec<String>,
}

/// A module, as a function of a model's library.
pub(crate) struct Translation {
    pub function: String,
    /// The types that the function takes.
    pub inputs: Vec<TensorType>,
}

impl CallModule {
    pub const OP: &str = "XlaCallModule";

    pub fn of(node: &Node) -> Imported<Self> {
        let version: i64 = node.attr("version")?;
        if !VERSIONS.contains(&version) {
            return Err(node.error(format_args!("its version is {version}, and only {VERSIONS:?} are known")));
        }
        let list = |name| node.attrs.get_or(name, Vec::<String>::new()).map_err(|error| node.error(error));
        if !list("dim_args_spec")?.is_empty() {
            return Err(node.error("it has a dim_args_spec, as only versions before 4 may"));
        }
        let (platforms, disabled) = (list("platforms")?, list("disabled_checks")?);
        let is_disabled = |check: &str| disabled.iter().any(|it| it == check);
        let cpu = platforms.iter().position(|platform| platform.eq_ignore_ascii_case("CPU"));
        if cpu.is_none() && !platforms.is_empty() && !is_disabled("platform") {
            return Err(node.error(format_args!(
                "it was exported for {} alone; export it with \"cpu\" among `native_serialization_platforms`",
                platforms.join(" and ")
            )));
        }
        Ok(Self {
            module: node.attr("module")?,
            platform_index: (platforms.len() > 1).then(|| cpu.unwrap_or(0) as i64),
            skips_shape_assertions: is_disabled("shape_assertions"),
            callbacks: list("function_list")?,
        })
    }

    fn read(&self) -> Result<Module, String> {
        const NAME: &str = "module";
        if !bytecode::is_bytecode(&self.module) {
            return Text::new(NAME, String::from_utf8_lossy(&self.module))
                .parse_verified(true)
                .map_err(|it| it.to_string());
        }
        let module = bytecode::read(NAME, &self.module).map_err(|error| error.to_string())?;
        verify(&module, true, false).map_err(|faults| faults[0].message().to_owned())?;
        Ok(module)
    }

    /// Adds the module's functions to the library.
    pub fn translate(&self, node: &Node, library: &mut Library) -> Imported<Translation> {
        let module = &self.read().map_err(|reason| node.error(reason))?;
        let is_main =
            |&op: &_| module.is(op, ops::FUNC) && module.symbol_name(op).is_some_and(|name| &module[name] == b"main");
        let main =
            module.children(module.root).find(is_main).ok_or_else(|| node.error("its module has no function @main"))?;
        let Self { platform_index, skips_shape_assertions, .. } = *self;
        let setting = Setting { platform_index, skips_shape_assertions, callbacks: self.callbacks.clone() };
        let function = translate(module, main, &setting, &mut |function| library.add(function)).map_err(|fault| {
            let place = location_name(module, module[fault.op].location.stated).map(|name| format!(" at {name:?}"));
            let op = HloOp::new(module, fault.op).name();
            node.error(format_args!("cannot import '{op}'{}: {}", place.unwrap_or_default(), fault.message))
        })?;
        let leaves = parameters(module, main).map_err(ImportError::from)?;
        let inputs: Vec<TensorType> =
            leaves.iter().skip(platform_index.is_some().into()).map(|leaf| leaf.to_type()).collect();
        if let Ok(dtypes) = node.attrs.get::<Vec<DType>>("Tin")
            && !inputs.iter().map(TensorType::dtype).eq(dtypes)
        {
            return Err(node.error("its operands are not those that its module takes"));
        }
        Ok(Translation { function: library.add(function), inputs })
    }
}
