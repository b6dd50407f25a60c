//! A FlatBuffers schema that is parsed once. Options are text, so each has a name to go by.

use std::collections::BTreeMap;
use std::ffi::{CString, c_char, c_void};
use std::mem::MaybeUninit;
use std::ptr::null;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{PoisonError, RwLock};

use tensorwire::bridge::flatbuffer_message;

use crate::arguments::{self, array, to_c};
use crate::errors::{Error, make};

static LIVING: RwLock<BTreeMap<CString, flatbuffer_message::Schema>> = RwLock::new(BTreeMap::new());

/// A FlatBuffers schema, for the format "flatbuffer-message".
pub struct Schema(CString);

impl Schema {
    fn new(parsed: flatbuffer_message::Schema) -> Self {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let name = to_c(&format!("<tw_schema {}>", COUNT.fetch_add(1, Ordering::Relaxed)));
        LIVING.write().unwrap_or_else(PoisonError::into_inner).insert(name.clone(), parsed);
        Self(name)
    }
}

/// The schema that this value of the option stands for, if it is one of these.
pub fn named(value: &str) -> Option<flatbuffer_message::Schema> {
    LIVING.read().unwrap_or_else(PoisonError::into_inner).get(&to_c(value)).cloned()
}

/// Parses the bytes of a .fbs or a .bfbs.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_schema_new(
    data: *const c_void,
    size: usize,
    out: Option<&mut MaybeUninit<*mut Schema>>,
) -> Option<Box<Error>> {
    make(&[], out, || {
        // SAFETY: the header's rules.
        let bytes = unsafe { array(data.cast(), size, "data") }?;
        Ok(Schema::new(flatbuffer_message::Schema::from_bytes(bytes)?))
    })
}

/// Reads a .fbs with the files that it includes, or a .bfbs.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_schema_open(
    path: *const c_char,
    out: Option<&mut MaybeUninit<*mut Schema>>,
) -> Option<Box<Error>> {
    make(&[], out, || {
        // SAFETY: the header's rules.
        let path = unsafe { arguments::path(path, "path") }?;
        Ok(Schema::new(flatbuffer_message::Schema::open(path)?))
    })
}

/// The value for the option "schema". That also takes a path or a schema's text, and then parses it in each call.
#[unsafe(no_mangle)]
pub extern "C" fn tw_schema_option(schema: Option<&Schema>) -> *const c_char {
    schema.map_or(null(), |schema| schema.0.as_ptr())
}

/// Frees a schema. What was made with it stays good.
#[unsafe(no_mangle)]
pub extern "C" fn tw_schema_free(schema: Option<Box<Schema>>) {
    if let Some(schema) = schema {
        LIVING.write().unwrap_or_else(PoisonError::into_inner).remove(&schema.0);
    }
}
