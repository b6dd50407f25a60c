//! tensorwire as WebAssembly. JavaScript makes one call at a time, with a request in JSON, and keeps
//! all bytes on its side. So it has nothing to free, and after a trap it just takes a new instance.
#![cfg(target_family = "wasm")]

mod calls;
mod describe;
mod host;
mod inputs;
mod measures;
mod options;
mod stream;
mod survey;

use serde_json::{Value, json};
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

/// Answers the request, which takes at most this many bytes, with events. The last is its error or its result, if any.
#[allow(unsafe_code)]
#[unsafe(no_mangle)]
pub extern "C" fn call(len: usize) {
    let request = serde_json::from_slice::<calls::Request>(&host::receive(len));
    let groups = request.as_ref().map_or(&[][..], calls::Request::groups);
    let outcome = request
        .map_err(|cause| Error::Invalid(format!("an argument is wrong: {cause}")))
        .and_then(calls::answer);
    let takes = |setting: &Setting| setting.group.is_among(groups);
    host::emit(&match outcome {
        Ok(Value::Null) => return,
        Ok(result) => json!({ "result": result }),
        Err(Error::Library(error)) => {
            let mut all = refusal(&error);
            all["message"] = error.spelled_for(options::as_property, takes).into();
            json!({ "error": all })
        }
        Err(Error::Invalid(message)) => {
            json!({ "error": { "kind": "InvalidArgument", "message": message } })
        }
    });
}

/// An error with its reason apart from the options that would get past it.
fn refusal(error: &tensorwire::Error) -> Value {
    let reason = error.reason();
    let marked = error.spelled(|name, value| Some(format!("{{{name} {}}}", value.unwrap_or(""))));
    let advice = marked.strip_prefix(&reason).unwrap_or_default().split(['{', '}']);
    let remedies = advice.skip(1).step_by(2).filter_map(|option| option.split_once(' '));
    let remedies = remedies
        .map(|(name, value)| json!({ "option": options::camel_case(name), "value": value }));
    json!({
        "kind": format!("{:?}", error.kind()),
        "reason": reason,
        "offset": error.offset(),
        "remedies": Vec::from_iter(remedies),
    })
}
