//! The model servers. Nothing else is ever reached: no redirect is followed, and no proxy is used.

mod answer;
mod ask;
mod change;
mod form;
mod group;
mod metadata;
mod pool;
mod readiness;
mod replica;
mod socket;
mod translate;

pub use answer::Answer;
pub use ask::Question;
use axum::http::StatusCode;
pub use group::{Group, Route, Sequence};
pub use metadata::{Description, LIFETIME};
pub use readiness::watch;
pub use replica::Replica;

use crate::Protocol;
use crate::args::Args;
use crate::failure::Failure;

pub struct Backends {
    /// Those with a glob come first, in their order.
    groups: Vec<Group>,
    metadata: metadata::Cache,
    changes: change::Changes,
}

impl Backends {
    pub fn new(args: &Args) -> anyhow::Result<Self> {
        let mut groups: Vec<Group> = Vec::new();
        for backend in &args.backend {
            let replica = Replica::new(&backend.url, args)?;
            match groups.iter_mut().find(|group| group.models == backend.models) {
                Some(group) => group.add(replica),
                None => groups.push(Group::new(backend.models.clone(), replica)),
            }
        }
        groups.sort_by_key(|group| group.models.is_none());
        Ok(Self { groups, metadata: Default::default(), changes: Default::default() })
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

/// The failure of a call that needs a replica of this protocol, when there is none.
pub fn none_speaks(protocol: Protocol) -> Failure {
    let scheme = if protocol == Protocol::Grpc { "grpc" } else { "http" };
    Failure::new(StatusCode::NOT_IMPLEMENTED, format!("this call needs a --backend {scheme}://"))
        .unsent()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::args;

    #[test]
    fn a_model_goes_to_the_first_glob_that_fits_and_else_to_the_rest() {
        let backends =
            Backends::new(&args("http://rest,a*=http://first,ab=http://second")).unwrap();
        let host = |model| backends.of_model(model).unwrap().replicas[0].url.host().unwrap();
        assert_eq!(["ab", "b", ""].map(host), ["first", "rest", "rest"]);
    }
}
