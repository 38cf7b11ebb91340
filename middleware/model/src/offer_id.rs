//! The id under which a running request is offered to others: `request/NAME`, or `request/NAME/KEY`.

const PREFIX: &str = "request/";

/// Builds the id. A `/` in the name is escaped, so that the request `a/b` is never taken for the instance `b` of `a`.
pub fn offer_id(request: &str, key: Option<&str>) -> String {
    let name = request.replace('%', "%25").replace('/', "%2F");
    key.map_or_else(|| format!("{PREFIX}{name}"), |key| format!("{PREFIX}{name}/{key}"))
}

/// The request and the key that an id stands for. None for a service's id.
pub fn offered_request(id: &str) -> Option<(String, Option<&str>)> {
    let rest = id.strip_prefix(PREFIX)?;
    let (name, key) = rest.split_once('/').map_or((rest, None), |(name, key)| (name, Some(key)));
    Some((name.replace("%2F", "/").replace("%25", "%"), key))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_gives_back_its_request_and_key() {
        for (request, key, id) in [
            ("a", None, "request/a"),
            ("a", Some("b/c%"), "request/a/b/c%"),
            ("a/b", None, "request/a%2Fb"),
            ("a%2Fb", Some("c"), "request/a%252Fb/c"),
        ] {
            assert_eq!(offer_id(request, key), id);
            assert_eq!(offered_request(id), Some((request.into(), key)));
        }
        assert_eq!(offered_request("requests"), None);
    }
}
