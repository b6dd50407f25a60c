//! `ModelStreamInfer`. A gRPC backend gets a stream too, so its models may answer any number of times.

use std::sync::Arc;

use axum::body::Bytes;
use axum::http::HeaderMap;
use axum::response::Response;
use prost::Message as _;
use tensorwire_gateway::{Permit, Upload};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::{Rpc, grpc};
use crate::backend::{Answer, Replica, none_speaks, sequence_of};
use crate::failure::Failure;
use crate::grpc::frames::{self, Messages, Sender, unfinished};
use crate::grpc::messages::{Heading, STREAMED_RESPONSE_TAG, StreamedResponse, field};
use crate::infer::Inference;
use crate::observe::REQUEST_ID;
use crate::{Gateway, Protocol};

type End = Result<HeaderMap, Failure>;

struct Stream {
    gateway: Arc<Gateway>,
    client: HeaderMap,
    answers: Sender,
    /// It keeps the requests that are in no sequence on one replica, and so in their order.
    key: u64,
    open: Vec<(Arc<Replica>, Sender)>,
    relays: JoinSet<End>,
    has_all_requests: CancellationToken,
}

pub(super) async fn infer(Rpc { gateway, client, messages }: Rpc) -> Result<Response, Failure> {
    let (key, relays, has_all_requests) =
        (fastrand::u64(..), JoinSet::new(), CancellationToken::new());
    Ok(frames::streamed(|answers| {
        Stream { gateway, client, answers, key, open: Vec::new(), relays, has_all_requests }
            .run(messages)
    }))
}

impl Stream {
    async fn run(mut self, mut requests: Messages) -> End {
        let joined =
            |end: Result<End, _>| end.unwrap_or_else(|_| Err(Failure::bad_gateway("has failed")));
        let end_of_requests = loop {
            let next = tokio::select! {
                Some(end) = self.relays.join_next() => break joined(end).and(Err(Failure::bad_gateway("has ended the stream early"))),
                next = requests.next_request(&self.gateway) => next,
            };
            match next {
                Ok(Some(upload)) => self.pass_on(upload).await?,
                end => break end.map(drop).map_err(Failure::from),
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

    /// As with Triton, a refusal is a message, and the stream goes on.
    async fn pass_on(&mut self, Upload { body, permit, .. }: Upload) -> Result<(), Failure> {
        let Err(failure) = self.try_replicas(&body, permit).await else { return Ok(()) };
        let error_message = failure.error.to_string();
        self.client.get(REQUEST_ID).inspect(|id| tracing::warn!(?id, cause = ?error_message));
        let refusal = StreamedResponse { error_message, response: Heading::decode(body).ok() };
        self.answers.send(vec![refusal.encode_to_vec().into()], self.gateway.bounds.permit()).await
    }

    async fn try_replicas(&mut self, body: &Bytes, mut permit: Permit) -> Result<(), Failure> {
        permit.take_turn().await?;
        let (names, mut request) = grpc::request(body, &mut permit)?;
        let (key, mut failure) =
            (sequence_of(&request).unwrap_or(self.key), none_speaks(Protocol::Grpc));
        for replica in
            self.gateway.backends.of_model(&names.model)?.in_order(Some(key), Some(Protocol::Grpc))
        {
            failure = if replica.protocol == Protocol::Grpc {
                match self.stream_to(Arc::clone(&replica)).await {
                    Ok(stream) => {
                        return replica.in_time(stream.send(vec![body.clone()], permit)).await;
                    }
                    Err(failure) => failure,
                }
            } else {
                let mut inference = Inference::new(&self.gateway, &names, &self.client);
                match inference.call_replica(&replica, &mut request, None, &mut permit).await {
                    Ok(answer) => {
                        let response = grpc::response(&answer, &request, &mut permit)?;
                        return self
                            .answers
                            .send(field(STREAMED_RESPONSE_TAG, response), permit)
                            .await;
                    }
                    Err(failure) => failure,
                }
            };
            if !failure.is_unsent {
                break;
            }
        }
        Err(failure)
    }

    async fn stream_to(&mut self, replica: Arc<Replica>) -> Result<Sender, Failure> {
        if let Some((_, sender)) = self.open.iter().find(|(open, _)| Arc::ptr_eq(open, &replica)) {
            return Ok(sender.clone());
        }
        let (sender, start) = replica
            .stream("ModelStreamInfer", &self.client, self.gateway.args.window_bytes())
            .await?;
        self.open.push((Arc::clone(&replica), sender.clone()));
        let relay = Relay {
            gateway: Arc::clone(&self.gateway),
            replica,
            answers: self.answers.clone(),
            has_all_requests: self.has_all_requests.clone(),
        };
        self.relays.spawn(relay.run(start));
        Ok(sender)
    }
}

/// Passes the answers of one backend's stream to the client.
struct Relay {
    gateway: Arc<Gateway>,
    replica: Arc<Replica>,
    answers: Sender,
    has_all_requests: CancellationToken,
}

impl Relay {
    async fn run(self, start: impl Future<Output = Result<(HeaderMap, Messages), Failure>>) -> End {
        let (mut headers, mut messages) = self.patiently(start).await?;
        while self.patiently(async { messages.has_more().await.map_err(unfinished) }).await? {
            let mut permit = self.gateway.bounds.permit();
            let message =
                self.replica.in_time(messages.answer(self.replica.max_bytes, &mut permit)).await?;
            let seen = StreamedResponse::decode(message.clone()).unwrap_or_default();
            let status = if seen.error_message.is_empty() { 200 } else { 400 };
            self.gateway.metrics.count_inference(
                &seen.response.unwrap_or_default().model_name,
                status,
                None,
            );
            self.answers.send(vec![message], permit).await?;
        }
        let trailers = Answer::end_of(&headers, messages)?;
        headers.extend(trailers);
        Ok(headers)
    }

    /// A stream may be silent for as long as the client may still ask.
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
