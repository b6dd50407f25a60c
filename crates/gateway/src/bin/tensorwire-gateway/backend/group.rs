//! Which replica gets a request.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::Value;
use tensorwire::bridge::kserve::Message;

use super::Replica;
use crate::Protocol;
use crate::failure::Failure;

/// The replicas that serve the same models.
pub struct Group {
    pub(super) models: Option<glob::Pattern>,
    /// They are sorted by their URLs, so that the order of the options doesn't move a sequence.
    pub(super) replicas: Vec<Arc<Replica>>,
    turns: AtomicUsize,
}

impl Group {
    pub(super) fn new(models: Option<glob::Pattern>, first: Replica) -> Self {
        Self { models, replicas: vec![Arc::new(first)], turns: AtomicUsize::new(0) }
    }

    pub(super) fn add(&mut self, replica: Replica) {
        self.replicas.push(Arc::new(replica));
        self.replicas.sort_by_cached_key(|replica| replica.url.to_string());
    }

    /// The replicas in the order in which to try them, which starts with another one each time.
    pub fn in_turn(&self, preferred: Option<Protocol>) -> Vec<&Arc<Replica>> {
        self.in_order(self.turns.fetch_add(1, Ordering::Relaxed), preferred)
    }

    /// Those that are up come first, and of those the ones of the `preferred` protocol. While none
    /// goes up or down, one `turn` always gives the same order.
    pub fn in_order(&self, turn: usize, preferred: Option<Protocol>) -> Vec<&Arc<Replica>> {
        let mut replicas = Vec::from_iter(&self.replicas);
        replicas.rotate_left(turn % self.replicas.len());
        replicas.sort_by_cached_key(|replica| {
            let is_preferred = preferred.is_none_or(|protocol| protocol == replica.protocol);
            (!replica.is_up(), !is_preferred)
        });
        replicas
    }

    /// The only replica that may get a step of this sequence, be it up or down. Another may still hold
    /// an older sequence of the same id, and would go on from that. The choice rests on nothing but the
    /// id and the URLs, so all gateways make the same, also after a restart.
    fn home_of(&self, sequence: Sequence) -> &Arc<Replica> {
        // Only gRPC can take every kind of step, such as one that has many answers.
        let speaks_grpc = |replica: &&Arc<Replica>| replica.protocol == Protocol::Grpc;
        let mut homes = Vec::from_iter(self.replicas.iter().filter(speaks_grpc));
        if homes.is_empty() {
            homes.extend(&self.replicas);
        }
        homes[sequence.hash as usize % homes.len()]
    }
}

/// The replicas that an inference may go to, of which it tries one at a time.
pub struct Route<'g> {
    replica: &'g Arc<Replica>,
    others: std::vec::IntoIter<&'g Arc<Replica>>,
    is_sequence: bool,
}

impl<'g> Route<'g> {
    /// `order` gives the group's replicas, for a request that is in no sequence.
    pub fn of(
        request: &Message<'_>,
        group: &'g Group,
        order: impl FnOnce() -> Vec<&'g Arc<Replica>>,
    ) -> Self {
        let sequence = Sequence::of(request);
        let mut others = sequence.map_or_else(order, |sequence| vec![group.home_of(sequence)]);
        Self {
            replica: others.remove(0),
            others: others.into_iter(),
            is_sequence: sequence.is_some(),
        }
    }

    pub fn replica(&self) -> &'g Arc<Replica> {
        self.replica
    }

    pub fn has_others(&self) -> bool {
        self.others.len() > 0
    }

    /// Goes to the next replica, or gives the failure back if the request must end with it.
    pub fn move_on(&mut self, failure: Failure) -> Result<(), Failure> {
        if self.is_sequence && failure.is_unsent {
            return Err(
                failure.within("the step was not run, since only one replica has its sequence")
            );
        }
        // These are the statuses of a replica that is stopping, has unloaded the model, or has a full queue.
        let is_refusal = matches!(failure.status().as_u16(), 404 | 503);
        match self.others.next() {
            Some(next) if failure.is_unsent || is_refusal => self.replica = next,
            _ => return Err(failure),
        }
        Ok(())
    }
}

/// Requests with the same `sequence_id`, for which a model keeps state.
#[derive(Clone, Copy)]
pub struct Sequence {
    hash: u32,
}

impl Sequence {
    /// Triton takes an id of 0, or an empty one, as none.
    pub fn of(request: &Message<'_>) -> Option<Self> {
        let id = request.fields.get("parameters")?.get("sequence_id")?;
        if id.is_null() || *id == 0 || *id == "" {
            return None;
        }
        // The standard library's hash may change with the compiler.
        let mut crc = flate2::Crc::new();
        crc.update(Value::to_string(id).as_bytes());
        Some(Self { hash: crc.sum() })
    }
}

#[cfg(test)]
mod tests {
    use axum::http::StatusCode;
    use serde_json::json;

    use super::*;
    use crate::backend::Backends;
    use crate::testing::args;

    fn group(urls: &str) -> Group {
        Backends::new(&args(urls)).unwrap().groups.remove(0)
    }

    fn request(id: Value) -> Message<'static> {
        let mut request = Message::request([]);
        request.fields.insert("parameters".into(), json!({"sequence_id": id}));
        request
    }

    fn sequence(id: Value) -> Option<Sequence> {
        Sequence::of(&request(id))
    }

    fn hosts<'r>(replicas: impl IntoIterator<Item = &'r Arc<Replica>>) -> String {
        replicas.into_iter().filter_map(|replica| replica.url.host()).collect()
    }

    fn homes(group: &Group) -> String {
        hosts((1..=12).map(|id| group.home_of(sequence(json!(id)).unwrap())))
    }

    #[test]
    fn replicas_take_turns_and_one_that_is_down_comes_last() {
        let group = group("http://a,http://b,http://c");
        assert_eq!([(); 3].map(|()| hosts(group.in_turn(None))), ["abc", "bca", "cab"]);
        group.replicas[0].set_up(false);
        assert_eq!(hosts(group.in_turn(None)), "bca");
    }

    /// Other homes would break the open sequences during an upgrade.
    #[test]
    fn a_sequences_home_is_fixed_whatever_is_down() {
        for urls in
            ["http://a,http://b", "http://b,http://a", "http://a,grpc://b,grpc://a,http://b"]
        {
            let group = group(urls);
            assert_eq!(homes(&group), "bbbaaaabbbbb");
            group.replicas[0].set_up(false);
            assert_eq!(homes(&group), "bbbaaaabbbbb");
        }
    }

    #[test]
    fn only_a_request_that_has_not_run_and_is_in_no_sequence_moves_on() {
        let group = group("http://a,http://b");
        let moves_on = |id: u8, failure| {
            let mut route = Route::of(&request(json!(id)), &group, || group.in_turn(None));
            route.move_on(failure).is_ok()
        };
        let failed = || Failure::bad_gateway("has failed");
        let full = || Failure::new(StatusCode::SERVICE_UNAVAILABLE, "the queue is full");
        assert!(moves_on(0, failed().unsent()) && moves_on(0, full()) && !moves_on(0, failed()));
        assert!(!moves_on(7, failed().unsent()) && !moves_on(7, full()));
    }

    #[test]
    fn an_empty_id_is_no_sequence() {
        assert!([json!(0), json!(""), Value::Null].into_iter().all(|id| sequence(id).is_none()));
        assert!([json!("0"), json!(u64::MAX)].into_iter().all(|id| sequence(id).is_some()));
    }
}
