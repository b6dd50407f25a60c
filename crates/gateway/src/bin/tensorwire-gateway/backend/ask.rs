//! The calls besides inference, from a client of either protocol to a backend of either.

use axum::body::Bytes;
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, Method};
use tensorwire_gateway::Permit;

use super::{Answer, Group, Replica, none_speaks, translate};
use crate::calls::{self, Call, Response};
use crate::client::Client;
use crate::failure::Failure;
use crate::headers::JSON;
use crate::names::Names;
use crate::{Gateway, Protocol};

#[derive(Clone)]
pub struct Question {
    pub call: &'static Call,
    pub names: Names,
    pub client: Client,
    /// The protocol of the body, in which the answer is wanted too.
    pub protocol: Protocol,
    pub body: Bytes,
    /// The URL's query with its `?`, or empty.
    pub query: String,
}

impl Question {
    /// A question over HTTP that has no body and no query.
    pub fn new(call: &'static Call, names: Names, client: Client) -> Self {
        let (protocol, body, query) = (Protocol::Http, Bytes::new(), String::new());
        Self { call, names, client, protocol, body, query }
    }
}

impl Gateway {
    /// Answers a client whose access has been checked.
    pub async fn ask(&self, question: Question, permit: &mut Permit) -> Result<Answer, Failure> {
        if question.call.changes_the_server() {
            self.backends.change(question, permit).await
        } else if question.call.rpc == calls::READY.rpc {
            self.answer_readiness(question).await
        } else if question.call.response == Response::Truth {
            self.backends.of_model(&question.names.model)?.probe(&question, &self.bounds).await
        } else {
            self.backends.of_model(&question.names.model)?.ask_any(&question, permit).await
        }
    }
}

impl Group {
    /// Asks the replicas in turn until one knows. The call changes nothing, so repeating it is safe.
    async fn ask_any(&self, question: &Question, permit: &mut Permit) -> Result<Answer, Failure> {
        let another_may_know =
            |failure: &Failure| failure.status().is_server_error() || failure.is_absence();
        let mut first_failure = None;
        for replica in self.in_turn(Some(question.protocol)) {
            match replica.ask(question, permit).await {
                Err(failure) if another_may_know(&failure) => first_failure.get_or_insert(failure),
                outcome => return outcome,
            };
        }
        Err(first_failure.unwrap_or_else(|| none_speaks(question.protocol)))
    }
}

impl Replica {
    pub(super) async fn ask(
        &self,
        question: &Question,
        permit: &mut Permit,
    ) -> Result<Answer, Failure> {
        let body = translate::request(question, self.protocol, permit)?;
        self.ask_with(question, body, permit).await
    }

    /// `body` is that of the question, in this replica's protocol.
    pub(super) async fn ask_with(
        &self,
        question: &Question,
        body: Bytes,
        permit: &mut Permit,
    ) -> Result<Answer, Failure> {
        let Question { call, names, client, query, .. } = question;
        let answer = match self.protocol {
            Protocol::Grpc => self.grpc(call.rpc, client, vec![body], permit).await,
            Protocol::Http => {
                let route = names.route(call.routes)? + query;
                let (mut own, mut pieces) = (HeaderMap::new(), Vec::new());
                if call.method == Method::POST && !body.is_empty() {
                    own.insert(CONTENT_TYPE, JSON);
                    pieces.push(body);
                }
                self.http(&call.method, &route, client, own, &pieces, permit).await
            }
        };
        if self.protocol == question.protocol {
            return answer;
        }
        translate::answer(question, answer, permit)
    }
}
