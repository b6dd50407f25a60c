//! What each listener serves.

mod answers;
pub mod flight;
pub mod grpc;
mod health;
pub mod http;
mod stream;

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::middleware::map_request;
use axum::response::Response;
use axum::routing::{MethodRouter, post};
use http_body_util::BodyExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::calls::Access;
use crate::client::Client;
use crate::failure::Failure;
use crate::grpc::frames::{Messages, refusal};
use crate::{Gateway, observe};

const SPARE_PLACES: usize = 16;

type Shared = State<Arc<Gateway>>;

/// HTTP/2 buffers a window for each open gRPC call, so their number is bounded.
pub struct Places {
    usual: Arc<Semaphore>,
    /// For probes, since Kubernetes would restart a gateway that refused them when it is busy.
    spare: Arc<Semaphore>,
}

impl Places {
    pub fn new(count: usize) -> Self {
        Self { usual: Semaphore::new(count).into(), spare: Semaphore::new(SPARE_PLACES).into() }
    }

    fn take(&self, access: Access) -> Result<OwnedSemaphorePermit, Failure> {
        let mut place = Arc::clone(&self.usual).try_acquire_owned();
        if place.is_err() && access == Access::Public {
            place = Arc::clone(&self.spare).try_acquire_owned();
        }
        let message = "the gateway has too many open calls";
        place.map_err(|_| Failure::new(StatusCode::TOO_MANY_REQUESTS, message))
    }
}

/// A gRPC call that has begun.
struct Rpc {
    gateway: Arc<Gateway>,
    client: Client,
    messages: Messages,
}

/// The route of a gRPC call.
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
            gateway.args.check_access(access, &head.headers)?;
            let place = gateway.grpc_places.take(access)?;
            let messages = Messages::new(&head.headers, body);
            let client = Client::over_grpc(head.headers)?;
            let deadline = client.deadline;
            let response = deadline.keep(handler(Rpc { gateway, client, messages })).await?;
            let keeping_the_place = move |frame| {
                let _place = &place;
                frame
            };
            Ok(response.map(|body| Body::new(body.map_frame(keeping_the_place))))
        };
        answer.await.unwrap_or_else(refusal)
    })
}

/// Adds what every gRPC listener has. Any other call is refused with the message `otherwise`.
fn finish_rpcs(
    router: Router<Arc<Gateway>>,
    gateway: &Arc<Gateway>,
    otherwise: &'static str,
) -> Router {
    router
        .route(health::ROUTE, rpc(Access::Public, health::check))
        .fallback(
            move || async move { refusal(Failure::new(StatusCode::NOT_IMPLEMENTED, otherwise)) },
        )
        .layer(map_request(observe::note_route))
        .with_state(Arc::clone(gateway))
}
