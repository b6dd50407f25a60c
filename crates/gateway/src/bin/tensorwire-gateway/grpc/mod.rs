//! gRPC on HTTP/2. The gateway frames messages itself, since it must count each before it buffers it,
//! and passes tensors on without a copy.

pub mod frames;
pub mod json;
pub mod messages;
pub mod status;
pub mod tensors;

pub const SERVICE: &str = "/inference.GRPCInferenceService";
pub const MEDIA_TYPE: &str = "application/grpc";
/// The windows of its streams bound a connection. Were its own less, a waiting stream could block the others.
pub const CONNECTION_WINDOW_BYTES: u32 = i32::MAX as u32;
