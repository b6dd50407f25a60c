//! Arrow Flight's `DoExchange`: each record batch is a request, and a batch of outputs answers it.

use std::sync::Arc;

use arrow_ipc::writer::StreamWriter;
use axum::Router;
use axum::body::Bytes;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::Response;
use prost::Message as _;
use prost::bytes::Buf;
use tensorwire::Format;
use tensorwire::bridge::arrow_60::arrow_array::RecordBatch;
use tensorwire_gateway::{Permit, Upload};

use super::outputs::{self, Output};
use super::{Rpc, finish_rpcs, rpc};
use crate::calls::{self, Access};
use crate::failure::Failure;
use crate::grpc::frames::{self, Messages, Sender};
use crate::grpc::messages::{self, FLIGHT_BODY_TAG, FlightData, field};
use crate::headers::QUERY;
use crate::infer::Inference;
use crate::names::Names;
use crate::query::Query;
use crate::{Gateway, work};

pub fn router(gateway: &Arc<Gateway>) -> Router {
    let router = Router::new()
        .route("/arrow.flight.protocol.FlightService/DoExchange", rpc(Access::Reading, exchange));
    finish_rpcs(router, gateway, "the gateway has only DoExchange")
}

async fn exchange(Rpc { gateway, client, messages }: Rpc) -> Result<Response, Failure> {
    let query = [&b"/?"[..], client.get(QUERY).map_or(&[][..], |query| query.as_bytes())].concat();
    let query = Query::of_inference(&Uri::try_from(query).map_err(Failure::bad_request)?)?;
    let start = (Vec::new(), gateway.bounds.permit());
    let exchange = Exchange {
        gateway,
        client,
        query,
        names: None,
        start,
        outputs: None,
        answered: HeaderMap::new(),
    };
    Ok(frames::streamed(|answers| exchange.run(messages, answers)))
}

struct Exchange {
    gateway: Arc<Gateway>,
    /// The client's metadata, which goes with every call of the backend.
    client: HeaderMap,
    query: Query,
    names: Option<Names>,
    /// The schema and the dictionaries so far, as the start of an IPC stream, and their room.
    start: (Vec<u8>, Permit),
    outputs: Option<Vec<Output>>,
    /// The headers of the backend's last answer, which end the exchange as its trailers.
    answered: HeaderMap,
}

impl Exchange {
    async fn run(mut self, mut requests: Messages, answers: Sender) -> Result<HeaderMap, Failure> {
        let mut has_schema = false;
        while let Some(mut upload) = requests.next_request(&self.gateway).await? {
            if !self.make_stream(&mut upload)? {
                continue;
            }
            let batch = self.answer(&mut upload).await?;
            let [schema, batch] = work(false, || encoded(&batch, &mut upload.permit))?;
            if !std::mem::replace(&mut has_schema, true) {
                answers.send(schema, self.gateway.bounds.permit()).await?;
            }
            answers.send(batch, upload.permit).await?;
        }
        Ok(self.answered)
    }

    /// Makes a whole IPC stream of a batch, so that the library's own checks apply to it. Any other
    /// message is kept for the start of that, and gives false.
    fn make_stream(&mut self, upload: &mut Upload) -> Result<bool, Failure> {
        let message: FlightData =
            messages::decode(&upload.body, &messages::FLIGHT_DATA, &mut upload.permit)?;
        if let Some(descriptor) = message.descriptor.filter(|_| self.names.is_none()) {
            let path: Vec<_> =
                descriptor.path.iter().map(|name| str::from_utf8(name).ok()).collect();
            self.names = Some(match path[..] {
                [Some(model)] => Names::of_model(model, "")?,
                [Some(model), Some(version)] => Names::of_model(model, version)?,
                _ => return Err(no_model()),
            });
        }
        if message.header.is_empty() {
            return Ok(false);
        }
        let (padded, (start, room)) = (message.header.len().next_multiple_of(8), &mut self.start);
        let padding = &[0; 8][..padded - message.header.len()];
        let pieces = [
            &start[..],
            &[0xff; 4],
            &(padded as u32).to_le_bytes(),
            &message.header,
            padding,
            &message.body,
        ];
        if arrow_ipc::root_as_message(&message.header)
            .is_ok_and(|header| header.header_as_record_batch().is_some())
        {
            upload.permit.reserve(start.len())?;
            upload.body = pieces.concat().into();
            return Ok(true);
        }
        let more = pieces[1..].concat();
        if start.len() + more.len() > self.gateway.args.max_request_bytes() {
            return Err(Failure::new(
                StatusCode::PAYLOAD_TOO_LARGE,
                "the schema and its dictionaries are too large",
            ));
        }
        room.reserve(more.len())?;
        start.extend(more);
        Ok(false)
    }

    async fn answer(&mut self, upload: &mut Upload) -> Result<RecordBatch, Failure> {
        upload.permit.take_turn().await?;
        let names = self.names.as_ref().ok_or_else(no_model)?;
        let mut inference = Inference::new(&self.gateway, names, &self.client);
        let (request, max_rows) =
            inference.request(upload, Format::ArrowStream, &self.query).await?;
        let known = match &self.outputs {
            Some(outputs) => outputs.clone(),
            None => Output::stated(
                &*self.gateway.about_model(&calls::METADATA, names, &self.client).await?,
                &self.query.outputs,
            ),
        };
        // Model servers refuse a batch without rows.
        if !known.is_empty()
            && request.parts.iter().all(|part| part.tensor.shape().first() == Some(&0))
        {
            return Ok(outputs::empty_batch(self.outputs.insert(known))?);
        }
        let response;
        (response, self.answered) =
            inference.outputs(request, max_rows, &mut upload.permit).await?;
        let tensors: Vec<_> = response.parts.into_iter().map(|part| part.tensor).collect();
        let outputs = self.outputs.get_or_insert_with(|| Output::answered(&tensors, &known));
        Ok(work(false, || outputs::batch(outputs, &tensors))?)
    }
}

fn no_model() -> Failure {
    Failure::bad_request("the descriptor's path must be the model's name, and perhaps its version")
}

/// The messages of a batch's schema and of the batch, each in pieces.
fn encoded(batch: &RecordBatch, permit: &mut Permit) -> Result<[Vec<Bytes>; 2], Failure> {
    let len = batch
        .columns()
        .iter()
        .map(|column| column.to_data().get_slice_memory_size().unwrap_or(0))
        .sum::<usize>();
    permit.reserve(len)?;
    let mut writer = StreamWriter::try_new(Vec::new(), &batch.schema()).map_err(Failure::unfit)?;
    let schema = std::mem::replace(writer.get_mut(), Vec::with_capacity(len + 4096));
    writer.write(batch).map_err(Failure::unfit)?;
    Ok([schema, std::mem::take(writer.get_mut())].map(|message| {
        let mut rest = Bytes::from(message);
        rest.advance(4);
        let header_len = rest.get_u32_le() as usize;
        let head = FlightData { header: rest.split_to(header_len), ..FlightData::default() };
        [vec![head.encode_to_vec().into()], field(FLIGHT_BODY_TAG, vec![rest])].concat()
    }))
}
