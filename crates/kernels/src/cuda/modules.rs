//! The modules that a GPU has loaded. Each is compiled when one of its kernels is first needed, and is never unloaded.

use std::collections::HashMap;
use std::ffi::CString;
use std::sync::Mutex;

use cudarc::driver::result::module;
use cudarc::driver::sys::{CUfunc_st, CUfunction, CUmod_st, CUmodule};

use super::compiler::{File, Nvrtc};
use super::disk_cache::{DiskCache, digest};
use super::error::DriverResult;
use super::stream::{Handle, lock};
use super::{Error, Gpu, Module};

/// The name of every module that is generated.
const GENERATED: &str = "plan.cu";

/// A kernel's name is two words joined by `_`: what it does, and to what.
pub(super) type Name = [&'static str; 2];

pub(super) struct Modules {
    nvrtc: &'static Nvrtc,
    written: [Slot; Module::ALL.len()],
    /// The generated modules, by the digests of their sources, so that plans of the same kernels share one.
    generated: Mutex<HashMap<u128, &'static Slot>>,
}

/// The place of a module. It is locked while that compiles.
#[derive(Default)]
pub(super) struct Slot(Mutex<Option<Loaded>>);

struct Loaded {
    module: Handle<CUmod_st>,
    functions: Vec<([String; 2], Handle<CUfunc_st>)>,
}

/// A module's source, and its place on some GPU.
#[derive(Clone, Copy)]
pub(super) struct Code<'a> {
    file: File<'a>,
    slot: &'a Slot,
}

impl<'a> Code<'a> {
    /// `slot` is what [`Modules::slot_for`] gave for this text.
    pub fn generated(text: &'a str, slot: &'a Slot) -> Self {
        Self { file: File { name: GENERATED, text }, slot }
    }
}

impl Modules {
    pub fn new(nvrtc: &'static Nvrtc) -> Self {
        Self { nvrtc, written: Default::default(), generated: Mutex::default() }
    }

    pub fn written(&self, module: Module) -> Code<'_> {
        Code { file: module.file(), slot: &self.written[module as usize] }
    }

    pub fn slot_for(&self, generated: &str) -> &'static Slot {
        lock(&self.generated).entry(digest(generated.as_bytes())).or_insert_with(|| Box::leak(Box::default()))
    }
}

impl Gpu {
    pub(super) fn function(&self, code: Code<'_>, name: [&str; 2]) -> Result<CUfunction, Error> {
        let mut slot = lock(&code.slot.0);
        if let Some((_, function)) = slot.iter().flat_map(|loaded| &loaded.functions).find(|entry| entry.0 == name) {
            return Ok(function.0);
        }
        self.streams.bind()?;
        let loaded = match &mut *slot {
            Some(loaded) => loaded,
            vacant => vacant.insert(Loaded { module: Handle(self.load(code.file)?), functions: Vec::new() }),
        };
        let symbol = CString::new(name.join("_")).expect("it has no zero byte");
        // SAFETY: modules are never unloaded.
        let function = unsafe { module::get_function(loaded.module.0, symbol) }.of("cuModuleGetFunction")?;
        loaded.functions.push((name.map(str::to_owned), Handle(function)));
        Ok(function)
    }

    fn load(&self, file: File<'_>) -> Result<CUmodule, Error> {
        let nvrtc = self.modules.nvrtc;
        let target = nvrtc.target_for(self.compute_capability());
        let key = nvrtc.cache_key(file, target);
        let cache = DiskCache::of_user();
        if let Some(Ok(loaded)) = cache.as_ref().and_then(|cache| cache.read(&key)).map(|image| self.load_image(&image))
        {
            return Ok(loaded);
        }
        if file.name == GENERATED {
            let _ = cache.as_ref().map(|cache| cache.write_source(&key, file.text));
        }
        let image = nvrtc.compile(file, target, &[])?.image;
        let _ = cache.map(|cache| cache.write(&key, &image));
        self.load_image(&image)
    }

    fn load_image(&self, image: &[u8]) -> Result<CUmodule, Error> {
        // SAFETY: the image is all that NVRTC gave, and so says where it ends.
        self.device_memory.with_room(|| unsafe { module::load_data(image.as_ptr().cast()) }.of("cuModuleLoadData"))
    }
}
