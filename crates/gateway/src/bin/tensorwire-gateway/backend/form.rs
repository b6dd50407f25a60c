//! Whether an HTTP backend takes tensors in the binary form, or only as JSON.

use std::time::Instant;

use serde_json::Value;

use super::metadata::LIFETIME;
use super::{Question, Replica};
use crate::args::Form;
use crate::client::Client;
use crate::failure::Failure;
use crate::names::Names;
use crate::{Gateway, calls, locked};

/// KServe has had the binary form since this version, and doesn't list it.
const KSERVE_WITH_BINARY: (u32, u32) = (0, 14);

/// What a replica last told of its forms.
#[derive(Clone, Copy)]
pub struct Told {
    since: Instant,
    has_binary: Option<bool>,
}

impl Gateway {
    /// It gives `None` for a backend that doesn't tell.
    pub async fn has_binary_form(
        &self,
        replica: &Replica,
        client: &Client,
    ) -> Result<Option<bool>, Failure> {
        if self.args.backend_form != Form::Auto {
            return Ok(Some(self.args.backend_form == Form::Binary));
        }
        let told = *locked(&replica.form);
        if let Some(told) = told.filter(|told| told.since.elapsed() < LIFETIME) {
            return Ok(told.has_binary);
        }
        let question = Question::new(&calls::SERVER, Names::default(), client.clone());
        let answer = replica.ask(&question, &mut self.bounds.permit()).await;
        let had_binary = told.and_then(|told| told.has_binary);
        let has_binary = match answer.and_then(|answer| answer.json()) {
            Ok(server) => Some(has_binary(&server)),
            // Only Triton refuses in these words.
            Err(failure) if failure.is_restricted_by_triton() => Some(true),
            // One failure says nothing of the form.
            Err(_) if had_binary.is_some() => return Ok(had_binary),
            Err(failure) if failure.is_absence() => None,
            // The next client may be told, so this is not kept.
            Err(failure) if failure.is_denial() => return Ok(None),
            Err(failure) => return Err(failure.unsent()),
        };
        *locked(&replica.form) = Some(Told { since: Instant::now(), has_binary });
        Ok(has_binary)
    }
}

/// Judges by a server's metadata.
fn has_binary(server: &Value) -> bool {
    let mut extensions = server["extensions"].as_array().into_iter().flatten();
    extensions.any(|name| name == "binary_tensor_data")
        || (server["name"] == "kserve" && version(server) >= Some(KSERVE_WITH_BINARY))
}

/// The first two numbers of a version such as `0.14.0rc1`.
fn version(server: &Value) -> Option<(u32, u32)> {
    let mut numbers = server["version"].as_str()?.split(|letter: char| !letter.is_ascii_digit());
    Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn kserve_is_judged_by_its_version_and_others_by_their_list() {
        let kserve = |version| has_binary(&json!({"name": "kserve", "version": version}));
        assert!(["0.14.0rc0", "0.14", "0.20.1", "1.0.0"].into_iter().all(kserve));
        assert!(!["0.9.0", "0.13.1", "0.2", "", "next"].into_iter().any(kserve));
        assert!(has_binary(&json!({"name": "triton", "extensions": ["binary_tensor_data"]})));
        assert!(!has_binary(&json!({"name": "mlserver", "version": "1.7.1", "extensions": []})));
    }
}
