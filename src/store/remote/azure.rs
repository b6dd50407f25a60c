//! Azure's account and its endpoint: from a connection string, from single variables, or from the URL.

use std::io;

use reqwest::Url;

use super::invalid;
use super::variables::Variables;

pub(super) const ENDPOINT: &str = "AZURE_STORAGE_ENDPOINT";
const ACCOUNT: &str = "AZURE_STORAGE_ACCOUNT_NAME";
const KEY: &str = "AZURE_STORAGE_ACCOUNT_KEY";
const SAS: &str = "AZURE_STORAGE_SAS_KEY";
const EMULATOR: &str = "AZURE_STORAGE_USE_EMULATOR";
const EMULATOR_ACCOUNT: &str = "devstoreaccount1";

/// What is meant for one account, and must not go to another.
const OF_ONE_ACCOUNT: [&str; 7] = [
    ENDPOINT,
    KEY,
    SAS,
    EMULATOR,
    "AZURE_STORAGE_ACCESS_KEY",
    "AZURE_STORAGE_MASTER_KEY",
    "AZURE_STORAGE_SAS_TOKEN",
];
/// A URL alone can lead only to these, since a principal's token goes wherever it leads.
const CLOUDS: [&str; 4] =
    ["core.windows.net", "core.chinacloudapi.cn", "core.usgovcloudapi.net", "fabric.microsoft.com"];

/// Leaves the settings of one account: that of the URL's host if it has one, and else that of the environment.
pub(super) fn choose_account(variables: &mut Variables, host: Option<&str>) -> io::Result<()> {
    gather(variables);
    let Some(host) = host else { return Ok(()) };
    let (account, cloud) = account_and_cloud(host)
        .ok_or_else(|| invalid("its host must be like ACCOUNT.dfs.core.windows.net"))?;
    if variables.contains_key(ACCOUNT) && !are_for(variables, account, cloud) {
        variables.retain(|name, _| !OF_ONE_ACCOUNT.contains(&name.as_str()));
    }
    variables.insert(ACCOUNT.into(), account.into());
    if !variables.contains_key(ENDPOINT) {
        if !CLOUDS.contains(&cloud) {
            return Err(invalid(format!(
                "its host is in no known cloud of Azure; if you trust it, set {ENDPOINT}"
            )));
        }
        variables.insert(ENDPOINT.into(), format!("https://{account}.blob.{cloud}"));
    }
    Ok(())
}

/// Whether this host is that of the environment's account, which `az://` stands for.
pub(super) fn is_set_up(mut variables: Variables, host: &str) -> bool {
    gather(&mut variables);
    account_and_cloud(host).is_some_and(|(account, cloud)| are_for(&variables, account, cloud))
}

fn account_and_cloud(host: &str) -> Option<(&str, &str)> {
    let (account, rest) = host.split_once('.')?;
    Some((account, rest.strip_prefix("dfs.").or(rest.strip_prefix("blob."))?))
}

/// Two clouds may each have an account of one name.
fn are_for(variables: &Variables, account: &str, cloud: &str) -> bool {
    let endpoint = variables.get(ENDPOINT).and_then(|text| Url::parse(text).ok());
    let own_cloud = endpoint.as_ref().and_then(|url| Some(url.domain()?.split_once(".blob.")?.1));
    variables.get(ACCOUNT).is_some_and(|own| own == account)
        && own_cloud.is_none_or(|own| own == cloud)
}

/// Puts all that Azure's own tools take under the names that the `object_store` crate has.
fn gather(variables: &mut Variables) {
    let text = variables.remove("AZURE_STORAGE_CONNECTION_STRING").unwrap_or_default();
    let mut connection = of_connection_string(&text);
    if variables.get(ACCOUNT).zip(connection.get(ACCOUNT)).is_none_or(|(one, other)| one == other) {
        connection.append(variables);
        *variables = connection;
    }
    // Programs for Azure's other services set this too, so it must not draw a connection string's SAS to them.
    rename(variables, "AZURE_ENDPOINT", ENDPOINT);
    rename(variables, "AZURE_STORAGE_ACCOUNT", ACCOUNT);
    rename(variables, "AZURE_STORAGE_KEY", KEY);
    if let Some(endpoint) = variables.get_mut(ENDPOINT) {
        endpoint.truncate(endpoint.trim_end_matches('/').len());
        // The crate insists on a name, though only a signature by a key has it.
        let account = account_at(endpoint).unwrap_or_else(|| "unnamed".into());
        variables.entry(ACCOUNT.into()).or_insert(account);
    }
}

fn rename(variables: &mut Variables, theirs: &str, ours: &str) {
    if let Some(value) = variables.remove(theirs) {
        variables.entry(ours.into()).or_insert(value);
    }
}

fn of_connection_string(text: &str) -> Variables {
    let entries =
        || text.trim_matches(['"', '\'']).split(';').filter_map(|entry| entry.split_once('='));
    let get = |wanted: &str| {
        let (_, value) = entries().find(|(key, _)| key.trim().eq_ignore_ascii_case(wanted))?;
        Some(value.trim().to_owned())
    };
    let endpoint = get("BlobEndpoint").or_else(|| {
        let protocol = get("DefaultEndpointsProtocol").unwrap_or_else(|| "https".into());
        Some(format!("{protocol}://{}.blob.{}", get("AccountName")?, get("EndpointSuffix")?))
    });
    let emulator = get("UseDevelopmentStorage").filter(|value| value.eq_ignore_ascii_case("true"));
    let account = get("AccountName").or_else(|| account_at(endpoint.as_ref()?));
    let settings = [
        (ACCOUNT, account.or(emulator.as_ref().map(|_| EMULATOR_ACCOUNT.into()))),
        (ENDPOINT, endpoint),
        (KEY, get("AccountKey")),
        (SAS, get("SharedAccessSignature")),
        (EMULATOR, emulator),
    ];
    settings.into_iter().filter_map(|(name, value)| Some((name.into(), value?))).collect()
}

/// A cloud has the account in the host, and an emulator in the path. A custom domain doesn't tell it.
fn account_at(endpoint: &str) -> Option<String> {
    let url = Url::parse(endpoint).ok()?;
    let account = match url.domain().filter(|host| host.contains(".blob.")) {
        Some(host) => host.split('.').next(),
        None => url.path_segments()?.next(),
    };
    account.filter(|account| !account.is_empty()).map(String::from)
}

#[cfg(test)]
mod tests {
    use super::super::variables::of;
    use super::*;

    const CHINA: &str =
        "AccountName=a;SharedAccessSignature=sig=1;EndpointSuffix=core.chinacloudapi.cn";

    /// The account, the endpoint and the SAS.
    fn chosen(connection: &str, others: &[(&str, &str)], host: Option<&str>) -> io::Result<String> {
        let mut variables = of(others);
        variables.insert("AZURE_STORAGE_CONNECTION_STRING".into(), connection.into());
        choose_account(&mut variables, host)?;
        Ok([ACCOUNT, ENDPOINT, SAS]
            .map(|name| variables.get(name).map_or("-", String::as_str))
            .join(" "))
    }

    #[test]
    fn a_connection_string_gives_the_account_and_its_cloud() {
        for (connection, expected) in [
            (CHINA, "a https://a.blob.core.chinacloudapi.cn sig=1"),
            (
                "blobendpoint=https://a.blob.core.windows.net/;SharedAccessSignature=sv=2&sig=1;",
                "a https://a.blob.core.windows.net sv=2&sig=1",
            ),
            (
                "BlobEndpoint=https://files.test;SharedAccessSignature=sig=1",
                "unnamed https://files.test sig=1",
            ),
        ] {
            assert_eq!(chosen(connection, &[], None).unwrap(), expected);
        }
    }

    #[test]
    fn the_emulator_does_not_stand_in_for_a_real_account() {
        let is_emulated = |others: &[(&str, &str)], host| {
            let mut variables = of(others);
            variables
                .extend(of(&[("AZURE_STORAGE_CONNECTION_STRING", "UseDevelopmentStorage=true")]));
            choose_account(&mut variables, host).unwrap();
            variables.contains_key(EMULATOR)
        };
        assert!(is_emulated(&[], None));
        assert!(!is_emulated(&[(ACCOUNT, "a")], None));
        assert!(!is_emulated(&[], Some("a.dfs.core.windows.net")));
    }

    #[test]
    fn a_sas_goes_only_to_its_own_account() {
        assert_eq!(
            chosen(CHINA, &[("AZURE_ENDPOINT", "https://chat.test")], None).unwrap(),
            "a https://a.blob.core.chinacloudapi.cn sig=1"
        );
        assert_eq!(chosen(CHINA, &[(ACCOUNT, "b")], None).unwrap(), "b - -");
        for (host, expected) in [
            ("a.dfs.core.chinacloudapi.cn", "a https://a.blob.core.chinacloudapi.cn sig=1"),
            ("b.dfs.core.chinacloudapi.cn", "b https://b.blob.core.chinacloudapi.cn -"),
            ("a.dfs.core.windows.net", "a https://a.blob.core.windows.net -"),
        ] {
            assert_eq!(chosen(CHINA, &[], Some(host)).unwrap(), expected);
        }
        for host in ["a.dfs.other.test", "a.dfs.core.windows.net.test", "a.test"] {
            assert!(
                chosen(CHINA, &[], Some(host)).is_err() && chosen("", &[], Some(host)).is_err()
            );
        }
    }
}
