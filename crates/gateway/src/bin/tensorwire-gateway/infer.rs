//! Inference: a request to a replica in the form that it takes, and its outputs back.

use std::sync::Arc;
use std::time::Instant;

use axum::body::Bytes;
use axum::http::{HeaderMap, Method, StatusCode};
use serde_json::Value;
use tensorwire::bridge::kserve::{Message, Part};
use tensorwire::ops::{MemoryOrder, Slice};
use tensorwire::{DType, Tensor};
use tensorwire_gateway::{Permit, inference};

use crate::backend::{Answer, Description, Replica, Route};
use crate::calls::Call;
use crate::client::Client;
use crate::failure::Failure;
use crate::names::Names;
use crate::{Gateway, Protocol, calls, grpc, work};

/// Up to these sizes, copying bytes and parsing text are light work.
pub const LIGHT_BYTES: usize = 1 << 20;
pub const LIGHT_TEXT_BYTES: usize = 16 << 10;

/// The most calls that one request is split into.
const MAX_BATCHES: usize = 10_000;

const JSON_NOTICE: &str = "the backend doesn't tell its forms at /v2, so it got JSON";

/// It asks a gRPC stream for a last, empty response. Over HTTP, which has just one, Triton refuses it.
const EMPTY_FINAL_RESPONSE: &str = "triton_enable_empty_final_response";

/// A client's call of a model.
pub struct Inference<'i> {
    pub gateway: &'i Gateway,
    pub names: &'i Names,
    pub client: &'i Client,
    /// The query that an HTTP backend gets, with its `?`.
    pub query: String,
    pub notices: Vec<String>,
}

impl<'i> Inference<'i> {
    pub fn new(gateway: &'i Gateway, names: &'i Names, client: &'i Client) -> Self {
        Self { gateway, names, client, query: String::new(), notices: Vec::new() }
    }

    /// The model's metadata or its configuration, as this client may see it.
    pub async fn describe(&self, call: &'static Call) -> Result<Arc<Description>, Failure> {
        self.gateway.describe_model(call, self.names, self.client).await
    }

    /// Calls the first replica that can be reached. `as_grpc` is the request as it came, if over gRPC.
    pub async fn call(
        &mut self,
        request: &mut Message<'static>,
        as_grpc: Option<&Bytes>,
        permit: &mut Permit,
    ) -> Result<Answer, Failure> {
        let group = self.gateway.backends.of_model(&self.names.model)?;
        let mut route = Route::of(request, group, || group.in_turn(None));
        loop {
            match self.call_replica(route.replica(), request, as_grpc, permit).await {
                Ok(answer) => return Ok(answer),
                Err(failure) => route.move_on(failure)?,
            }
        }
    }

    pub async fn call_replica(
        &mut self,
        replica: &Replica,
        request: &mut Message<'static>,
        as_grpc: Option<&Bytes>,
        permit: &mut Permit,
    ) -> Result<Answer, Failure> {
        let Self { gateway, names, client, .. } = *self;
        let (body, own) = match (replica.protocol, as_grpc) {
            (Protocol::Grpc, Some(bytes)) => (vec![bytes.clone()], HeaderMap::new()),
            (Protocol::Grpc, None) => (self.grpc_body(request, permit)?, HeaderMap::new()),
            (Protocol::Http, _) => self.http_body(replica, request, permit).await?,
        };
        // The model may keep state, so from here on a client must not be told to try again.
        permit.commit();
        let start = Instant::now();
        let outcome = match replica.protocol {
            Protocol::Grpc => replica.grpc("ModelInfer", client, body, permit).await,
            Protocol::Http => {
                let route = names.route(calls::INFER)? + &self.query;
                replica.http(&Method::POST, &route, client, own, &body, permit).await
            }
        };
        let status = outcome.as_ref().map_or_else(|failure| failure.status().as_u16(), |_| 200);
        gateway.metrics.count_inference(&names.model, status, Some(start));
        outcome.inspect_err(|_| gateway.forget_model(names))
    }

    fn grpc_body(
        &self,
        request: &mut Message<'static>,
        permit: &mut Permit,
    ) -> Result<Vec<Bytes>, Failure> {
        request.set_binary_outputs(false);
        for part in &mut request.parts {
            part.is_binary = true;
        }
        request.fields.insert("model_name".into(), self.names.model.as_str().into());
        request.fields.insert("model_version".into(), self.names.version.as_str().into());
        work(is_light(request), || grpc::tensors::encode(request, permit))
    }

    /// The body in the form that the replica takes, and the headers that describe it.
    async fn http_body(
        &mut self,
        replica: &Replica,
        request: &mut Message<'static>,
        permit: &mut Permit,
    ) -> Result<(Vec<Bytes>, HeaderMap), Failure> {
        let told = self.gateway.has_binary_form(replica, self.client).await?;
        if told.is_none() && !self.notices.iter().any(|notice| notice == JSON_NOTICE) {
            self.notices.push(JSON_NOTICE.into());
        }
        if let Some(Value::Object(parameters)) = request.fields.get_mut("parameters") {
            parameters.remove(EMPTY_FINAL_RESPONSE);
        }
        let is_binary = told == Some(true);
        request.set_binary_outputs(is_binary);
        for part in &mut request.parts {
            part.is_binary = is_binary;
        }
        request.fields.retain(|key, _| key != "model_name" && key != "model_version");
        let (body, headers, _) = work(is_light(request), || inference::encode(request, permit))?;
        Ok((body, headers))
    }

    /// Calls the model, with at most `max_rows` at a time, and gives its outputs and its last headers.
    pub async fn outputs(
        &mut self,
        mut request: Message<'static>,
        max_rows: Option<usize>,
        permit: &mut Permit,
    ) -> Result<(Message<'static>, HeaderMap), Failure> {
        let rows = request.parts.first().map_or(0, rows);
        let Some(max_rows) = max_rows.filter(|max_rows| rows > *max_rows) else {
            let answer = self.call(&mut request, None, permit).await?;
            return Ok((decode(&answer, &request, permit)?, answer.passing_headers()));
        };
        if rows.div_ceil(max_rows) > MAX_BATCHES {
            let message = format!(
                "a request may have at most {MAX_BATCHES} of the model's batches of {max_rows} rows"
            );
            return Err(Failure::new(StatusCode::PAYLOAD_TOO_LARGE, message));
        }
        let whole = std::mem::take(&mut request.parts);
        let (mut responses, mut headers) = (Vec::new(), HeaderMap::new());
        for start in (0..rows).step_by(max_rows) {
            let batch = Slice::new().range(start as isize..rows.min(start + max_rows) as isize);
            request.parts.clone_from(&whole);
            for part in &mut request.parts {
                part.tensor = part.tensor.slice(&batch)?;
            }
            let answer = self.call(&mut request, None, permit).await?;
            responses.push(decode(&answer, &request, permit)?);
            headers = answer.passing_headers();
        }
        Ok((work(false, || joined(responses, permit))?, headers))
    }
}

pub fn rows(part: &Part<'_>) -> usize {
    part.tensor.shape().first().copied().unwrap_or(0)
}

/// Whether encoding only copies a few numbers, or none.
pub fn is_light(message: &Message<'_>) -> bool {
    let cost = |Part { tensor, is_binary, .. }: &Part<'_>| match tensor.dtype().width() {
        Some(width) if *is_binary && tensor.memory_order() == MemoryOrder::RowMajor => {
            tensor.len().saturating_mul(width)
        }
        _ => tensor.byte_len().max(tensor.len()).saturating_mul(LIGHT_BYTES / LIGHT_TEXT_BYTES),
    };
    message.parts.iter().map(cost).fold(0, usize::saturating_add) <= LIGHT_BYTES
}

/// Whether decoding an HTTP body is light work.
pub fn is_light_body(headers: &HeaderMap, body: &Bytes) -> bool {
    body.len() <= LIGHT_BYTES
        && inference::header_len(headers).ok().flatten().unwrap_or(body.len()) <= LIGHT_TEXT_BYTES
}

pub fn decode(
    answer: &Answer,
    request: &Message<'_>,
    permit: &mut Permit,
) -> Result<Message<'static>, Failure> {
    let Answer { headers, body, .. } = answer;
    let decoded = match answer.protocol {
        Protocol::Http => work(is_light_body(headers, body), || {
            Ok(inference::decode(headers, body, Some(request), permit)?)
        }),
        Protocol::Grpc => work(grpc::tensors::is_light(body), || {
            grpc::tensors::decode(body, Some(request), permit)
        }),
    };
    match decoded {
        Ok(response) if response.is_response => Ok(response),
        Ok(_) => Err(Failure::bad_gateway("gave no outputs")),
        Err(cause) => Err(Failure::bad_gateway(format_args!(
            "gave an answer that can't be read exactly: {}",
            cause.error
        ))),
    }
}

/// The first response, with the rows of all.
fn joined(
    responses: Vec<Message<'static>>,
    permit: &mut Permit,
) -> Result<Message<'static>, Failure> {
    let mut first = responses.first().cloned().unwrap_or_else(|| Message::response([]));
    let unlike = || Failure::bad_gateway("gave other outputs for a later batch");
    if responses.iter().any(|response| response.parts.len() != first.parts.len()) {
        return Err(unlike());
    }
    for part in &mut first.parts {
        let of_response = |response: &Message<'static>| {
            let own = response.parts.iter().find(|own| own.tensor.name() == part.tensor.name());
            own.map(|own| own.tensor.clone()).ok_or_else(unlike)
        };
        let mut batches = responses.iter().map(of_response).collect::<Result<Vec<_>, _>>()?;
        permit.reserve(batches.iter().map(Tensor::byte_len).sum())?;
        if batches.iter().any(|batch| batch.dtype() == DType::Binary) {
            batches = batches.iter().map(as_binary).collect::<tensorwire::Result<_>>()?;
        }
        part.tensor =
            Tensor::concat(&batches, 0)?.with_name(part.tensor.name().unwrap_or_default());
    }
    Ok(first)
}

/// BYTES is read as text where it happens to be UTF-8, which may differ from one batch to the next.
pub fn as_binary<'a>(tensor: &Tensor<'a>) -> tensorwire::Result<Tensor<'a>> {
    if tensor.dtype() != DType::String {
        return Ok(tensor.clone());
    }
    let bytes = tensor.to_array::<&str>()?.map(|text| text.as_bytes());
    Ok(Tensor::from_binary(&bytes)?.into_owned().with_name(tensor.name().unwrap_or_default()))
}
