//! The gRPC service of the Open Inference Protocol.

use std::collections::HashSet;
use std::sync::Arc;

use axum::Router;
use axum::body::Bytes;
use axum::response::Response;
use serde_json::Value;
use tensorwire::bridge::kserve::Message;
use tensorwire_gateway::{Permit, Upload};

use super::{Rpc, finish_rpcs, rpc, stream};
use crate::backend::{Answer, Question};
use crate::calls::{self, Access, Call};
use crate::failure::Failure;
use crate::grpc::{SERVICE, frames, json, tensors};
use crate::headers::end_to_end;
use crate::infer::{self, Inference};
use crate::names::Names;
use crate::{Gateway, Protocol, work};

/// The bound on a call besides inference, some of which need no token. An admin's may be larger, to load a model.
const MAX_QUESTION_BYTES: usize = 64 << 10;

pub fn router(gateway: &Arc<Gateway>) -> Router {
    let mut router = Router::new()
        .route(&format!("/{SERVICE}/ModelInfer"), rpc(Access::Token, infer))
        .route(&format!("/{SERVICE}/ModelStreamInfer"), rpc(Access::Token, stream::infer));
    let mut routed = HashSet::new();
    for call in calls::all().filter(|call| routed.insert(call.rpc)) {
        let handler = rpc(call.access, move |rpc| ask(call, rpc));
        router = router.route(&format!("/{SERVICE}/{}", call.rpc), handler);
    }
    finish_rpcs(router, gateway, "the gateway has no such call")
}

async fn ask(mut call: &'static Call, rpc: Rpc) -> Result<Response, Failure> {
    let Rpc { gateway, client, mut messages } = rpc;
    let max_bytes = if call.access == Access::Admin { usize::MAX } else { MAX_QUESTION_BYTES };
    let Upload { body, mut permit, .. } = messages.request(&gateway, max_bytes).await?;
    let request = json::decode(call.request, &body).map_err(Failure::bad_request)?;
    let names = Names::new(|key| request.get_field_by_name(key)?.as_str().map(String::from))?;
    if request.has_field_by_name("settings") {
        call = call.with_settings();
        gateway.args.check_access(call.access, &client.headers)?;
    }
    let question =
        Question { protocol: Protocol::Grpc, body, ..Question::new(call, names, client) };
    let answer = gateway.ask(question, &mut permit).await?;
    frames::single(end_to_end(&answer.headers), vec![answer.body], answer.trailers, permit)
}

async fn infer(mut rpc: Rpc) -> Result<Response, Failure> {
    let Upload { body, mut permit, .. } = rpc.messages.request(&rpc.gateway, usize::MAX).await?;
    permit.take_turn().await?;
    let (names, mut request) = request(&rpc.gateway, &body, &mut permit)?;
    let answer = Inference::new(&rpc.gateway, &names, &rpc.client)
        .call(&mut request, Some(&body), &mut permit)
        .await?;
    let message = response(&answer, &request, &mut permit)?;
    frames::single(end_to_end(&answer.headers), message, answer.trailers, permit)
}

/// Decodes a request. That is done even for a gRPC backend, which might change a value that its datatype can't hold.
pub(super) fn request(
    gateway: &Gateway,
    body: &Bytes,
    permit: &mut Permit,
) -> Result<(Names, Message<'static>), Failure> {
    let request = work(tensors::is_light(body), || tensors::decode(body, None, permit))?;
    gateway.args.check_shared_memory(&request)?;
    let text = |key| request.fields.get(key).and_then(Value::as_str).unwrap_or_default();
    Ok((Names::of_model(text("model_name"), text("model_version"))?, request))
}

pub(super) fn response(
    answer: &Answer,
    request: &Message<'_>,
    permit: &mut Permit,
) -> Result<Vec<Bytes>, Failure> {
    if answer.protocol == Protocol::Grpc {
        return Ok(vec![answer.body.clone()]);
    }
    let response = infer::decode(answer, request, permit)?;
    work(infer::is_light(&response), || tensors::encode(&response, permit))
}
