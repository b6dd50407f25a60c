//! The formats that hold Arrow's `Tensor` table, and what they share.

pub mod arrow_tensor;
pub(super) mod arrow_type;
pub mod flatbuffer;
pub mod flatbuffer_bundle;
pub mod flatbuffers_25;
pub(super) mod ipc;
pub(super) mod table;

/// flatc's output for the schemas.
#[allow(unsafe_code, warnings, clippy::all, clippy::pedantic, clippy::restriction)]
mod generated {
    include!(concat!(env!("OUT_DIR"), "/bundle_generated.rs"));
}
use generated::tensorwire as schema;
