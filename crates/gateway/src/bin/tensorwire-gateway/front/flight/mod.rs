//! Arrow Flight's `DoExchange`: each record batch is a request, and a batch of outputs answers it.

mod ipc;
mod outputs;

use std::sync::Arc;

use axum::Router;
use axum::body::Bytes;
use axum::http::{HeaderMap, HeaderValue, Uri};
use axum::response::Response;
use ipc::{Kind, Preamble};
use outputs::Output;
use tensorwire::Format;
use tensorwire::bridge::arrow_60::arrow_array::RecordBatch;
use tensorwire_gateway::{Permit, Upload};

use super::answers::{Answers, Conversation, converse};
use super::{Rpc, finish_rpcs, rpc};
use crate::calls::{self, Access};
use crate::client::Client;
use crate::failure::Failure;
use crate::grpc::FLIGHT_SERVICE;
use crate::grpc::frames::Messages;
use crate::grpc::messages::{self, FlightData, FlightDescriptor};
use crate::headers::QUERY;
use crate::infer::Inference;
use crate::names::Names;
use crate::query::Query;
use crate::{Gateway, work};

pub fn router(gateway: &Arc<Gateway>) -> Router {
    let route = format!("/{FLIGHT_SERVICE}/DoExchange");
    let router = Router::new().route(&route, rpc(Access::Token, exchange));
    finish_rpcs(router, gateway, "the gateway has only DoExchange")
}

async fn exchange(rpc: Rpc) -> Result<Response, Failure> {
    let Rpc { gateway, client, .. } = &rpc;
    let query = client.headers.get(QUERY).map_or(&[][..], HeaderValue::as_bytes);
    let uri = Uri::try_from([b"/?", query].concat()).map_err(Failure::bad_request)?;
    let exchange = Exchange {
        gateway: Arc::clone(gateway),
        client: client.clone(),
        query: Query::of_inference(&uri)?,
        names: None,
        preamble: Preamble::new(&gateway.bounds, gateway.args.max_request_bytes()),
        schema_metadata: Some((Bytes::new(), gateway.bounds.permit())),
        outputs: None,
        has_ended_sequence: false,
        answered: HeaderMap::new(),
    };
    Ok(converse(rpc, exchange))
}

struct Exchange {
    gateway: Arc<Gateway>,
    client: Client,
    query: Query,
    /// The model, once a descriptor has named it.
    names: Option<Names>,
    preamble: Preamble,
    /// The `app_metadata` of the client's schema and its room, until the answers' schema is sent.
    schema_metadata: Option<(Bytes, Permit)>,
    outputs: Option<Vec<Output>>,
    has_ended_sequence: bool,
    /// The headers of the backend's last answer, which end the exchange as its trailers.
    answered: HeaderMap,
}

impl Conversation for Exchange {
    async fn run(
        mut self,
        requests: &mut Messages,
        answers: &Answers,
    ) -> Result<HeaderMap, Failure> {
        while let Some(upload) = requests.next_request(&self.gateway).await? {
            self.receive(upload, answers).await?;
        }
        Ok(self.answered)
    }
}

impl Exchange {
    /// A model has no place for `app_metadata`, so it comes back on the answer to its message. Clients
    /// use it to tell which answer is which.
    async fn receive(&mut self, upload: Upload, answers: &Answers) -> Result<(), Failure> {
        let Upload { body, mut permit, .. } = upload;
        let message: FlightData = messages::decode(&body, &messages::FLIGHT_DATA, &mut permit)?;
        // A part of the message would keep all of it in memory.
        let app_metadata = Bytes::copy_from_slice(&message.app_metadata);
        drop(body);
        if self.names.is_none() {
            self.names = message.descriptor.as_ref().map(names_of).transpose()?;
        }
        match Kind::of(&message)? {
            Kind::Batch => {
                let stream = self.preamble.stream_of(&message, &mut permit)?;
                drop(message);
                let upload = Upload::new(HeaderMap::new(), stream, permit);
                return self.answer_batch(upload, app_metadata, answers).await;
            }
            Kind::Schema => {
                self.preamble.add(Kind::Schema, &message)?;
                self.schema_metadata = Some((app_metadata, permit));
                return Ok(());
            }
            dictionary @ Kind::Dictionary { .. } => self.preamble.add(dictionary, &message)?,
            Kind::Empty => {}
        }
        drop(message);
        if app_metadata.is_empty() {
            return Ok(());
        }
        answers.send(FlightData { app_metadata, ..FlightData::default() }.pieces(), permit).await
    }

    async fn answer_batch(
        &mut self,
        mut upload: Upload,
        app_metadata: Bytes,
        answers: &Answers,
    ) -> Result<(), Failure> {
        let outputs = self.infer(&mut upload).await?;
        let Upload { body, mut permit, .. } = upload;
        let [schema, batch] = work(false, || ipc::messages_of(&outputs, &mut permit))?;
        drop((body, outputs));
        if let Some((app_metadata, room)) = self.schema_metadata.take() {
            answers.send(FlightData { app_metadata, ..schema }.pieces(), room).await?;
        }
        answers.send(FlightData { app_metadata, ..batch }.pieces(), permit).await
    }

    async fn infer(&mut self, upload: &mut Upload) -> Result<RecordBatch, Failure> {
        upload.permit.take_turn().await?;
        let names = self.names.as_ref().ok_or_else(no_model)?;
        let mut inference = Inference::new(&self.gateway, names, &self.client);
        let (request, max_rows) =
            inference.request(upload, Format::ArrowStream, &self.query).await?;
        let known = match &self.outputs {
            Some(outputs) => outputs.clone(),
            None => {
                let metadata = inference.describe(&calls::METADATA).await?;
                Output::stated(metadata.get("outputs"), &self.query.outputs)
            }
        };
        // Model servers refuse a batch without rows.
        if !known.is_empty()
            && request.parts.iter().all(|part| part.tensor.shape().first() == Some(&0))
        {
            return Ok(outputs::empty_batch(self.outputs.insert(known))?);
        }
        // A client may wait for each answer before it writes on, so no batch can be known to be the last.
        if self.has_ended_sequence {
            return Err(Failure::bad_request(
                "the first batch has ended the sequence; give sequence_end only to an exchange of the last batch",
            ));
        }
        let parameters = &mut self.query.parameters;
        parameters.remove("sequence_start");
        self.has_ended_sequence = parameters.get("sequence_end").is_some_and(|end| *end == true);
        let response;
        (response, self.answered) =
            inference.outputs(request, max_rows, &mut upload.permit).await?;
        let tensors: Vec<_> = response.parts.into_iter().map(|part| part.tensor).collect();
        let outputs = self.outputs.get_or_insert_with(|| Output::answered(&tensors, &known));
        Ok(work(false, || outputs::batch(outputs, &tensors))?)
    }
}

fn names_of(descriptor: &FlightDescriptor) -> Result<Names, Failure> {
    let path = Vec::from_iter(descriptor.path.iter().map(|name| str::from_utf8(name)));
    match path[..] {
        [Ok(model)] => Names::of_model(model, ""),
        [Ok(model), Ok(version)] => Names::of_model(model, version),
        _ => Err(no_model()),
    }
}

fn no_model() -> Failure {
    Failure::bad_request("the descriptor's path must be the model's name, and perhaps its version")
}
