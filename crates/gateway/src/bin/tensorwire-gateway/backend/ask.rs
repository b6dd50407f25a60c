//! The calls besides inference, from a client of either protocol to a backend of either.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode};
use futures_util::future::{join_all, try_join_all};
use serde_json::{Value, json};
use tensorwire_gateway::Permit;

use super::{Answer, Group, Replica, none_speaks};
use crate::calls::{self, Access, Call, Response};
use crate::failure::Failure;
use crate::grpc::json::{from_json, to_json};
use crate::names::Names;
use crate::{Gateway, Protocol};

const PROBE_INTERVAL: Duration = Duration::from_secs(1);
const PROBE_TIMEOUT: Duration = Duration::from_secs(3);
/// Of a message that is translated, which takes many times its bytes.
const MAX_TRANSLATED_BYTES: usize = 4 << 20;
const TRANSLATION_FACTOR: usize = 16;

#[derive(Clone, Copy)]
pub struct Question<'q> {
    pub call: &'static Call,
    pub names: &'q Names,
    /// That of the body, and of the answer that is wanted.
    pub protocol: Protocol,
    pub body: &'q Bytes,
    /// With its `?`, or empty.
    pub query: &'q str,
    pub client: &'q HeaderMap,
}

impl<'q> Question<'q> {
    /// One of the gateway's own.
    pub fn new(call: &'static Call, names: &'q Names, client: &'q HeaderMap) -> Self {
        static EMPTY: Bytes = Bytes::new();
        Self { call, names, protocol: Protocol::Http, body: &EMPTY, query: "", client }
    }
}

impl Gateway {
    pub async fn ask(
        &self,
        question: Question<'_>,
        permit: &mut Permit,
    ) -> Result<Answer, Failure> {
        let Question { call, names, .. } = question;
        if std::ptr::eq(call, &calls::READY) {
            return self.readiness(question).await;
        }
        let group = self.backends.of_model(&names.model)?;
        if call.access != Access::Admin {
            return group.ask_any(question, permit).await;
        } else if !self.args.allow_admin {
            let message =
                "this call changes the server, and the gateway was started without --allow-admin";
            return Err(Failure::new(StatusCode::FORBIDDEN, message));
        }
        // Every replica must stay like the others. One server may stand twice, once for each protocol.
        let groups = if names.model.is_empty() {
            &self.backends.groups[..]
        } else {
            std::slice::from_ref(group)
        };
        let mut outcomes = Vec::new();
        for group in groups {
            let speaks = |replica: &&Arc<Replica>| replica.protocol == question.protocol;
            let has_own = group.replicas.iter().any(|replica| speaks(&replica));
            for replica in group.replicas.iter().filter(|replica| !has_own || speaks(replica)) {
                outcomes.push(replica.ask(question, permit).await);
            }
        }
        self.backends.cache.forget(&names.model);
        outcomes
            .into_iter()
            .min_by_key(Result::is_ok)
            .unwrap_or_else(|| Err(none_speaks(question.protocol)))
    }

    /// The gateway is ready if each group has a replica that is.
    async fn readiness(&self, question: Question<'_>) -> Result<Answer, Failure> {
        let own = Question { protocol: Protocol::Http, ..question };
        let of_group = async |group: &Group| group.ask_any(own, &mut self.bounds.permit()).await;
        let mut all = try_join_all(self.backends.groups.iter().map(of_group)).await.map(drop);
        if self.stopping.is_cancelled() {
            all = Err(Failure::new(StatusCode::SERVICE_UNAVAILABLE, "the gateway is stopping"));
        }
        let body = match question.protocol {
            Protocol::Grpc => truth(all.is_ok())?,
            Protocol::Http => all.map(|()| Bytes::new()).map_err(|failure| {
                match failure.error.status().as_u16() {
                    502 | 504 => Failure::new(StatusCode::SERVICE_UNAVAILABLE, &failure.error),
                    _ => failure,
                }
            })?,
        };
        Ok(Answer::new(question.protocol, HeaderMap::new(), body))
    }
}

impl Group {
    /// Such a call changes nothing, so another replica gets it whatever became of the first.
    async fn ask_any(
        &self,
        question: Question<'_>,
        permit: &mut Permit,
    ) -> Result<Answer, Failure> {
        let mut first = None;
        for replica in self.in_order(None, Some(question.protocol)) {
            match replica.ask(question, permit).await {
                Err(failure)
                    if failure.error.status().is_server_error()
                        || failure.is_absence()
                        || question.call.response == Response::Truth =>
                {
                    first.get_or_insert(failure);
                }
                outcome => return outcome,
            }
        }
        Err(first.unwrap_or_else(|| none_speaks(question.protocol)))
    }
}

impl Replica {
    pub(super) async fn ask(
        &self,
        question: Question<'_>,
        permit: &mut Permit,
    ) -> Result<Answer, Failure> {
        let Question { call, names, query, client, .. } = question;
        let is_translated = self.protocol != question.protocol;
        if is_translated && call.response == Response::Untranslated {
            return Err(none_speaks(question.protocol));
        }
        let body = if is_translated {
            translated_request(question, permit)?
        } else {
            question.body.clone()
        };
        let answer = match self.protocol {
            Protocol::Grpc => self.grpc(call.rpc, client, vec![body], permit).await,
            Protocol::Http => {
                let route = format!("{}{query}", names.route(call.routes)?);
                let body = Vec::from_iter(
                    (call.method == Method::POST && !body.is_empty()).then_some(body),
                );
                let own = HeaderMap::from_iter(body.first().map(|_| (CONTENT_TYPE, JSON)));
                self.http(&call.method, &route, client, own, &body, permit).await
            }
        };
        if is_translated { translated_answer(question, answer, permit) } else { answer }
    }
}

const JSON: HeaderValue = HeaderValue::from_static("application/json");

fn make_room(message: &Bytes, permit: &mut Permit) -> Result<(), Failure> {
    if message.len() > MAX_TRANSLATED_BYTES {
        let message = format!(
            "between HTTP and gRPC, this call may have at most {MAX_TRANSLATED_BYTES} bytes"
        );
        return Err(Failure::new(StatusCode::PAYLOAD_TOO_LARGE, message));
    }
    Ok(permit.reserve(message.len() * TRANSLATION_FACTOR)?)
}

fn translated_request(question: Question<'_>, permit: &mut Permit) -> Result<Bytes, Failure> {
    let Question { call, names, body, .. } = question;
    make_room(body, permit)?;
    if question.protocol == Protocol::Grpc {
        let mut fields = to_json(call.request, body).map_err(Failure::bad_request)?;
        fields.as_object_mut().into_iter().for_each(|fields| {
            fields.retain(|key, _| names.get().iter().all(|(own, _)| own != key))
        });
        return Ok(fields.to_string().into());
    }
    let mut fields = serde_json::Map::new();
    if !body.trim_ascii().is_empty() {
        fields = serde_json::from_slice(body).map_err(Failure::bad_request)?;
    }
    fields.extend(names.get().map(|(key, name)| (key.into(), name.into())));
    from_json(call.request, &fields.into()).map_err(Failure::bad_request)
}

fn truth(is_so: bool) -> Result<Bytes, Failure> {
    from_json("Truth", &json!({"is_so": is_so})).map_err(unreadable)
}

fn unreadable(cause: impl std::fmt::Display) -> Failure {
    Failure::bad_gateway(format_args!("gave an answer that can't be read: {cause}"))
}

fn translated_answer(
    question: Question<'_>,
    answer: Result<Answer, Failure>,
    permit: &mut Permit,
) -> Result<Answer, Failure> {
    let Question { call, protocol, .. } = question;
    let answer = match answer {
        Err(failure)
            if (call.response, protocol) == (Response::Truth, Protocol::Grpc)
                && matches!(failure.error.status().as_u16(), 400 | 404 | 503) =>
        {
            return Ok(Answer::new(protocol, HeaderMap::new(), truth(false)?));
        }
        answer => answer?,
    };
    make_room(&answer.body, permit)?;
    let parsed = || serde_json::from_slice::<Value>(&answer.body).map_err(unreadable);
    let as_json = |kind| to_json(kind, &answer.body).map_err(unreadable);
    let body = match (call.response, protocol) {
        (Response::Untranslated, _) | (Response::Message("Nothing"), _) => Bytes::new(),
        (Response::Truth, Protocol::Grpc) => truth(true)?,
        (Response::Truth, Protocol::Http) if as_json("Truth")?["is_so"] == true => Bytes::new(),
        (Response::Truth, Protocol::Http) => return Err(Failure::bad_request("it is not ready")),
        (Response::Message(kind), Protocol::Grpc) => {
            from_json(kind, &parsed()?).map_err(unreadable)?
        }
        (Response::Message(kind), Protocol::Http) => as_json(kind)?.to_string().into(),
        (Response::Wrapped(kind, key), Protocol::Grpc) => {
            from_json(kind, &json!({key: parsed()?})).map_err(unreadable)?
        }
        (Response::Wrapped(kind, key), Protocol::Http) => as_json(kind)?[key].to_string().into(),
    };
    let mut headers = answer.passing_headers();
    headers.insert(CONTENT_TYPE, JSON);
    Ok(Answer::new(protocol, headers, body))
}

/// Keeps track of which replicas are up, where there is a choice.
pub async fn watch(gateway: Arc<Gateway>) {
    let groups = gateway.backends.groups.iter().filter(|group| group.replicas.len() > 1);
    let (names, headers) = (Names::default(), HeaderMap::new());
    let (question, bounds) = (Question::new(&calls::READY, &names, &headers), &gateway.bounds);
    let mut probes = Vec::new();
    for replica in groups.flat_map(|group| &group.replicas) {
        probes.push(async move {
            loop {
                let answer = tokio::time::timeout(
                    PROBE_TIMEOUT,
                    replica.ask(question, &mut bounds.permit()),
                )
                .await;
                // A server that wants a client's token, or lacks the route, is still there.
                let is_there = |failure: Failure| {
                    failure.is_absence() || matches!(failure.error.status().as_u16(), 401 | 403)
                };
                replica.set_up(answer.is_ok_and(|answer| answer.err().is_none_or(is_there)));
                tokio::time::sleep(PROBE_INTERVAL).await;
            }
        });
    }
    join_all(probes).await;
}
