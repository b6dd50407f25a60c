//! The answers of a streaming call. Many clients write all their requests before they read, so answers
//! are kept for them while there is room.

use std::time::Duration;

use axum::body::Bytes;
use axum::http::{HeaderMap, StatusCode};
use axum::response::Response;
use futures_util::{StreamExt, stream};
use hyper::body::Frame;
use tensorwire_gateway::Permit;
use tokio::sync::{mpsc, watch};

use super::Rpc;
use crate::failure::Failure;
use crate::grpc::frames::{self, Messages};
use crate::grpc::status;

/// What a queued message takes beside its bytes.
const OVERHEAD_BYTES: usize = 512;

/// The work of a streaming call.
pub trait Conversation: Send + 'static {
    /// Gives the trailers.
    fn run(
        self,
        requests: &mut Messages,
        answers: &Answers,
    ) -> impl Future<Output = Result<HeaderMap, Failure>> + Send;
}

/// Answers with what the conversation sends, and then with its end. It is cancelled if the client hangs up.
pub(super) fn converse(rpc: Rpc, conversation: impl Conversation) -> Response {
    let Rpc { gateway, client, mut messages } = rpc;
    let patience = gateway.args.timeout;
    let (queue, mut receiver) = mpsc::unbounded_channel();
    let answers = Answers { queue, queued: watch::Sender::new(0), patience };

    let queued = answers.queued.clone();
    let taken = stream::poll_fn(move |context| receiver.poll_recv(context))
        .inspect(move |_| queued.send_modify(|count| *count -= 1));
    tokio::spawn(async move {
        tokio::select! {
            end = client.deadline.keep(conversation.run(&mut messages, &answers)) => {
                answers.push(vec![Frame::trailers(status::write(end))]);
            }
            () = answers.queue.closed() => {}
        }
        drop(answers);
        // The end lies behind the answers, where a client that is stuck in a write would never see it.
        messages.discard(patience).await;
    });
    frames::respond(HeaderMap::new(), frames::body_of(taken))
}

/// Each message goes as a whole, whoever else has a clone.
#[derive(Clone)]
pub struct Answers {
    queue: mpsc::UnboundedSender<Vec<Frame<Bytes>>>,
    /// How many messages the connection has not taken yet.
    queued: watch::Sender<usize>,
    patience: Duration,
}

impl Answers {
    /// Queues a message, and waits until another may follow. The permit's room shrinks to that of the
    /// message, so let go of the request first.
    pub async fn send(&self, message: Vec<Bytes>, mut permit: Permit) -> Result<(), Failure> {
        let bounds = permit.bounds().clone();
        permit.keep_unread(OVERHEAD_BYTES + message.iter().map(Bytes::len).sum::<usize>());
        self.push(frames::data_frames(message, permit)?);
        let mut queued = self.queued.subscribe();
        while *queued.borrow_and_update() > 0 {
            tokio::select! {
                biased;
                () = bounds.room_for_unread() => break,
                _ = queued.changed() => {}
                () = tokio::time::sleep(self.patience) => return Err(too_many_unread()),
            }
        }
        Ok(())
    }

    fn push(&self, frames: Vec<Frame<Bytes>>) {
        self.queued.send_modify(|count| *count += 1);
        // If the client has hung up, `converse` ends the work.
        let _ = self.queue.send(frames);
    }
}

fn too_many_unread() -> Failure {
    let message = "unread answers have filled their quarter of --max-memory-bytes; \
        read answers while you write";
    Failure::new(StatusCode::TOO_MANY_REQUESTS, message)
}
