//! What each listener serves.

pub mod flight;
pub mod grpc;
pub mod http;
mod outputs;
mod stream;

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::map_request;
use axum::response::Response;
use axum::routing::{MethodRouter, post};
use http_body_util::BodyExt;

use crate::calls::Access;
use crate::failure::Failure;
use crate::grpc::frames::{Messages, refusal};
use crate::{Gateway, observe};

type Shared = State<Arc<Gateway>>;

/// A gRPC call that has begun.
struct Rpc {
    gateway: Arc<Gateway>,
    /// The client's metadata.
    client: HeaderMap,
    messages: Messages,
}

fn rpc<F>(
    access: Access,
    handler: impl Fn(Rpc) -> F + Clone + Send + Sync + 'static,
) -> MethodRouter<Arc<Gateway>>
where
    F: Future<Output = Result<Response, Failure>> + Send,
{
    post(move |State(gateway): Shared, request: Request| async move {
        let (head, body) = request.into_parts();
        let answer = async {
            (access != Access::Public).then(|| gateway.check_token(&head.headers)).transpose()?;
            let place = Arc::clone(&gateway.grpc_calls).try_acquire_owned();
            let place = place.map_err(|_| {
                Failure::new(StatusCode::TOO_MANY_REQUESTS, "the gateway has too many open calls")
            })?;
            let messages = Messages::new(&head.headers, body);
            let response = handler(Rpc { gateway, client: head.headers, messages }).await?;
            let keeping_the_place = move |frame| {
                let _place = &place;
                frame
            };
            Ok(response.map(|body| Body::new(body.map_frame(keeping_the_place))))
        };
        answer.await.unwrap_or_else(refusal)
    })
}

fn finish_rpcs(
    router: Router<Arc<Gateway>>,
    gateway: &Arc<Gateway>,
    otherwise: &'static str,
) -> Router {
    router
        .fallback(
            move || async move { refusal(Failure::new(StatusCode::NOT_IMPLEMENTED, otherwise)) },
        )
        .layer(map_request(observe::note_route))
        .with_state(Arc::clone(gateway))
}
