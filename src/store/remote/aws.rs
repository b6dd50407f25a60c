//! The settings of AWS that the `object_store` crate doesn't read: profiles, and the switch for the
//! machine's own credentials.

use std::io;
use std::path::PathBuf;

use super::bucket::Variables;
use super::invalid;

const KEYS: [(&str, &str); 3] = [
    ("aws_access_key_id", "AWS_ACCESS_KEY_ID"),
    ("aws_secret_access_key", "AWS_SECRET_ACCESS_KEY"),
    ("aws_session_token", "AWS_SESSION_TOKEN"),
];
const WEB_IDENTITY: [(&str, &str); 3] = [
    ("web_identity_token_file", "AWS_WEB_IDENTITY_TOKEN_FILE"),
    ("role_arn", "AWS_ROLE_ARN"),
    ("role_session_name", "AWS_ROLE_SESSION_NAME"),
];
/// `AWS_REGION` wins over `AWS_DEFAULT_REGION`.
const OTHERS: [(&str, &str); 4] = [
    ("region", "AWS_DEFAULT_REGION"),
    ("endpoint_url", "AWS_ENDPOINT_URL"),
    ("s3.endpoint_url", "AWS_ENDPOINT_URL"),
    ("ca_bundle", "AWS_CA_BUNDLE"),
];

/// Adds what the profile sets and the environment doesn't. Credentials come from one place only.
pub(super) fn add_profile(variables: &mut Variables, is_anonymous: bool) -> io::Result<()> {
    let named = variables.get("AWS_PROFILE").or(variables.get("AWS_DEFAULT_PROFILE")).cloned();
    let name = named.as_deref().unwrap_or("default");
    let (config, credentials) = (
        text_of(variables, "AWS_CONFIG_FILE", "config")?,
        text_of(variables, "AWS_SHARED_CREDENTIALS_FILE", "credentials")?,
    );
    let found = [
        section(&config, "default").filter(|_| name == "default"),
        section(&config, &format!("profile {name}")),
        section(&credentials, name),
    ];
    if named.is_some() && found.iter().all(Option::is_none) {
        return Err(invalid(format!(
            "AWS_PROFILE names {name:?}, which neither ~/.aws/config nor ~/.aws/credentials has"
        )));
    }
    let mut profile: Variables = found.into_iter().flatten().flatten().collect();
    let services =
        profile.get("services").and_then(|name| section(&config, &format!("services {name}")));
    profile.extend(services.into_iter().flatten());

    let has = |key: &str| profile.contains_key(key);
    let unsupported = ["role_arn", "sso_session", "sso_start_url", "login_session"]
        .into_iter()
        .find(|key| has(key));
    let credentials: &[_] = match unsupported
        .or((has("credential_process") && !has(KEYS[0].0)).then_some("credential_process"))
    {
        _ if is_anonymous
            || [KEYS[0].1, WEB_IDENTITY[0].1].iter().any(|name| variables.contains_key(*name)) =>
        {
            &[]
        }
        _ if has(WEB_IDENTITY[0].0) => &WEB_IDENTITY,
        None => &KEYS,
        Some(key) => {
            let advice = "run eval \"$(aws configure export-credentials --format env)\" first";
            return Err(invalid(format!(
                "the AWS profile {name:?} has {key}, which is not supported; {advice}"
            )));
        }
    };
    let settings = credentials
        .iter()
        .chain(&OTHERS)
        .filter_map(|(key, name)| Some((String::from(*name), profile.get(*key)?.clone())));
    let mut all: Variables = settings.collect();
    all.extend(
        variables
            .get("AWS_EC2_METADATA_SERVICE_ENDPOINT")
            .map(|url| ("AWS_METADATA_ENDPOINT".into(), url.trim_end_matches('/').into())),
    );
    all.append(variables);
    *variables = all;
    Ok(())
}

/// Whether only the machine could have any, and it must not be asked.
pub(super) fn has_no_credentials(variables: &Variables) -> bool {
    let sources = [
        KEYS[0].1,
        KEYS[1].1,
        WEB_IDENTITY[0].1,
        "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
        "AWS_SKIP_SIGNATURE",
    ];
    let has_all = |names: [&str; 2]| names.iter().all(|name| variables.contains_key(*name));
    variables
        .get("AWS_EC2_METADATA_DISABLED")
        .is_some_and(|value| value.eq_ignore_ascii_case("true"))
        && !sources.iter().any(|name| variables.contains_key(*name))
        && !has_all([
            "AWS_CONTAINER_CREDENTIALS_FULL_URI",
            "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
        ])
}

/// One of the two shared files, which need not exist.
fn text_of(variables: &Variables, variable: &str, name: &str) -> io::Result<String> {
    let home = std::env::home_dir().unwrap_or_default();
    let expanded = |path: &String| {
        path.strip_prefix("~/").map_or_else(|| PathBuf::from(path), |rest| home.join(rest))
    };
    let path = variables.get(variable).map_or_else(|| home.join(".aws").join(name), expanded);
    match std::fs::read_to_string(&path) {
        Err(error)
            if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) =>
        {
            Ok(String::new())
        }
        text => text.map_err(|error| invalid(format!("{}: {error}", path.display()))),
    }
}

/// The keys of a section. Those that are indented under a key without a value are named `outer.inner`.
fn section(text: &str, wanted: &str) -> Option<Variables> {
    let (mut found, mut is_inside, mut outer) = (None::<Variables>, false, None::<String>);
    for line in text
        .trim_start_matches('\u{feff}')
        .lines()
        .filter(|line| !line.trim_start().starts_with(['#', ';']))
    {
        if let Some((name, _)) = line.trim().strip_prefix('[').and_then(|rest| rest.split_once(']'))
        {
            (is_inside, outer) = (name.split_whitespace().eq(wanted.split_whitespace()), None);
            found = found.or(is_inside.then(Variables::new));
        } else if let (true, Some(keys), Some((key, value))) =
            (is_inside, &mut found, line.split_once('='))
        {
            let (key, value) = (key.trim().to_ascii_lowercase(), value.trim());
            match outer.as_ref().filter(|_| line.starts_with(char::is_whitespace)) {
                Some(outer) => _ = keys.insert(format!("{outer}.{key}"), value.into()),
                None if value.is_empty() => outer = Some(key),
                None => (outer, _) = (None, keys.insert(key, value.into())),
            }
        }
    }
    found
}
