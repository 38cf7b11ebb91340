//! The allowed hosts. An address in a description or a call is untrusted, so it never causes a connection by itself.

use std::str::FromStr;

use reqwest::Url;
use serde::Deserialize;

/// Each is a host, or a host and a port.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(try_from = "Vec<String>")]
pub struct AllowedHosts(Vec<(String, Option<u16>)>);

impl AllowedHosts {
    /// Parses an address, and checks that it is HTTP and allowed. The error is worded to follow the name of the
    /// address's owner.
    pub fn check(&self, address: &str) -> Result<Url, String> {
        let url = Url::parse(address).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or("its address is not an http or https URL")?;
        self.check_host(url.host_str().unwrap_or_default(), url.port_or_known_default()).map(|()| url)
    }

    pub fn check_host(&self, host: &str, port: Option<u16>) -> Result<(), String> {
        let is_it = |(name, own): &(String, Option<u16>)| {
            name.eq_ignore_ascii_case(host) && (own.is_none() || *own == port)
        };
        if self.0.iter().any(is_it) {
            Ok(())
        } else {
            Err(format!(
                "its host is not allowed; start the server with --allow-host {host}:{}",
                port.unwrap_or_default()
            ))
        }
    }
}

impl TryFrom<Vec<String>> for AllowedHosts {
    type Error = String;

    fn try_from(hosts: Vec<String>) -> Result<Self, String> {
        let one = |text: &String| {
            let (host, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
                Some((host, port)) => (host, Some(u16::from_str(port).ok()?)),
                None => (text.as_str(), None),
            };
            let url = Url::parse(&format!("http://{host}")).ok()?;
            let is_bare = !host.contains(['/', '@', '*', '?', '#']) && url.port().is_none();
            Some((url.host_str().filter(|_| is_bare)?.to_owned(), port))
        };
        hosts.iter().map(one).collect::<Option<_>>().map(Self).ok_or_else(|| {
            "an allowed host is malformed; write HOST or HOST:PORT, with no scheme, path or wildcard"
                .to_owned()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::AllowedHosts;

    fn allowed(hosts: &[&str]) -> Result<AllowedHosts, String> {
        hosts.iter().map(|host| host.to_string()).collect::<Vec<_>>().try_into()
    }

    #[test]
    fn only_the_very_host_and_port_are_allowed() {
        let hosts = allowed(&["Feeds.example", "one.example:80", "[::1]:81", "[::2]"]).unwrap();
        for address in ["https://feeds.example:9/x", "http://one.example/", "http://[::1]:81", "http://[::2]"]
        {
            assert!(hosts.check(address).is_ok(), "{address}");
        }
        for address in ["https://one.example", "http://feeds.example@two.example", "ftp://feeds.example"] {
            assert!(hosts.check(address).is_err(), "{address}");
        }
        for host in ["http://feeds.example", "*.example", "", "a:b", "::1"] {
            assert!(allowed(&[host]).is_err(), "{host}");
        }
    }
}
