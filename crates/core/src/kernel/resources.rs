//! The state that ops find by name: variables, tables and the like, and asset files.

use std::any::{Any, TypeId};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::{fs, io};

use foldhash::HashMap;
use parking_lot::Mutex;

use super::{KernelError, KernelResult, bail, ensure};
use crate::{ByteString, Callbacks, Device};

/// The `shared_name` by which TensorFlow asks for a new variable at every call.
pub const ANONYMOUS_RESOURCE: &[u8] = b"cd2c89b7-88b7-44c8-ad83-06c2a9158347";

type Key = (TypeId, ByteString, ByteString, Device);

/// One session's named resources.
#[derive(Default)]
pub struct Resources {
    named: Mutex<HashMap<Key, Arc<dyn Any + Send + Sync>>>,
    pub access: Access,
    /// The device that takes the ops that are placed on the host.
    default_device: Device,
    is_initialized: AtomicBool,
}

/// What a program may reach outside itself.
#[derive(Clone, Default)]
pub struct Access {
    /// The only folder whose files it may read.
    pub assets: Option<PathBuf>,
    /// The only folder in which it may write checkpoints, and in which it looks for them.
    pub checkpoints: Option<PathBuf>,
    pub callbacks: Callbacks,
    pub allows_network: bool,
}

impl Resources {
    pub fn new(access: Access, default_device: Device) -> Self {
        Self { access, default_device, ..Self::default() }
    }

    /// Whether the session's initializers have run. What is set only once need not be saved if they have set it.
    pub fn is_initialized(&self) -> bool {
        self.is_initialized.load(Relaxed)
    }

    pub fn end_initialization(&self) {
        self.is_initialized.store(true, Relaxed);
    }

    /// The resource of this type, container and name. `create` makes it the first time.
    pub fn get_or_create<T: Any + Send + Sync>(
        &self,
        container: &ByteString,
        name: &ByteString,
        create: impl FnOnce() -> T,
    ) -> Arc<T> {
        self.get_or_create_on(Device::HOST, container, name, create)
    }

    /// As [`Self::get_or_create`], for a resource of which each device has its own.
    pub fn get_or_create_on<T: Any + Send + Sync>(
        &self,
        device: Device,
        container: &ByteString,
        name: &ByteString,
        create: impl FnOnce() -> T,
    ) -> Arc<T> {
        // The default device shares the host's names, since `--device` moves some of the host's ops there but not all.
        let device = if device == self.default_device { Device::HOST } else { device };
        let key = (TypeId::of::<T>(), container.clone(), name.clone(), device);
        let resource = Arc::clone(self.named.lock().entry(key).or_insert_with(|| Arc::new(create())));
        resource.downcast().expect("the key holds the type")
    }

    /// Each resource of this type, after its container and name.
    pub fn all<T: Any + Send + Sync>(&self) -> Vec<(ByteString, ByteString, Arc<T>)> {
        let named = self.named.lock();
        named
            .iter()
            .filter_map(|(key, any)| Some((key.1.clone(), key.2.clone(), Arc::clone(any).downcast().ok()?)))
            .collect()
    }

    /// The content of a file that a program names. It may name only what lies within the asset folder.
    pub fn read_asset(&self, name: &ByteString) -> KernelResult<Vec<u8>> {
        let Some(folder) = &self.access.assets else {
            bail!("cannot read {name:?}: the session was given no asset folder")
        };
        read_within(folder, name)
    }
}

/// The content of a file that lies within `folder`, or to which a link in it leads.
pub fn read_within(folder: &Path, name: &ByteString) -> KernelResult<Vec<u8>> {
    let Ok(relative) = str::from_utf8(name).map(Path::new) else { bail!("the file name {name:?} is not UTF-8") };
    ensure!(
        relative.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)),
        "cannot read {name:?}: an asset must be named by a path relative to the asset folder, without '..'"
    );
    let path = folder.join(relative);
    let failure = |error: io::Error| KernelError::new(format!("cannot read the asset {path:?}: {error}"));
    // Reading a pipe or a device might never end.
    ensure!(fs::metadata(&path).map_err(failure)?.is_file(), "the asset {path:?} is not a regular file");
    fs::read(&path).map_err(failure)
}
