//! tensorwire as WebAssembly. JavaScript makes one call at a time, with a request in JSON, and keeps
//! all bytes on its side. So it has nothing to free, and after a trap it just takes a new instance.
#![cfg(target_family = "wasm")]

mod calls;
mod describe;
mod host;
mod inputs;
mod options;
mod stats;
mod stream;

use serde_json::json;
use tensorwire::options::Setting;

/// Why a call failed.
enum Error {
    Library(tensorwire::Error),
    Invalid(String),
}

type Result<T> = std::result::Result<T, Error>;

impl<E: Into<tensorwire::Error>> From<E> for Error {
    fn from(error: E) -> Self {
        Self::Library(error.into())
    }
}

/// Answers the request of this length, with events that end in a result or an error.
#[allow(unsafe_code)]
#[unsafe(no_mangle)]
pub extern "C" fn call(len: usize) {
    let request = serde_json::from_slice::<calls::Request>(&host::request(len));
    let groups = request.as_ref().map_or(&[][..], calls::Request::groups);
    let outcome = request
        .map_err(|cause| Error::Invalid(format!("an argument is wrong: {cause}")))
        .and_then(calls::answer);
    let takes = |setting: &Setting| setting.group.is_among(groups);
    let (kind, message, offset) = match outcome {
        Ok(result) => return host::emit(&json!({ "result": result })),
        Err(Error::Library(error)) => {
            (error.kind(), error.spelled_for(options::as_property, takes), error.offset())
        }
        Err(Error::Invalid(message)) => (tensorwire::ErrorKind::InvalidArgument, message, None),
    };
    host::emit(
        &json!({ "error": { "kind": format!("{kind:?}"), "message": message, "offset": offset } }),
    );
}
