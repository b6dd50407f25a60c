//! Which replicas are up, and so whether the gateway is ready.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use axum::http::{HeaderMap, StatusCode};
use futures_util::StreamExt;
use futures_util::future::{join_all, try_join_all};
use futures_util::stream::FuturesUnordered;
use tensorwire_gateway::Bounds;
use tokio::time::{Instant, sleep};

use super::{Answer, Group, Question, Replica, none_speaks, translate};
use crate::client::Client;
use crate::failure::{Failure, late_after};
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
        let probes = self.backends.groups.iter().map(|group| group.probe(&question, &self.bounds));
        match try_join_all(probes).await {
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

impl Group {
    /// Whether any replica says yes. All are asked at once, so that one that is frozen holds up no other's answer.
    pub(super) async fn probe(
        &self,
        question: &Question,
        bounds: &Bounds,
    ) -> Result<Answer, Failure> {
        let mut probes = FuturesUnordered::new();
        for replica in &self.replicas {
            probes.push(replica.probe(question, bounds));
        }
        let mut no: Option<Result<Answer, Failure>> = None;
        while let Some(outcome) = probes.next().await {
            match (&outcome, &no) {
                (Ok(answer), _) if is_yes(answer) => return outcome,
                // A replica's own no tells more than a failure to reach another.
                (Err(failure), Some(_)) if failure.status().is_server_error() => {}
                _ => no = Some(outcome),
            }
        }
        no.unwrap_or_else(|| Err(none_speaks(question.protocol)))
    }
}

/// Over HTTP any success is a yes, while gRPC says no in a successful answer.
fn is_yes(answer: &Answer) -> bool {
    answer.protocol == Protocol::Http || answer.body == translate::truth(true)
}

impl Replica {
    async fn probe(&self, question: &Question, bounds: &Bounds) -> Result<Answer, Failure> {
        let (deadline, mut permit) = (Instant::now() + PROBE_TIMEOUT, bounds.permit());
        late_after(deadline, "the backend is late", self.ask(question, &mut permit)).await
    }

    /// A replica that denies this client the answer may still have the model, and so doesn't count as lacking it.
    pub async fn lacks_model(&self, names: &Names, client: &Client, bounds: &Bounds) -> bool {
        let question = Question::new(&calls::MODEL_READY, names.clone(), client.clone());
        self.probe(&question, bounds).await.is_err_and(|failure| {
            matches!(failure.status().as_u16(), 400 | 404 | 502..=504) && !failure.is_denial()
        })
    }
}

/// Keeps track of which replicas are up, where there is a choice.
pub async fn watch(gateway: Arc<Gateway>) {
    let groups = gateway.backends.groups.iter().filter(|group| group.replicas.len() > 1);
    let replicas = groups.flat_map(|group| &group.replicas);
    let probes = Vec::from_iter(replicas.map(|replica| keep_probing(replica, &gateway.bounds)));
    join_all(probes).await;
}

async fn keep_probing(replica: &Replica, bounds: &Bounds) {
    let question = Question::new(&calls::READY, Names::default(), Client::default());
    loop {
        replica.set_up(match replica.probe(&question, bounds).await {
            Ok(_) => true,
            // A server that wants a client's token, or lacks the route, is still there.
            Err(failure) => failure.status() == 401 || failure.is_denial() || failure.is_absence(),
        });
        sleep(PROBE_INTERVAL).await;
    }
}
