//! The ways to log in to Google that the `object_store` crate lacks.

use std::path::PathBuf;
use std::sync::Arc;

use object_store::StaticCredentialProvider;
use object_store::gcp::{GcpCredential, GcpCredentialProvider};
use serde_json::Value;

use super::login::{Program, Source};
use super::variables::{Variables, has_any};

pub(super) const ENDPOINT: &str = "GOOGLE_BASE_URL";

/// These win over the application's default credentials.
const OWN_CREDENTIALS: [&str; 4] = [
    "GOOGLE_BEARER_TOKEN",
    "GOOGLE_SERVICE_ACCOUNT",
    "GOOGLE_SERVICE_ACCOUNT_KEY",
    "GOOGLE_SERVICE_ACCOUNT_PATH",
];
const FEDERATED_OR_IMPERSONATED: [&str; 3] =
    ["external_account", "external_account_authorized_user", "impersonated_service_account"];

/// gcloud, if the default credentials are of a kind that the crate can't use. The crate reports a bad file.
pub(super) fn program(variables: &Variables) -> Option<Source> {
    if has_any(variables, &OWN_CREDENTIALS) {
        return None;
    }
    let named = variables.get("GOOGLE_APPLICATION_CREDENTIALS").map(PathBuf::from);
    let text = std::fs::read(named.or_else(default_file)?).ok()?;
    let credentials: Value = serde_json::from_slice(&text).ok()?;
    let kind = FEDERATED_OR_IMPERSONATED.into_iter().find(|kind| credentials["type"] == *kind)?;
    let arguments = ["auth", "application-default", "print-access-token"];
    Some(Source::GoogleProgram(Program {
        name: if cfg!(windows) { "gcloud.cmd" } else { "gcloud" }.into(),
        arguments: arguments.map(String::from).into(),
        needed_by: format!("a login to Google of the type {kind}"),
    }))
}

fn default_file() -> Option<PathBuf> {
    let settings = match cfg!(windows) {
        true => PathBuf::from(std::env::var_os("APPDATA")?),
        false => std::env::home_dir()?.join(".config"),
    };
    Some(settings.join("gcloud").join("application_default_credentials.json"))
}

/// The crate logs in for a write even if it is told to sign nothing. With this it reads and asks for nothing.
pub(super) fn no_token() -> GcpCredentialProvider {
    Arc::new(StaticCredentialProvider::new(GcpCredential { bearer: String::new() }))
}
