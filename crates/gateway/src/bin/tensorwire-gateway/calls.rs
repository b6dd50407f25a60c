//! The calls besides inference that pass to a backend, in both protocols. No other ever does.

use axum::http::Method;

/// Who may make a call.
#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    /// It needs no token, so that probes can make it.
    Public,
    /// It needs the token, if there is one.
    Token,
    /// It needs `--allow-admin` too.
    Admin,
}

/// What a call does to a server. One that does anything goes to every replica.
#[derive(Clone, Copy)]
pub enum Effect {
    Nothing,
    /// A server can take it twice.
    Change,
    /// A server may refuse it with 404, if it has no such thing.
    Removal,
    /// A server refuses it the second time. This other call tells whether it has happened.
    Registration(&'static Call),
}

/// How gRPC's response goes with HTTP's. The names are those of `proto/calls.proto`.
#[derive(Clone, Copy, PartialEq)]
pub enum Response {
    /// Only its success counts.
    Empty,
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
    /// The name of gRPC's request in `proto/calls.proto`.
    pub request: &'static str,
    pub response: Response,
    pub access: Access,
    pub effect: Effect,
    pub method: Method,
    pub routes: &'static [&'static str],
}

impl Call {
    const fn reading(
        rpc: &'static str,
        request: &'static str,
        response: Response,
        routes: &'static [&'static str],
    ) -> Self {
        let (access, effect, method) = (Access::Token, Effect::Nothing, Method::GET);
        Self { rpc, request, response, access, effect, method, routes }
    }

    const fn changing(
        rpc: &'static str,
        request: &'static str,
        response: Response,
        routes: &'static [&'static str],
    ) -> Self {
        let (access, effect, method) = (Access::Admin, Effect::Change, Method::POST);
        Self { rpc, request, response, access, effect, method, routes }
    }

    const fn access(mut self, access: Access) -> Self {
        self.access = access;
        self
    }

    const fn effect(mut self, effect: Effect) -> Self {
        self.effect = effect;
        self
    }

    pub fn changes_the_server(&self) -> bool {
        !matches!(self.effect, Effect::Nothing)
    }

    /// gRPC reads and changes settings with one call, for which the table has two rows. This gives the
    /// row that changes them.
    pub fn with_settings(&'static self) -> &'static Self {
        all().find(|call| call.rpc == self.rpc && call.changes_the_server()).unwrap_or(self)
    }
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

#[rustfmt::skip]
mod table {
    use super::Access::{Admin, Public, Token};
    use super::Effect::{self, Registration, Removal};
    use super::Response::{Empty, Message, Truth, Untranslated, Wrapped};
    use super::{Call, Method};

    const TRACE: &[&str] = &["/v2/trace/setting", "/v2/models/{name}/trace/setting"];

    pub static READY: Call =
        Call::reading("ServerReady", "Nothing", Truth, &["/v2/health/ready", "/readyz"]).access(Public);
    pub static MODEL_READY: Call = Call::reading("ModelReady", "OfModel", Truth, of_model!("/ready")).access(Public);
    pub static SERVER: Call = Call::reading("ServerMetadata", "Nothing", Message("Server"), &["/v2", "/v2/"]);
    pub static METADATA: Call = Call::reading("ModelMetadata", "OfModel", Message("Model"), of_model!(""));
    pub static CONFIG: Call =
        Call::reading("ModelConfig", "OfModel", Wrapped("WrappedConfig", "config"), of_model!("/config"));

    // Whoever knows a region's name can read and write it through a model.
    static REGIONS: Call = Call::reading("SystemSharedMemoryStatus", "OfRegion", Untranslated,
        &["/v2/systemsharedmemory/status", "/v2/systemsharedmemory/region/{region}/status"]).access(Admin);
    static CUDA_REGIONS: Call = Call::reading("CudaSharedMemoryStatus", "OfRegion", Untranslated,
        &["/v2/cudasharedmemory/status", "/v2/cudasharedmemory/region/{region}/status"]).access(Admin);

    static OTHERS: [Call; 13] = [
        Call::reading("ServerLive", "Nothing", Truth, &["/v2/health/live"]).access(Public),
        Call::reading("ModelStatistics", "OfModel", Message("Statistics"), of_model!("/stats", "/v2/models/stats")),
        Call::reading("TraceSetting", "TraceSettings", Message("TraceSettings"), TRACE),
        Call::reading("LogSettings", "LogSettings", Message("LogSettings"), &["/v2/logging"]),
        Call {
            rpc: "RepositoryIndex", request: "IndexQuery", response: Wrapped("WrappedIndex", "models"),
            access: Token, effect: Effect::Nothing, method: Method::POST, routes: &["/v2/repository/index"],
        },

        Call::changing("TraceSetting", "TraceSettings", Message("TraceSettings"), TRACE),
        Call::changing("LogSettings", "LogSettings", Message("LogSettings"), &["/v2/logging"]),
        Call::changing("RepositoryModelLoad", "OfRepository", Empty, &["/v2/repository/models/{name}/load"]),
        Call::changing("RepositoryModelUnload", "OfRepository", Empty, &["/v2/repository/models/{name}/unload"])
            .effect(Removal),
        Call::changing("SystemSharedMemoryRegister", "NewRegion", Empty,
            &["/v2/systemsharedmemory/region/{region}/register"]).effect(Registration(&REGIONS)),
        Call::changing("SystemSharedMemoryUnregister", "OfRegion", Empty,
            &["/v2/systemsharedmemory/unregister", "/v2/systemsharedmemory/region/{region}/unregister"]),
        Call::changing("CudaSharedMemoryRegister", "NewCudaRegion", Empty,
            &["/v2/cudasharedmemory/region/{region}/register"]).effect(Registration(&CUDA_REGIONS)),
        Call::changing("CudaSharedMemoryUnregister", "OfRegion", Empty,
            &["/v2/cudasharedmemory/unregister", "/v2/cudasharedmemory/region/{region}/unregister"]),
    ];

    /// Of two rows for one gRPC call, the one that reads comes first.
    pub fn all() -> impl Iterator<Item = &'static Call> {
        [&READY, &MODEL_READY, &SERVER, &METADATA, &CONFIG, &REGIONS, &CUDA_REGIONS].into_iter().chain(&OTHERS)
    }
}

pub use table::{CONFIG, METADATA, MODEL_READY, READY, SERVER, all};

#[cfg(test)]
mod tests {
    use axum::body::Bytes;

    use super::*;
    use crate::grpc::json::to_json;

    #[test]
    fn every_message_is_in_the_schema() {
        for call in all() {
            to_json(call.request, &Bytes::new()).unwrap();
            if let Response::Message(kind) | Response::Wrapped(kind, _) = call.response {
                to_json(kind, &Bytes::new()).unwrap();
            }
        }
    }

    #[test]
    fn changes_and_shared_memory_are_for_admins_and_only_probes_are_public() {
        for call in all() {
            let is_guarded = call.changes_the_server() || call.rpc.contains("SharedMemory");
            assert_eq!(call.access == Access::Admin, is_guarded, "{}", call.rpc);
            assert_eq!(call.access == Access::Public, call.response == Response::Truth);
        }
    }

    #[test]
    fn every_change_can_go_to_a_replica_of_the_other_protocol() {
        let mut changes = all().filter(|call| call.changes_the_server());
        assert!(changes.all(|call| call.response != Response::Untranslated));
    }
}
