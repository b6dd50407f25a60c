//! Which replicas are up, and so whether the gateway is ready.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use axum::http::{HeaderMap, StatusCode};
use futures_util::future::{join_all, try_join_all};
use tensorwire_gateway::Bounds;
use tokio::time::{sleep, timeout};

use super::{Answer, Group, Question, Replica, translate};
use crate::client::Client;
use crate::failure::Failure;
use crate::names::Names;
use crate::{Gateway, Protocol, calls};

const PROBE_INTERVAL: Duration = Duration::from_secs(1);
const PROBE_TIMEOUT: Duration = Duration::from_secs(3);

impl Gateway {
    /// The gateway is ready if each group has a replica that is.
    pub async fn check_ready(&self, client: Client) -> Result<(), Failure> {
        let unavailable = |cause: String| Failure::new(StatusCode::SERVICE_UNAVAILABLE, cause);
        if self.stopping.is_cancelled() {
            return Err(unavailable("the gateway is stopping".into()));
        }
        let question = Question::new(&calls::READY, Names::default(), client);
        let ask = async |group: &Group| group.ask_any(&question, &mut self.bounds.permit()).await;
        match try_join_all(self.backends.groups.iter().map(ask)).await {
            Ok(_) => Ok(()),
            Err(failure) if matches!(failure.status().as_u16(), 502 | 504) => {
                Err(unavailable(failure.error.to_string()))
            }
            Err(failure) => Err(failure),
        }
    }

    pub(super) async fn answer_readiness(&self, question: Question) -> Result<Answer, Failure> {
        let readiness = self.check_ready(question.client).await;
        let body = match question.protocol {
            Protocol::Grpc => translate::truth(readiness.is_ok()),
            Protocol::Http => readiness.map(|()| Bytes::new())?,
        };
        Ok(Answer::new(question.protocol, HeaderMap::new(), body))
    }
}

/// Keeps track of which replicas are up, where there is a choice.
pub async fn watch(gateway: Arc<Gateway>) {
    let groups = gateway.backends.groups.iter().filter(|group| group.replicas.len() > 1);
    let replicas = groups.flat_map(|group| &group.replicas);
    let probes = Vec::from_iter(replicas.map(|replica| probe(replica, &gateway.bounds)));
    join_all(probes).await;
}

async fn probe(replica: &Replica, bounds: &Bounds) {
    let question = Question::new(&calls::READY, Names::default(), Client::default());
    loop {
        let answer = timeout(PROBE_TIMEOUT, replica.ask(&question, &mut bounds.permit())).await;
        replica.set_up(match answer {
            Ok(Ok(_)) => true,
            // A server that wants a client's token, or lacks the route, is still there.
            Ok(Err(failure)) => {
                failure.status() == 401 || failure.is_denial() || failure.is_absence()
            }
            Err(_) => false,
        });
        sleep(PROBE_INTERVAL).await;
    }
}
