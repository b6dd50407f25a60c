//! Questions and answers between a client of one protocol and a backend of the other.

use axum::body::Bytes;
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, StatusCode};
use serde_json::{Value, json};
use tensorwire_gateway::Permit;

use super::{Answer, Question, none_speaks};
use crate::calls::Response;
use crate::failure::Failure;
use crate::grpc::json::{from_json, to_json};
use crate::headers::JSON;
use crate::{Protocol, work};

/// A message of many small fields takes many times its bytes once it is parsed.
const MAX_BYTES: usize = 4 << 20;
const PARSED_FACTOR: usize = 16;
/// Only an admin's load of a model is larger. Its bulk is files, which are only copied a few times.
const FILES_FACTOR: usize = 4;

/// The question's body for a backend of this protocol.
pub fn request(question: &Question, to: Protocol, permit: &mut Permit) -> Result<Bytes, Failure> {
    let Question { call, body, protocol, .. } = question;
    if to == *protocol {
        return Ok(body.clone());
    } else if call.response == Response::Untranslated {
        return Err(none_speaks(*protocol));
    }
    let has_files = call.changes_the_server() && body.len() > MAX_BYTES;
    if has_files {
        permit.reserve(body.len() * FILES_FACTOR)?;
    } else {
        make_room(body, permit)?;
    }
    let translated = work(!has_files, || match to {
        Protocol::Http => http_request(question),
        Protocol::Grpc => grpc_request(question),
    });
    translated.map_err(Failure::bad_request)
}

fn http_request(Question { call, names, body, .. }: &Question) -> anyhow::Result<Bytes> {
    let mut fields = to_json(call.request, body)?;
    if let Value::Object(fields) = &mut fields {
        // These go in the route.
        for (key, _) in names.get() {
            fields.remove(key);
        }
    }
    Ok(fields.to_string().into())
}

pub fn grpc_request(Question { call, names, body, .. }: &Question) -> anyhow::Result<Bytes> {
    let is_empty = body.trim_ascii().is_empty();
    let fields = if is_empty { json!({}) } else { serde_json::from_slice(body)? };
    from_json(call.request, fields, &names.get())
}

/// What a backend of the other protocol has answered, in the question's own.
pub fn answer(
    question: &Question,
    answer: Result<Answer, Failure>,
    permit: &mut Permit,
) -> Result<Answer, Failure> {
    let (response, protocol) = (question.call.response, question.protocol);
    let answer = match answer {
        // HTTP says no with a status.
        Err(failure)
            if (response, protocol) == (Response::Truth, Protocol::Grpc)
                && matches!(failure.status().as_u16(), 400 | 404 | 503) =>
        {
            return Ok(Answer::new(protocol, HeaderMap::new(), truth(false)));
        }
        answer => answer?,
    };
    make_room(&answer.body, permit)?;
    let body = match protocol {
        Protocol::Http if response == Response::Truth && !is_true(&answer.body)? => {
            return Err(Failure::bad_request("it is not ready"));
        }
        Protocol::Http => http_answer(response, &answer.body),
        Protocol::Grpc => grpc_answer(response, &answer.body),
    };
    let mut headers = answer.passing_headers();
    headers.insert(CONTENT_TYPE, JSON);
    Ok(Answer::new(protocol, headers, body.map_err(Failure::unreadable)?))
}

fn http_answer(response: Response, message: &Bytes) -> anyhow::Result<Bytes> {
    Ok(match response {
        Response::Empty | Response::Truth | Response::Untranslated => Bytes::new(),
        Response::Message(kind) => to_json(kind, message)?.to_string().into(),
        Response::Wrapped(kind, key) => to_json(kind, message)?[key].to_string().into(),
    })
}

fn grpc_answer(response: Response, body: &Bytes) -> anyhow::Result<Bytes> {
    let parsed = || serde_json::from_slice::<Value>(body);
    match response {
        Response::Empty | Response::Untranslated => Ok(Bytes::new()),
        Response::Truth => Ok(truth(true)),
        Response::Message(kind) => from_json(kind, parsed()?, &[]),
        Response::Wrapped(kind, key) => from_json(kind, json!({key: parsed()?}), &[]),
    }
}

/// The message `Truth`. Protobuf leaves out a field that is false.
pub fn truth(is_so: bool) -> Bytes {
    Bytes::from_static(if is_so { &[0x08, 1] } else { &[] })
}

fn is_true(message: &Bytes) -> Result<bool, Failure> {
    Ok(to_json("Truth", message).map_err(Failure::unreadable)?["is_so"] == true)
}

fn make_room(message: &Bytes, permit: &mut Permit) -> Result<(), Failure> {
    if message.len() > MAX_BYTES {
        let message =
            format!("between HTTP and gRPC, this call may have at most {MAX_BYTES} bytes");
        return Err(Failure::new(StatusCode::PAYLOAD_TOO_LARGE, message));
    }
    Ok(permit.reserve(message.len() * PARSED_FACTOR)?)
}
