//! The state that ops find by name: variables, tables and the like.

use std::any::{Any, TypeId};
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;

use crate::ByteString;

type Key = (TypeId, ByteString, ByteString);

/// One session's named resources.
#[derive(Default)]
pub(crate) struct Resources(Mutex<HashMap<Key, Arc<dyn Any + Send + Sync>>>);

impl Resources {
    /// The resource of this type, container and name. `create` makes it the first time.
    pub fn get_or_create<T: Any + Send + Sync>(
        &self,
        container: &ByteString,
        name: &ByteString,
        create: impl FnOnce() -> T,
    ) -> Arc<T> {
        let key = (TypeId::of::<T>(), container.clone(), name.clone());
        let resource = Arc::clone(self.0.lock().entry(key).or_insert_with(|| Arc::new(create())));
        resource.downcast().expect("the key holds the type")
    }
}
