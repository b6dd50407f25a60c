//! The formats that hold Arrow's `Tensor` table, and what they share.

pub mod arrow_tensor;
pub(super) mod arrow_type;
mod embedded;
pub mod flatbuffer;
#[path = "bundle/mod.rs"]
pub mod flatbuffer_bundle;
#[path = "message/mod.rs"]
pub mod flatbuffer_message;
pub(super) mod ipc;
pub(super) mod table;

embedded::module!(flatbuffers_25, flatbuffers, "25");
#[cfg(feature = "flatbuffers-26")]
embedded::module!(flatbuffers_26, flatbuffers_26, "26");

/// flatc's output for the schemas.
#[allow(unsafe_code, warnings, clippy::all, clippy::pedantic, clippy::restriction)]
mod generated {
    include!(concat!(env!("OUT_DIR"), "/bundle_generated.rs"));
}
use generated::tensorwire as schema;
