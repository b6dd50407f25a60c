//! `ModelStreamInfer`. A gRPC backend gets a stream too, so its models may answer any number of times.

use std::sync::Arc;
use std::time::Instant;

use axum::body::Bytes;
use axum::http::{HeaderMap, StatusCode};
use axum::response::Response;
use prost::Message as _;
use tensorwire::bridge::kserve::Message;
use tensorwire_gateway::{Permit, Upload};
use tokio::task::{JoinError, JoinSet};
use tokio_util::sync::CancellationToken;

use super::answers::{Answers, Conversation, converse};
use super::{Rpc, grpc};
use crate::backend::{LIFETIME, Replica, Route};
use crate::client::Client;
use crate::failure::Failure;
use crate::grpc::frames::{Messages, Sender, unfinished};
use crate::grpc::messages::{self, Heading, STREAMED_RESPONSE_TAG, StreamedResponse, field};
use crate::infer::Inference;
use crate::names::Names;
use crate::{Gateway, Protocol};

/// With this metadata, a client of Triton asks that a refusal end the stream.
const ERRORS_END_THE_STREAM: &str = "triton_grpc_error";
const MAX_FINDINGS: usize = 64;

/// The trailers of a stream, or its failure.
type End = Result<HeaderMap, Failure>;

pub(super) async fn infer(rpc: Rpc) -> Result<Response, Failure> {
    let stream = Stream {
        gateway: Arc::clone(&rpc.gateway),
        client: rpc.client.clone(),
        turn: fastrand::usize(..),
        open: Vec::new(),
        findings: Vec::new(),
        relays: JoinSet::new(),
        has_all_requests: CancellationToken::new(),
    };
    Ok(converse(rpc, stream))
}

struct Stream {
    gateway: Arc<Gateway>,
    client: Client,
    /// Picks one replica for all the requests that are in no sequence, so that they keep their order.
    turn: usize,
    /// The streams to gRPC replicas, each of which has a relay for its answers.
    open: Vec<(Arc<Replica>, Sender)>,
    relays: JoinSet<End>,
    has_all_requests: CancellationToken,
    /// Which replicas lack which models. The latest findings come first.
    findings: Vec<Finding>,
}

/// What a replica has said of a model.
struct Finding {
    replica: Arc<Replica>,
    names: Names,
    is_lacking: bool,
    since: Instant,
}

/// What has become of a request.
enum Outcome {
    /// It is for this stream to a gRPC replica.
    Forward(Arc<Replica>, Sender),
    /// An HTTP replica has answered with this message.
    Answered(Vec<Bytes>),
}

impl Conversation for Stream {
    async fn run(mut self, requests: &mut Messages, answers: &Answers) -> End {
        let end_of_requests = loop {
            tokio::select! {
                Some(end) = self.relays.join_next() => {
                    break joined(end).and(Err(Failure::bad_gateway("has ended the stream early")));
                }
                next = requests.next_request(&self.gateway) => match next {
                    Ok(Some(upload)) => {
                        if let Err(failure) = self.pass_on(upload, answers).await {
                            break Err(failure);
                        }
                    }
                    Ok(None) => break Ok(()),
                    Err(error) => break Err(error.into()),
                }
            }
        };
        // What the backends have got is still answered.
        self.open.clear();
        self.has_all_requests.cancel();
        let mut trailers = HeaderMap::new();
        while let Some(end) = self.relays.join_next().await {
            trailers = joined(end)?;
        }
        end_of_requests.map(|()| trailers)
    }
}

impl Stream {
    async fn pass_on(&mut self, upload: Upload, answers: &Answers) -> Result<(), Failure> {
        let Upload { body, mut permit, .. } = upload;
        let message = match self.try_replicas(&body, &mut permit, answers).await {
            Ok(Outcome::Forward(replica, stream)) => {
                return replica.in_time(stream.send(vec![body], permit)).await;
            }
            Ok(Outcome::Answered(response)) => response,
            Err(failure) => self.refusal(&body, failure)?,
        };
        drop(body);
        answers.send(message, permit).await
    }

    /// As with Triton, a refusal is a message and the stream goes on, unless the client has asked otherwise.
    fn refusal(&self, request: &Bytes, failure: Failure) -> Result<Vec<Bytes>, Failure> {
        if self.client.headers.get(ERRORS_END_THE_STREAM).is_some_and(|value| value == "true") {
            return Err(failure);
        }
        self.client.log(&failure);
        let heading = Heading::decode(request.clone()).unwrap_or_default();
        let refusal = StreamedResponse { error_message: failure.error.to_string(), response: None };
        let response = final_response(vec![heading.encode_to_vec().into()]);
        Ok([vec![refusal.encode_to_vec().into()], response].concat())
    }

    async fn try_replicas(
        &mut self,
        body: &Bytes,
        permit: &mut Permit,
        answers: &Answers,
    ) -> Result<Outcome, Failure> {
        permit.take_turn().await?;
        let gateway = Arc::clone(&self.gateway);
        let (names, mut request) = grpc::request(&gateway, body, permit)?;
        let group = gateway.backends.of_model(&names.model)?;
        let mut route =
            Route::of(&request, group, || group.in_order(self.turn, Some(Protocol::Grpc)));
        loop {
            let replica = route.replica();
            let outcome = match replica.protocol {
                Protocol::Grpc if route.has_others() && self.lacks_model(replica, &names).await => {
                    Err(Failure::new(StatusCode::NOT_FOUND, "the replica lacks the model"))
                }
                Protocol::Grpc => self.stream_to(replica, answers).await,
                Protocol::Http => {
                    let inference = Inference::new(&gateway, &names, &self.client);
                    call_over_http(inference, replica, &mut request, permit).await
                }
            };
            match outcome {
                Ok(outcome) => return Ok(outcome),
                Err(failure) => route.move_on(failure)?,
            }
        }
    }

    /// A refusal on a backend's stream can't be matched to its request and sent elsewhere, so we ask beforehand.
    async fn lacks_model(&mut self, replica: &Arc<Replica>, names: &Names) -> bool {
        self.findings.retain(|finding| finding.since.elapsed() < LIFETIME);
        let fits = |one: &&Finding| Arc::ptr_eq(&one.replica, replica) && one.names == *names;
        if let Some(finding) = self.findings.iter().find(fits) {
            return finding.is_lacking;
        }
        let is_lacking = replica.lacks_model(names, &self.client, &self.gateway.bounds).await;
        let (replica, names) = (Arc::clone(replica), names.clone());
        self.findings.insert(0, Finding { replica, names, is_lacking, since: Instant::now() });
        self.findings.truncate(MAX_FINDINGS);
        is_lacking
    }

    async fn stream_to(
        &mut self,
        replica: &Arc<Replica>,
        answers: &Answers,
    ) -> Result<Outcome, Failure> {
        if let Some((_, sender)) = self.open.iter().find(|(open, _)| Arc::ptr_eq(open, replica)) {
            return Ok(Outcome::Forward(Arc::clone(replica), sender.clone()));
        }
        let window_bytes = self.gateway.args.window_bytes();
        let (sender, start) =
            replica.stream("ModelStreamInfer", &self.client, window_bytes).await?;
        self.open.push((Arc::clone(replica), sender.clone()));
        let relay = Relay {
            gateway: Arc::clone(&self.gateway),
            replica: Arc::clone(replica),
            answers: answers.clone(),
            has_all_requests: self.has_all_requests.clone(),
        };
        self.relays.spawn(relay.run(start));
        Ok(Outcome::Forward(Arc::clone(replica), sender))
    }
}

async fn call_over_http(
    mut inference: Inference<'_>,
    replica: &Replica,
    request: &mut Message<'static>,
    permit: &mut Permit,
) -> Result<Outcome, Failure> {
    let answer = inference.call_replica(replica, request, None, permit).await?;
    Ok(Outcome::Answered(final_response(grpc::response(&answer, request, permit)?)))
}

/// A response as a stream's message, marked as the last for its request. Clients count these marks.
fn final_response(mut response: Vec<Bytes>) -> Vec<Bytes> {
    response.push(messages::true_parameter("triton_final_response"));
    field(STREAMED_RESPONSE_TAG, response)
}

fn joined(end: Result<End, JoinError>) -> End {
    end.unwrap_or_else(|_| Err(Failure::bad_gateway("has failed")))
}

/// Passes the answers of one backend's stream to the client.
struct Relay {
    gateway: Arc<Gateway>,
    replica: Arc<Replica>,
    answers: Answers,
    has_all_requests: CancellationToken,
}

impl Relay {
    async fn run(self, start: impl Future<Output = Result<(HeaderMap, Messages), Failure>>) -> End {
        let (mut headers, mut messages) = self.patiently(start).await?;
        while self.patiently(async { messages.has_more().await.map_err(unfinished) }).await? {
            let mut permit = self.gateway.bounds.permit();
            // The model has run, so its answer waits for room.
            permit.commit();
            let message =
                self.replica.in_time(messages.answer(self.replica.max_bytes, &mut permit)).await?;
            self.count(&message);
            self.answers.send(vec![message], permit).await?;
        }
        let trailers = messages.end(&headers)?;
        headers.extend(trailers);
        Ok(headers)
    }

    fn count(&self, message: &Bytes) {
        let seen = StreamedResponse::decode(message.clone()).unwrap_or_default();
        let status = if seen.error_message.is_empty() { 200 } else { 400 };
        let model = seen.response.unwrap_or_default().model_name;
        self.gateway.metrics.count_inference(&model, status, None);
    }

    /// Waits for the backend. Its timeout starts only after the client's last request, since it may be idle until then.
    async fn patiently<T>(
        &self,
        wait: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let mut wait = std::pin::pin!(wait);
        match self.has_all_requests.run_until_cancelled(&mut wait).await {
            Some(outcome) => outcome,
            None => self.replica.in_time(wait).await,
        }
    }
}
