//! The settings of AWS that the `object_store` crate doesn't read, or reads in another way than AWS's own tools.

use std::io;
use std::net::IpAddr;
use std::path::PathBuf;

use reqwest::Url;

use super::invalid;
use super::login::{Container, Program, Source};
use super::variables::{Variables, has_any, is_on};

/// The first that is set counts.
pub(super) const ENDPOINTS: [&str; 3] = ["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"];
const VIRTUAL_HOSTS: &str = "AWS_VIRTUAL_HOSTED_STYLE_REQUEST";
const PROCESS: &str = "credential_process";
/// Where the agents of ECS and EKS listen. The first is that of ECS.
const AGENTS: [&str; 4] = ["169.254.170.2", "169.254.170.23", "fd00:ec2::23", "localhost"];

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

/// Adds what the profile sets and the environment doesn't. Credentials come from one place only: it gives
/// the program that has them, if the profile leaves them to one.
pub(super) fn add_profile(
    variables: &mut Variables,
    is_anonymous: bool,
) -> io::Result<Option<Source>> {
    let named = variables.get("AWS_PROFILE").or(variables.get("AWS_DEFAULT_PROFILE")).cloned();
    let name = named.as_deref().unwrap_or("default");
    let (config, credentials) = (
        text_of(variables, "AWS_CONFIG_FILE", "config")?,
        text_of(variables, "AWS_SHARED_CREDENTIALS_FILE", "credentials")?,
    );
    let found = [
        section(&config, &["default"]).filter(|_| name == "default"),
        section(&config, &["profile", name]),
        section(&credentials, &[name]),
    ];
    if named.is_some() && found.iter().all(Option::is_none) {
        return Err(invalid(format!(
            "AWS_PROFILE names {name:?}, which neither ~/.aws/config nor ~/.aws/credentials has"
        )));
    }
    let has_saved_keys = found[2].as_ref().is_some_and(|keys| keys.contains_key(KEYS[0].0));
    let mut profile: Variables = found.into_iter().flatten().flatten().collect();
    let services = profile.get("services").and_then(|name| section(&config, &["services", name]));
    profile.extend(services.into_iter().flatten());

    let (credentials, program): (&[_], _) =
        if is_anonymous || has_any(variables, &[KEYS[0].1, WEB_IDENTITY[0].1]) {
            (&[], None)
        } else if profile.contains_key(WEB_IDENTITY[0].0) {
            (&WEB_IDENTITY, None)
        } else {
            match program_of(name, &profile, has_saved_keys)? {
                None => (&KEYS, None),
                program => (&[], program),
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
    Ok(program.map(Source::AwsProgram))
}

/// The order is botocore's: a role, single sign-on, the keys in the file of credentials, `aws login`, a process.
fn program_of(
    name: &str,
    profile: &Variables,
    has_saved_keys: bool,
) -> io::Result<Option<Program>> {
    let needed_by = format!("the AWS profile {name:?}");
    if has_any(profile, &["role_arn", "sso_account_id", "sso_role_name"])
        || (profile.contains_key("login_session") && !has_saved_keys)
    {
        let arguments =
            ["configure", "export-credentials", "--format=process", &format!("--profile={name}")];
        let arguments = arguments.map(String::from).into();
        return Ok(Some(Program { name: "aws".into(), arguments, needed_by }));
    }
    let Some(line) = profile.get(PROCESS).filter(|_| !has_saved_keys) else {
        return Ok(None);
    };
    // On Windows a backslash is a part of a path.
    let line = if cfg!(windows) { line.replace('\\', r"\\") } else { line.clone() };
    let mut words = shlex::split(&line).unwrap_or_default().into_iter();
    let name = words
        .next()
        .ok_or_else(|| invalid(format!("the credential_process of {needed_by} is no command")))?;
    Ok(Some(Program { name, arguments: words.collect(), needed_by }))
}

fn has_keys_or_identity(variables: &Variables) -> bool {
    has_any(variables, &[KEYS[0].1, KEYS[1].1])
        || WEB_IDENTITY[..2].iter().all(|(_, name)| variables.contains_key(*name))
}

/// The container's agent, if there is one and nothing comes before it.
pub(super) fn container(variables: &Variables) -> io::Result<Option<Source>> {
    let get = |name: &str| variables.get(&format!("AWS_CONTAINER_{name}")).cloned();
    let of_ecs = get("CREDENTIALS_RELATIVE_URI").map(|path| format!("http://{}{path}", AGENTS[0]));
    let url = of_ecs.or(get("CREDENTIALS_FULL_URI"));
    let Some(url) = url.filter(|_| !has_keys_or_identity(variables)) else { return Ok(None) };
    let url = Url::parse(&url).ok().filter(keeps_secrets).ok_or_else(|| {
        invalid("the URI of the container's credentials must be HTTPS, on loopback, or that of ECS or EKS")
    })?;
    let (token_file, token) = (get("AUTHORIZATION_TOKEN_FILE"), get("AUTHORIZATION_TOKEN"));
    Ok(Some(Source::AwsContainer(Container { url, token_file, token })))
}

/// Whether a token and credentials can go there and back unseen.
fn keeps_secrets(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    url.scheme() == "https"
        || AGENTS.contains(&host)
        || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

/// Whether only the machine could have any, and it must not be asked.
pub(super) fn has_no_credentials(variables: &Variables) -> bool {
    is_on(variables, "AWS_EC2_METADATA_DISABLED") && !has_keys_or_identity(variables)
}

fn endpoint(variables: &Variables) -> Option<Url> {
    ENDPOINTS.iter().find_map(|name| variables.get(*name))?.parse().ok()
}

/// With virtual hosts, the crate takes an endpoint for that of the bucket, and never sends the bucket's name.
pub(super) fn put_bucket_in_endpoint(variables: &mut Variables, bucket: &str) -> io::Result<()> {
    if !is_on(variables, VIRTUAL_HOSTS) {
        return Ok(());
    } else if bucket.contains(char::is_uppercase) {
        return Err(invalid(format!(
            "a host has no capitals, and would name another bucket; unset {VIRTUAL_HOSTS}"
        )));
    }
    let Some(mut url) = endpoint(variables) else { return Ok(()) };
    let start = format!("{bucket}.");
    // For the bucket `minio`, the host `minio.corp` may be its own or the server's. A wrong guess writes elsewhere.
    if url.domain().is_some_and(|host| host.starts_with(&start)) {
        return Err(invalid(format!(
            "the endpoint's host starts with the bucket's name; take that out of the endpoint, \
             or unset {VIRTUAL_HOSTS} if it is the server's own name"
        )));
    }
    let host = url.domain().map(|host| format!("{start}{host}"));
    if host.is_some_and(|host| url.set_host(Some(&host)).is_ok()) {
        variables.insert(ENDPOINTS[0].into(), url.as_str().trim_end_matches('/').into());
    } else {
        // An IP address has no room for a name, so the bucket goes in the path.
        variables.remove(VIRTUAL_HOSTS);
    }
    Ok(())
}

pub(super) fn is_r2(variables: &Variables) -> bool {
    endpoint(variables).is_some_and(|url| {
        url.domain().is_some_and(|host| host.ends_with(".r2.cloudflarestorage.com"))
    })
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

/// The keys of a section, as botocore reads them. Those that are indented under a key without a value are named
/// `outer.inner`.
fn section(text: &str, wanted: &[&str]) -> Option<Variables> {
    let (mut found, mut is_inside) = (None::<Variables>, false);
    // The key that lines of a deeper indent belong to, and its own indent.
    let mut open = None::<(String, usize)>;
    for line in text.trim_start_matches('\u{feff}').lines() {
        let (indent, line) = (line.len() - line.trim_start().len(), line.trim());
        if line.is_empty() || line.starts_with(['#', ';']) {
            continue;
        } else if let Some((heading, _)) =
            line.strip_prefix('[').and_then(|rest| rest.split_once(']'))
        {
            (is_inside, open) = (is_heading_of(heading, wanted), None);
            found = found.or(is_inside.then(Variables::new));
            continue;
        }
        let Some(keys) = found.as_mut().filter(|_| is_inside) else { continue };
        let pair = line.split_once(['=', ':']);
        let pair = pair.map(|(key, value)| (key.trim().to_ascii_lowercase(), value.trim()));
        match (open.clone().filter(|(_, own)| indent > *own), pair) {
            (Some((key, _)), _) if key == PROCESS => {
                keys.entry(key).or_default().extend([" ", line]);
            }
            (Some((outer, _)), Some((key, value))) => {
                keys.insert(format!("{outer}.{key}"), value.into());
            }
            (None, Some((key, value))) => {
                open = (value.is_empty() || key == PROCESS).then(|| (key.clone(), indent));
                keys.extend((!value.is_empty()).then(|| (key, value.into())));
            }
            (_, None) => {}
        }
    }
    found
}

/// A name with spaces may stand in quotes.
fn is_heading_of(heading: &str, words: &[&str]) -> bool {
    heading.split_whitespace().eq(words.iter().flat_map(|word| word.split_whitespace()))
        || shlex::split(heading).is_some_and(|own| own == words)
}

#[cfg(test)]
mod tests {
    use super::super::variables::of;
    use super::*;

    #[test]
    fn a_profile_is_read_as_users_type_it() {
        let text = "[profile a]\nregion = no\n[profile \"my prof\"] # at work\r\n  Region: eu\n  s3 =\n    \
            endpoint_url = http://b\n  role_arn = arn:c\n  credential_process: keys --a=1\n    --role arn:d\n";
        let keys = [
            ("region", "eu"),
            ("s3.endpoint_url", "http://b"),
            ("role_arn", "arn:c"),
            (PROCESS, "keys --a=1 --role arn:d"),
        ];
        assert_eq!(section(text, &["profile", "my prof"]), Some(of(&keys)));
        assert_eq!(section(text, &["profile", "my"]), None);
    }

    #[test]
    fn a_containers_token_goes_only_where_it_stays_secret() {
        let is_taken = |kind: &str, uri| {
            let name = format!("AWS_CONTAINER_CREDENTIALS_{kind}_URI");
            container(&of(&[(&name, uri)])).is_ok_and(|source| source.is_some())
        };
        for uri in ["http://localhost:1338/a", "http://[::1]/a", "https://agent.test/a"] {
            assert!(is_taken("FULL", uri), "{uri}");
        }
        assert!(!is_taken("FULL", "http://agent.test/a") && !is_taken("FULL", "agent"));
        assert!(is_taken("RELATIVE", "/v2/a") && !is_taken("RELATIVE", "@agent.test/a"));
    }
}
