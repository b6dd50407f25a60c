//! The model servers. Nothing else is ever reached: no redirect is followed, and no proxy is used.

mod ask;
mod cache;
mod pool;
mod replica;

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

pub use ask::{Question, watch};
use axum::http::StatusCode;
pub use replica::{Answer, Replica};
use serde_json::Value;
use tensorwire::bridge::kserve::Message;

use crate::Protocol;
use crate::args::Args;
use crate::failure::Failure;

pub struct Backends {
    /// Those with a glob come first, in their order.
    groups: Vec<Group>,
    cache: cache::Cache,
}

/// The replicas that serve the same models.
pub struct Group {
    models: Option<glob::Pattern>,
    replicas: Vec<Arc<Replica>>,
    turns: AtomicUsize,
}

impl Backends {
    pub fn new(args: &Args) -> anyhow::Result<Self> {
        let mut groups: Vec<Group> = Vec::new();
        for backend in &args.backend {
            let replica = Arc::new(Replica::new(&backend.url, args)?);
            match groups.iter_mut().find(|group| group.models == backend.models) {
                Some(group) => group.replicas.push(replica),
                None => groups.push(Group {
                    models: backend.models.clone(),
                    replicas: vec![replica],
                    turns: 0.into(),
                }),
            }
        }
        groups.sort_by_key(|group| group.models.is_none());
        Ok(Self { groups, cache: cache::Cache::default() })
    }

    /// What is about no model goes to the backend that has no glob, or else to the last.
    pub fn of_model(&self, model: &str) -> Result<&Group, Failure> {
        let serves = |group: &&Group| group.models.as_ref().is_none_or(|glob| glob.matches(model));
        let group =
            if model.is_empty() { self.groups.last() } else { self.groups.iter().find(serves) };
        group.ok_or_else(|| {
            let message = if self.groups.is_empty() {
                "the gateway was started without --backend"
            } else {
                "no backend has this model"
            };
            Failure::new(StatusCode::NOT_FOUND, message)
        })
    }
}

impl Group {
    /// The replicas in the order in which to try them: those that are up first, and of those the ones of
    /// the `preferred` protocol. They take turns, but one `key` always gives the same.
    pub fn in_order(&self, key: Option<u64>, preferred: Option<Protocol>) -> Vec<Arc<Replica>> {
        let turn =
            key.map_or_else(|| self.turns.fetch_add(1, Ordering::Relaxed), |key| key as usize);
        let rank = |replica: &Replica| {
            (!replica.is_up(), preferred.is_some_and(|protocol| protocol != replica.protocol))
        };
        let mut ranked: Vec<_> =
            self.replicas.iter().map(|replica| (rank(replica), Arc::clone(replica))).collect();
        ranked.rotate_left(turn % self.replicas.len());
        ranked.sort_by_key(|(rank, _)| *rank);
        ranked.into_iter().map(|(_, replica)| replica).collect()
    }
}

/// The key of a request that is a step of a sequence, whose state lies in one replica.
pub fn sequence_of(request: &Message<'_>) -> Option<u64> {
    let id = request
        .fields
        .get("parameters")?
        .get("sequence_id")
        .filter(|id| **id != 0 && **id != "")?;
    Some(BuildHasherDefault::<DefaultHasher>::default().hash_one(Value::to_string(id)))
}

/// What is left when no replica was even tried.
pub fn none_speaks(protocol: Protocol) -> Failure {
    let scheme = if protocol == Protocol::Grpc { "grpc" } else { "http" };
    Failure::new(StatusCode::NOT_IMPLEMENTED, format!("this call needs a --backend {scheme}://"))
        .unsent()
}
