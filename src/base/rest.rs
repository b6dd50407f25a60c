//! What a file has around its tensors, or around one of them, such as its groups or a shape of chunks.

use std::any::Any;
use std::panic::RefUnwindSafe;
use std::sync::Arc;

/// A value that only the format that has read it understands. That format's writer takes it back, and the layers
/// between only carry it.
#[derive(Clone)]
pub(crate) struct Rest(Arc<dyn Any + Send + Sync + RefUnwindSafe>);

impl Rest {
    pub fn new(value: impl Any + Send + Sync + RefUnwindSafe) -> Self {
        Self(Arc::new(value))
    }

    /// The value, unless it is another format's.
    pub fn get<T: Any>(&self) -> Option<&T> {
        (&*self.0 as &dyn Any).downcast_ref()
    }
}
