//! The modules that a GPU has loaded. Each is compiled when one of its kernels is first needed.

use std::ffi::CString;
use std::ptr;
use std::sync::{Mutex, PoisonError};

use cudarc::driver::sys::{CUfunc_st, CUfunction, CUmod_st, CUmodule};

use super::disk_cache::DiskCache;
use super::error::driver;
use super::stream::Handle;
use super::{Error, Gpu, Module, Target};

/// A kernel's name is two words joined by `_`: what it does, and to what.
pub(super) type Name = [&'static str; 2];

#[derive(Default)]
pub(super) struct Modules([Mutex<Option<Loaded>>; Module::ALL.len()]);

struct Loaded {
    module: Handle<CUmod_st>,
    functions: Vec<(Name, Handle<CUfunc_st>)>,
}

impl Gpu {
    /// The GPU's context must be current.
    pub(super) fn function(&self, module: Module, name: Name) -> Result<CUfunction, Error> {
        let mut slot = self.modules.0[module as usize].lock().unwrap_or_else(PoisonError::into_inner);
        let loaded = match &mut *slot {
            Some(loaded) => loaded,
            vacant => vacant.insert(Loaded { module: Handle(self.load(module)?), functions: Vec::new() }),
        };
        if let Some((_, function)) = loaded.functions.iter().find(|entry| entry.0 == name) {
            return Ok(function.0);
        }
        let (symbol, mut function) = (CString::new(name.join("_")).expect("it has no zero byte"), ptr::null_mut());
        // SAFETY: writes one handle. Modules are never unloaded.
        unsafe { driver!(cuModuleGetFunction(&mut function, loaded.module.0, symbol.as_ptr())) }?;
        loaded.functions.push((name, Handle(function)));
        Ok(function)
    }

    fn load(&self, module: Module) -> Result<CUmodule, Error> {
        let target = Target::for_gpu(self.compute_capability());
        let (cache, key) = (DiskCache::of_user(), module.cache_key(target));
        if let Some(Ok(loaded)) = cache.as_ref().and_then(|cache| cache.read(&key)).map(|image| self.load_image(&image))
        {
            return Ok(loaded);
        }
        let image = module.compile(target)?;
        let _ = cache.map(|cache| cache.write(&key, &image));
        self.load_image(&image)
    }

    fn load_image(&self, image: &[u8]) -> Result<CUmodule, Error> {
        self.device_memory.with_room(|| {
            let mut module = ptr::null_mut();
            // SAFETY: writes one handle. The image is all that NVRTC gave, and so says where it ends.
            unsafe { driver!(cuModuleLoadData(&mut module, image.as_ptr().cast())) }.map(|()| module)
        })
    }
}
