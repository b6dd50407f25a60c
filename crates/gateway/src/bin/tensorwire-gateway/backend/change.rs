//! Calls that change a server. Each goes to every replica, since they must all stay alike.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use axum::body::Bytes;
use axum::http::StatusCode;
use tensorwire_gateway::Permit;
use tokio::sync::{Mutex as Queue, OwnedMutexGuard};
use tokio_util::task::TaskTracker;

use super::{Answer, Backends, Question, Replica, translate};
use crate::calls::{Call, Effect};
use crate::client::Deadline;
use crate::failure::Failure;
use crate::names::Names;
use crate::{Protocol, locked};

#[derive(Default)]
pub struct Changes {
    running: TaskTracker,
    /// Changes of one model or region wait for each other, so that every replica has them in one order.
    queues: Mutex<HashMap<Names, Weak<Queue<()>>>>,
}

impl Changes {
    async fn turn_of(&self, names: &Names) -> OwnedMutexGuard<()> {
        let queue = {
            let mut queues = locked(&self.queues);
            queues.retain(|_, queue| queue.strong_count() > 0);
            let queue = queues.get(names).and_then(Weak::upgrade).unwrap_or_default();
            queues.insert(names.clone(), Arc::downgrade(&queue));
            queue
        };
        queue.lock_owned().await
    }
}

impl Backends {
    /// Once a change has begun it goes on, even if its client hangs up or its deadline passes.
    pub(super) async fn change(
        &self,
        mut question: Question,
        permit: &mut Permit,
    ) -> Result<Answer, Failure> {
        question.client.deadline = Deadline::NONE;
        let targets = self.targets(&question, permit)?;
        let turn = self.changes.turn_of(&question.names).await;
        // The task needs the request's room for as long as it runs, and then gives it back.
        let mut own_permit = std::mem::replace(permit, permit.bounds().permit());
        let metadata = self.metadata.clone();
        let task = self.changes.running.spawn(async move {
            let outcome = change_all(&question, targets, &mut own_permit).await;
            metadata.forget(&question.names.model);
            drop(turn);
            (outcome, own_permit)
        });
        let failed = |_| Failure::new(StatusCode::INTERNAL_SERVER_ERROR, "the gateway has failed");
        let outcome;
        (outcome, *permit) = task.await.map_err(failed)?;
        outcome
    }

    /// Waits for the changes that have begun.
    pub async fn finish_changes(&self) {
        self.changes.running.close();
        self.changes.running.wait().await;
    }

    /// Replicas of the client's protocol come first, so that it gets an answer that needed no translation.
    /// A request that can't be translated is refused here, before it has changed anything.
    fn targets(&self, question: &Question, permit: &mut Permit) -> Result<Vec<Target>, Failure> {
        let of_model = std::slice::from_ref(self.of_model(&question.names.model)?);
        let groups = if question.names.model.is_empty() { &self.groups } else { of_model };
        let mut targets = Vec::new();
        for protocol in [question.protocol, question.protocol.other()] {
            let all = groups.iter().flat_map(|group| &group.replicas);
            let replicas = Vec::from_iter(all.filter(|replica| replica.protocol == protocol));
            if !replicas.is_empty() {
                let body = translate::request(question, protocol, permit)?;
                let target = |replica| Target { replica: Arc::clone(replica), body: body.clone() };
                targets.extend(replicas.into_iter().map(target));
            }
        }
        Ok(targets)
    }
}

/// A replica, and the request in its protocol.
struct Target {
    replica: Arc<Replica>,
    body: Bytes,
}

/// It changes one replica at a time, so that the others go on serving.
async fn change_all(
    question: &Question,
    targets: Vec<Target>,
    permit: &mut Permit,
) -> Result<Answer, Failure> {
    // One server may stand under several URLs, as with its two ports, and takes a region only once.
    // A replica that lacked the region at first, and has it when its turn comes, is such a one.
    let status = match question.call.effect {
        Effect::Registration(status) if targets.len() > 1 => Some(status),
        _ => None,
    };
    let mut had_region = Vec::new();
    for target in &targets {
        had_region.push(has_region(&target.replica, status, question, permit).await);
    }
    // From here on, a lack of memory must not keep the change from some replica.
    permit.commit();
    let (count, mut outcomes) = (targets.len(), Vec::new());
    for (Target { replica, body }, had_it) in targets.into_iter().zip(had_region) {
        if had_it == Some(false)
            && has_region(&replica, status, question, permit).await == Some(true)
        {
            continue;
        }
        let outcome = replica.ask_with(question, body, permit).await;
        if let Err(failure) = &outcome {
            question.client.log(format_args!("{} is not changed: {failure:?}", replica.url));
        }
        outcomes.push(outcome);
    }
    verdict(question.call, count, outcomes)
}

/// Whether the replica has the question's region, if there is a `status` call and the replica tells.
async fn has_region(
    replica: &Replica,
    status: Option<&'static Call>,
    question: &Question,
    permit: &mut Permit,
) -> Option<bool> {
    let mut status = Question::new(status?, question.names.clone(), question.client.clone());
    if replica.protocol == Protocol::Grpc {
        status.body = translate::grpc_request(&status).ok()?;
        status.protocol = Protocol::Grpc;
    }
    match replica.ask(&status, permit).await {
        Ok(_) => Some(true),
        Err(failure) => matches!(failure.status().as_u16(), 400 | 404).then_some(false),
    }
}

/// The one answer for a change of `count` replicas.
fn verdict(
    call: &Call,
    count: usize,
    outcomes: Vec<Result<Answer, Failure>>,
) -> Result<Answer, Failure> {
    let (mut answer, mut failures) = (None, Vec::new());
    for outcome in outcomes {
        match outcome {
            Ok(own) => answer = answer.or(Some(own)),
            Err(failure) => failures.push(failure),
        }
    }
    if answer.is_some() && matches!(call.effect, Effect::Removal) {
        failures.retain(|failure| failure.status() != StatusCode::NOT_FOUND);
    }
    let changed = count - failures.len();
    match (answer, failures.into_iter().next()) {
        (Some(answer), None) => Ok(answer),
        (Some(_), Some(failure)) => {
            Err(failure.within(format_args!("only {changed} of {count} replicas made the change")))
        }
        (None, Some(failure)) => Err(failure),
        (None, None) => Err(Failure::new(StatusCode::CONFLICT, "the region is already registered")),
    }
}

#[cfg(test)]
mod tests {
    use axum::http::HeaderMap;
    use futures_util::FutureExt;

    use super::*;
    use crate::calls;

    fn verdict_on(rpc: &str, statuses: &[u16]) -> String {
        let outcome = |status: &u16| match status {
            200 => Ok(Answer::new(Protocol::Http, HeaderMap::new(), Bytes::new())),
            _ => Err(Failure::new(StatusCode::from_u16(*status).unwrap(), "no")),
        };
        let call = calls::all().find(|call| call.rpc == rpc).unwrap();
        match verdict(call, statuses.len(), statuses.iter().map(outcome).collect()) {
            Ok(_) => "200".into(),
            Err(failure) => format!("{failure:?}"),
        }
    }

    #[test]
    fn a_change_succeeds_only_if_every_replica_is_as_wanted() {
        let (load, unload) = ("RepositoryModelLoad", "RepositoryModelUnload");
        assert_eq!(verdict_on(load, &[200, 200]), "200");
        assert_eq!(verdict_on(load, &[400, 502]), "400: no");
        assert_eq!(
            verdict_on(load, &[200, 404, 200]),
            "404: only 2 of 3 replicas made the change: no"
        );
        assert_eq!(verdict_on(unload, &[200, 404]), "200");
        assert_eq!(verdict_on(unload, &[404, 404]), "404: no");
    }

    #[tokio::test]
    async fn only_changes_of_the_same_model_wait_for_each_other() {
        let changes = Changes::default();
        let turn = |model| changes.turn_of(&Names::of_model(model, "").unwrap()).now_or_never();
        let first = turn("a").unwrap();
        assert!(turn("a").is_none() && turn("b").is_some());
        drop(first);
        assert!(turn("a").is_some());
    }
}
