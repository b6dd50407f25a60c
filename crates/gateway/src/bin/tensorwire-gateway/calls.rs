//! The calls besides inference that pass to a backend, in both protocols. No other ever does.

use axum::http::Method;

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    /// It needs no token.
    Public,
    Reading,
    /// It changes the server.
    Admin,
}

/// How gRPC's response goes with HTTP's. The names are those of `proto/calls.proto`.
#[derive(Clone, Copy, PartialEq)]
pub enum Response {
    /// A `Truth`, which HTTP tells by its status.
    Truth,
    Message(&'static str),
    /// A message whose one field is HTTP's whole body.
    Wrapped(&'static str, &'static str),
    /// The forms differ more, so the backend must speak the client's protocol.
    Untranslated,
}

pub struct Call {
    pub rpc: &'static str,
    pub request: &'static str,
    pub response: Response,
    pub access: Access,
    pub method: Method,
    pub routes: &'static [&'static str],
}

/// The routes of a model that have this end.
macro_rules! of_model {
    ($end:literal $(, $other:literal)?) => {
        &[concat!("/v2/models/{name}", $end), concat!("/v2/models/{name}/versions/{version}", $end) $(, $other)?]
    };
}

pub const INFER: &[&str] = of_model!("/infer");
/// These have no gRPC form, and their answers may come bit by bit.
pub const GENERATE: [&[&str]; 2] = [of_model!("/generate"), of_model!("/generate_stream")];

const fn get(
    rpc: &'static str,
    request: &'static str,
    response: Response,
    routes: &'static [&'static str],
) -> Call {
    Call { rpc, request, response, access: Access::Reading, method: Method::GET, routes }
}

const fn admin(
    rpc: &'static str,
    request: &'static str,
    response: Response,
    routes: &'static [&'static str],
) -> Call {
    Call { rpc, request, response, access: Access::Admin, method: Method::POST, routes }
}

const fn health(rpc: &'static str, routes: &'static [&'static str]) -> Call {
    Call {
        rpc,
        request: "Nothing",
        response: Response::Truth,
        access: Access::Public,
        method: Method::GET,
        routes,
    }
}

pub static READY: Call = health("ServerReady", &["/v2/health/ready", "/readyz"]);
pub static SERVER: Call =
    get("ServerMetadata", "Nothing", Response::Message("Server"), &["/v2", "/v2/"]);
pub static METADATA: Call =
    get("ModelMetadata", "OfModel", Response::Message("Model"), of_model!(""));
pub static CONFIG: Call = get(
    "ModelConfig",
    "OfModel",
    Response::Wrapped("WrappedConfig", "config"),
    of_model!("/config"),
);

#[rustfmt::skip]
static OTHERS: [Call; 16] = {
    use Response::{Message, Truth, Untranslated, Wrapped};
    const TRACE: &[&str] = &["/v2/trace/setting", "/v2/models/{name}/trace/setting"];
    [
        health("ServerLive", &["/v2/health/live"]),
        get("ModelReady", "OfModel", Truth, of_model!("/ready")),
        get("ModelStatistics", "OfModel", Message("Statistics"), of_model!("/stats", "/v2/models/stats")),
        Call {
            rpc: "RepositoryIndex", request: "IndexQuery", response: Wrapped("WrappedIndex", "models"),
            access: Access::Reading, method: Method::POST, routes: &["/v2/repository/index"],
        },
        admin("RepositoryModelLoad", "OfRepository", Untranslated, &["/v2/repository/models/{name}/load"]),
        admin("RepositoryModelUnload", "OfRepository", Untranslated, &["/v2/repository/models/{name}/unload"]),
        get("SystemSharedMemoryStatus", "OfRegion", Untranslated,
            &["/v2/systemsharedmemory/status", "/v2/systemsharedmemory/region/{region}/status"]),
        admin("SystemSharedMemoryRegister", "NewRegion", Message("Nothing"),
            &["/v2/systemsharedmemory/region/{region}/register"]),
        admin("SystemSharedMemoryUnregister", "OfRegion", Message("Nothing"),
            &["/v2/systemsharedmemory/unregister", "/v2/systemsharedmemory/region/{region}/unregister"]),
        get("CudaSharedMemoryStatus", "OfRegion", Untranslated,
            &["/v2/cudasharedmemory/status", "/v2/cudasharedmemory/region/{region}/status"]),
        admin("CudaSharedMemoryRegister", "OfRegion", Untranslated, &["/v2/cudasharedmemory/region/{region}/register"]),
        admin("CudaSharedMemoryUnregister", "OfRegion", Message("Nothing"),
            &["/v2/cudasharedmemory/unregister", "/v2/cudasharedmemory/region/{region}/unregister"]),
        // gRPC reads and changes settings with one call.
        get("TraceSetting", "Settings", Untranslated, TRACE),
        admin("TraceSetting", "Settings", Untranslated, TRACE),
        get("LogSettings", "Settings", Untranslated, &["/v2/logging"]),
        admin("LogSettings", "Settings", Untranslated, &["/v2/logging"]),
    ]
};

pub fn all() -> impl DoubleEndedIterator<Item = &'static Call> {
    [&READY, &SERVER, &METADATA, &CONFIG].into_iter().chain(&OTHERS)
}
