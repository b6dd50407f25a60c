//! axum parts for a service that takes and gives tensors, in whichever format its clients speak.
//!
//! ```
//! use axum::{Extension, Router, routing::post};
//! use tensorwire::DType;
//! use tensorwire_gateway::{Bounds, Error, Reply, Tensors};
//!
//! async fn widen(request: Tensors) -> Result<Reply, Error> {
//!     request.answer(|tensors| tensors.iter().map(|tensor| tensor.cast(DType::F64)).collect()).await
//! }
//!
//! let bounds = Bounds::new().request_bytes(8 << 20);
//! let app: Router = Router::new().route("/widen", post(widen)).layer(Extension(bounds));
//! ```
#![cfg_attr(not(test), warn(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

mod bounds;
mod drain;
mod error;
pub mod inference;
mod inflate;
mod negotiate;
mod reply;
mod tensors;
mod upload;

pub use bounds::{Bounds, Permit, keeping};
pub use drain::drained;
pub use error::Error;
pub use inflate::inflate;
pub use negotiate::Formats;
pub use reply::Reply;
pub use tensors::Tensors;
pub use tensorwire;
pub use upload::Upload;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/gateway.md")]
struct Manual;
