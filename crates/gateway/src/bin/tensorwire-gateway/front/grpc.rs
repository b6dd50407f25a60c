//! The gRPC service of the Open Inference Protocol.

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

/// Some of these calls need no token. Only a model that is loaded from its request is larger.
const MAX_QUESTION_BYTES: usize = 64 << 10;

pub fn router(gateway: &Arc<Gateway>) -> Router {
    let mut router = Router::new()
        .route(&format!("{SERVICE}/ModelInfer"), rpc(Access::Reading, infer))
        .route(&format!("{SERVICE}/ModelStreamInfer"), rpc(Access::Reading, stream::infer));
    let is_first = |call: &&Call| {
        calls::all()
            .find(|other| other.rpc == call.rpc)
            .is_some_and(|first| std::ptr::eq(first, *call))
    };
    for call in calls::all().filter(is_first) {
        router = router
            .route(&format!("{SERVICE}/{}", call.rpc), rpc(call.access, move |rpc| ask(call, rpc)));
    }
    finish_rpcs(router, gateway, "the gateway has no such call")
}

async fn ask(mut call: &'static Call, mut rpc: Rpc) -> Result<Response, Failure> {
    let is_admin = call.access == Access::Admin && rpc.gateway.args.allow_admin;
    let max_bytes = if is_admin { usize::MAX } else { MAX_QUESTION_BYTES };
    let Upload { body, mut permit, .. } = rpc.messages.request(&rpc.gateway, max_bytes).await?;
    let fields = json::to_json(call.request, &body).map_err(Failure::bad_request)?;
    let names = Names::new(|key| fields[key].as_str().map(String::from))?;
    if fields["settings"].as_array().is_some_and(|settings| !settings.is_empty()) {
        call = calls::all().rfind(|other| other.rpc == call.rpc).unwrap_or(call);
    }
    let question = Question {
        protocol: Protocol::Grpc,
        body: &body,
        ..Question::new(call, &names, &rpc.client)
    };
    let answer = rpc.gateway.ask(question, &mut permit).await?;
    frames::single(end_to_end(&answer.headers), vec![answer.body], answer.trailers, permit)
}

async fn infer(mut rpc: Rpc) -> Result<Response, Failure> {
    let Upload { body, mut permit, .. } = rpc.messages.request(&rpc.gateway, usize::MAX).await?;
    permit.take_turn().await?;
    let (names, mut request) = request(&body, &mut permit)?;
    let answer = Inference::new(&rpc.gateway, &names, &rpc.client)
        .call(&mut request, Some(&body), &mut permit)
        .await?;
    frames::single(
        end_to_end(&answer.headers),
        response(&answer, &request, &mut permit)?,
        answer.trailers,
        permit,
    )
}

/// It is decoded also for a gRPC backend, which might change what doesn't fit its datatype.
pub(super) fn request(
    body: &Bytes,
    permit: &mut Permit,
) -> Result<(Names, Message<'static>), Failure> {
    let request = work(tensors::is_light(body), || tensors::decode(body, None, permit))?;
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
