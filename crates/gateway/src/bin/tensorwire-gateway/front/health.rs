//! `grpc.health.v1`, which Kubernetes and balancers probe. Like Triton, the gateway has only `Check`.

use axum::http::{HeaderMap, StatusCode};
use axum::response::Response;
use prost::Message;
use tensorwire_gateway::Upload;

use super::Rpc;
use crate::failure::Failure;
use crate::grpc::{FLIGHT_SERVICE, SERVICE, frames};

pub const ROUTE: &str = "/grpc.health.v1.Health/Check";
const MAX_REQUEST_BYTES: usize = 1024;
const SERVING: i32 = 1;
const NOT_SERVING: i32 = 2;

#[derive(Message)]
struct Request {
    #[prost(string, tag = 1)]
    service: String,
}

#[derive(Message)]
struct Health {
    #[prost(int32, tag = 1)]
    status: i32,
}

pub(super) async fn check(mut rpc: Rpc) -> Result<Response, Failure> {
    let Upload { body, permit, .. } = rpc.messages.request(&rpc.gateway, MAX_REQUEST_BYTES).await?;
    let request = Request::decode(body).map_err(Failure::bad_request)?;
    let is_serving = match request.service.as_str() {
        // A gateway whose backends are down gains nothing by a restart.
        "liveness" => true,
        "" | "readiness" | SERVICE | FLIGHT_SERVICE => {
            rpc.gateway.check_ready(rpc.client).await.is_ok()
        }
        _ => {
            let message = "the service must be empty, readiness or liveness";
            return Err(Failure::new(StatusCode::NOT_FOUND, message));
        }
    };
    let health = Health { status: if is_serving { SERVING } else { NOT_SERVING } };
    frames::single(HeaderMap::new(), vec![health.encode_to_vec().into()], HeaderMap::new(), permit)
}
