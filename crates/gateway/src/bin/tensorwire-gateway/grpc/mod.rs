//! gRPC on HTTP/2. The gateway frames messages itself, since it must count each before it buffers it,
//! and passes tensors on without a copy.

pub mod frames;
pub mod json;
pub mod messages;
pub mod status;
pub mod tensors;
pub mod timeout;

use axum::http::{HeaderName, HeaderValue};

pub const SERVICE: &str = "inference.GRPCInferenceService";
pub const FLIGHT_SERVICE: &str = "arrow.flight.protocol.FlightService";
pub const MEDIA_TYPE: HeaderValue = HeaderValue::from_static("application/grpc");
pub const ACCEPT_ENCODING: HeaderName = HeaderName::from_static("grpc-accept-encoding");
/// The compressions that the gateway reads, from clients and from backends.
pub const ENCODINGS: HeaderValue = HeaderValue::from_static("identity,deflate,gzip");
/// The windows of its streams bound a connection. Were its own less, a waiting stream could block the others.
pub const CONNECTION_WINDOW_BYTES: u32 = i32::MAX as u32;
