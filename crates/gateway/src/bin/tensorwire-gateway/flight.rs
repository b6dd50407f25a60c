//! Arrow Flight's `DoExchange`: each record batch is a request, and a batch of outputs answers it.

use std::sync::Arc;
use std::time::Instant;

use arrow_flight::encode::FlightDataEncoderBuilder;
use arrow_flight::error::FlightError;
use arrow_flight::flight_service_server::{FlightService, FlightServiceServer};
use arrow_flight::{
    Action, ActionType, Criteria, Empty, FlightData, FlightDescriptor, FlightInfo,
    HandshakeRequest, HandshakeResponse, PollInfo, PutResult, SchemaResult, Ticket,
};
use axum::http::{HeaderMap, StatusCode};
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt, TryStreamExt};
use tensorwire::bridge::arrow_60::arrow_array::RecordBatch;
use tensorwire::options::Settings;
use tensorwire::{Format, Tensor};
use tensorwire_gateway::{Error, Upload};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tonic::metadata::MetadataMap;
use tonic::{Code, Request, Response, Status, Streaming};

use crate::backend::{Failure, Model};
use crate::headers::end_to_end;
use crate::outputs::{self, Output};
use crate::{Gateway, infer};

const MAX_EXCHANGES_A_CONNECTION: u32 = 16;

pub async fn serve(listener: TcpListener, gateway: Arc<Gateway>, stopping: CancellationToken) {
    let (timeout, max_bytes) = (gateway.args.timeout, gateway.args.max_request_bytes());
    let service = FlightServiceServer::new(Flight { gateway, stopping: stopping.clone() })
        .max_decoding_message_size(max_bytes);
    let mut server = tonic::transport::Server::builder()
        .max_concurrent_streams(MAX_EXCHANGES_A_CONNECTION)
        .http2_keepalive_interval(Some(timeout));
    let connections =
        tonic::transport::server::TcpIncoming::from(listener).with_nodelay(Some(true));
    if let Err(error) = server
        .add_service(service)
        .serve_with_incoming_shutdown(connections, stopping.cancelled_owned())
        .await
    {
        tracing::error!(%error, "Flight has stopped");
    }
}

struct Flight {
    gateway: Arc<Gateway>,
    stopping: CancellationToken,
}

struct Exchange {
    gateway: Arc<Gateway>,
    stopping: CancellationToken,
    messages: Streaming<FlightData>,
    model: Option<Model>,
    /// The schema and the dictionaries so far, as the start of an IPC stream.
    start: Vec<u8>,
    /// The client's metadata, which goes with every call of the backend.
    client: HeaderMap,
    /// The headers of the backend's last answer, which end the exchange as its trailers.
    answered: HeaderMap,
    outputs: Option<Vec<Output>>,
}

impl Exchange {
    /// A stop must not look like the end of the client's batches, or their loss would go unnoticed.
    async fn next_message(&mut self) -> Result<Option<FlightData>, Status> {
        let message = self.stopping.run_until_cancelled(self.messages.message()).await;
        message.unwrap_or_else(|| match self.messages.message().now_or_never() {
            Some(Ok(None)) => Ok(None),
            _ => Err(Status::unavailable(
                "the gateway is stopping; send the unanswered batches again",
            )),
        })
    }
    /// The next batch as a whole IPC stream, so that the library's own checks apply to it.
    async fn next_request(&mut self) -> Result<Option<Vec<u8>>, Status> {
        while let Some(message) = self.next_message().await? {
            if let Some(descriptor) =
                message.flight_descriptor.as_ref().filter(|_| self.model.is_none())
            {
                self.model =
                    Some(Model::new(&descriptor.path).map_err(|error| status_of(error.into()))?);
            }
            if message.data_header.is_empty() {
                continue;
            }
            let padded = message.data_header.len().next_multiple_of(8);
            let padding = &[0; 8][..padded - message.data_header.len()];
            let framed = [
                &[0xff; 4][..],
                &(padded as u32).to_le_bytes(),
                &message.data_header,
                padding,
                &message.data_body,
            ];
            if arrow_ipc::root_as_message(&message.data_header)
                .is_ok_and(|header| header.header_as_record_batch().is_some())
            {
                return Ok(Some([&[self.start.as_slice()], &framed[..]].concat().concat()));
            }
            self.start.extend(framed.concat());
            if self.start.len() > self.gateway.args.max_request_bytes() {
                return Err(Status::resource_exhausted(
                    "the schema and its dictionaries are too large",
                ));
            }
        }
        Ok(None)
    }

    async fn answer(&mut self, stream: Vec<u8>) -> Result<RecordBatch, Failure> {
        let unfit = |message| Error::new(StatusCode::UNPROCESSABLE_ENTITY, message);
        let model = self
            .model
            .as_ref()
            .ok_or_else(|| unfit("the descriptor's path must be the model's name"))?;
        let permit = self.gateway.bounds.admit(stream.len()).await?;
        let decode =
            |upload| infer::decode(upload, Format::ArrowStream, &Settings::new(|_, _| None));
        let (request, permit) =
            Upload::new(HeaderMap::new(), stream.into(), permit).work(decode).await?;
        let known = match &self.outputs {
            Some(outputs) => outputs.clone(),
            None => match self.gateway.backend()?.metadata(&model.route(""), &self.client).await {
                Err(Failure::Refused(answer)) if answer.status == StatusCode::NOT_FOUND => {
                    Vec::new()
                }
                metadata => Output::stated(&metadata?),
            },
        };
        // Model servers refuse a batch without rows.
        if !known.is_empty()
            && request.parts.iter().all(|part| part.tensor.shape().first() == Some(&0))
        {
            return Ok(outputs::empty_batch(self.outputs.insert(known))?);
        }

        let (answer, _) = infer::call(&self.gateway, model, request, &self.client, permit).await?;
        self.answered = end_to_end(&answer.headers);
        let is_first = self.outputs.is_none();
        let encode = move |mut answer: Upload| {
            let tensors: Vec<Tensor<'_>> =
                infer::outputs(&mut answer)?.parts.into_iter().map(|part| part.tensor).collect();
            let outputs = if is_first { Output::answered(&tensors, &known) } else { known };
            Ok((outputs::batch(&outputs, &tensors)?, outputs))
        };
        let (batch, outputs) = answer.work(encode).await?;
        self.outputs = Some(outputs);
        Ok(batch)
    }
}

fn status_of(failure: Failure) -> Status {
    let (status, message, headers) = match failure {
        Failure::Ours(error) => (error.status(), error.to_string(), HeaderMap::new()),
        Failure::Refused(answer) => {
            let message = String::from_utf8_lossy(&answer.body).chars().take(1000).collect();
            (answer.status, message, end_to_end(&answer.headers))
        }
    };
    let code = match status.as_u16() {
        401 => Code::Unauthenticated,
        403 => Code::PermissionDenied,
        404 => Code::NotFound,
        413 | 429 => Code::ResourceExhausted,
        400..500 => Code::InvalidArgument,
        502 | 503 => Code::Unavailable,
        504 => Code::DeadlineExceeded,
        _ => Code::Internal,
    };
    Status::with_metadata(code, message, MetadataMap::from_headers(headers))
}

type Answers<T> = BoxStream<'static, Result<T, Status>>;

/// Implements the service with `DoExchange`, and refuses each of the other calls.
macro_rules! only_exchange {
    ($($call:ident($request:ty) -> $response:ty;)*) => {
        #[tonic::async_trait]
        impl FlightService for Flight {
            type HandshakeStream = Answers<HandshakeResponse>;
            type ListFlightsStream = Answers<FlightInfo>;
            type DoGetStream = Answers<FlightData>;
            type DoPutStream = Answers<PutResult>;
            type DoExchangeStream = Answers<FlightData>;
            type DoActionStream = Answers<arrow_flight::Result>;
            type ListActionsStream = Answers<ActionType>;

            async fn do_exchange(
                &self,
                request: Request<Streaming<FlightData>>,
            ) -> Result<Response<Answers<FlightData>>, Status> {
                self.exchange(request).map(Response::new)
            }

            $(async fn $call(&self, _: Request<$request>) -> Result<Response<$response>, Status> {
                Err(Status::unimplemented("the gateway has only DoExchange"))
            })*
        }
    };
}

only_exchange! {
    handshake(Streaming<HandshakeRequest>) -> Answers<HandshakeResponse>;
    list_flights(Criteria) -> Answers<FlightInfo>;
    get_flight_info(FlightDescriptor) -> FlightInfo;
    poll_flight_info(FlightDescriptor) -> PollInfo;
    get_schema(FlightDescriptor) -> SchemaResult;
    do_get(Ticket) -> Answers<FlightData>;
    do_put(Streaming<FlightData>) -> Answers<PutResult>;
    do_action(Action) -> Answers<arrow_flight::Result>;
    list_actions(Empty) -> Answers<ActionType>;
}

impl Flight {
    fn exchange(
        &self,
        request: Request<Streaming<FlightData>>,
    ) -> Result<Answers<FlightData>, Status> {
        if !self
            .gateway
            .allows(request.metadata().get("authorization").map(|value| value.as_bytes()))
        {
            return Err(Status::unauthenticated("a bearer token is required"));
        }
        let (gateway, stopping) = (Arc::clone(&self.gateway), self.stopping.clone());
        let exchange = Exchange {
            gateway,
            stopping,
            client: request.metadata().clone().into_headers(),
            answered: HeaderMap::new(),
            messages: request.into_inner(),
            model: None,
            start: Vec::new(),
            outputs: None,
        };
        let batches = stream::try_unfold(exchange, async |mut exchange| {
            let Some(request) = exchange.next_request().await? else {
                // tonic sends trailers only with a status, which may be OK.
                let trailers = MetadataMap::from_headers(exchange.answered);
                return Err(FlightError::from(Status::with_metadata(Code::Ok, "", trailers)));
            };
            let start = Instant::now();
            let answer = exchange.answer(request).await.map_err(status_of);
            let refusal = answer.as_ref().err().map(Status::code);
            exchange.gateway.metrics.record(
                "DoExchange",
                refusal.map_or(0, |code| code as u16),
                start,
            );
            tracing::info!(call = "DoExchange", ?refusal, time = ?start.elapsed());
            Ok(Some((answer?, exchange)))
        });
        // A batch that was split would no longer answer one request.
        Ok(FlightDataEncoderBuilder::new()
            .with_max_flight_data_size(usize::MAX)
            .build(batches)
            .map_err(Status::from)
            .boxed())
    }
}
