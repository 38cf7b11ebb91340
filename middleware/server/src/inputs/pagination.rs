//! Finding the address of a polled reply's next page.

use serde_json::Value;

/// Where JSON APIs put the address, as JSON pointers: SensorThings and OData, HAL, CKAN, JSON:API, Hydra,
/// and plainer ones. Each holds the address, or an object with an `href`.
const NEXT: [&str; 16] = [
    "/@iot.nextLink",
    "/@odata.nextLink",
    "/odata.nextLink",
    "/@nextLink",
    "/nextLink",
    "/d/__next",
    "/_links/next",
    "/result/_links/next",
    "/links/next",
    "/hydra:view/hydra:next",
    "/view/next",
    "/paging/next",
    "/pagination/next",
    "/meta/next",
    "/next_page_url",
    "/next",
];
/// Keys that indicate more pages, when they are true or hold a token, but give no address.
const MORE: [&str; 8] = [
    "exceededTransferLimit",
    "has_more",
    "hasMore",
    "nextPageToken",
    "next_page_token",
    "nextToken",
    "nextCursor",
    "next_cursor",
];
/// Keys for the number of pages, of records in all, and of records on a page.
const PAGES: [&str; 7] =
    ["total_pages", "totalPages", "last_page", "lastPage", "page_count", "pageCount", "pages"];
const TOTAL: [&str; 7] =
    ["total", "total_count", "totalCount", "totalResults", "totalElements", "numberMatched", "found"];
const PAGE_SIZE: [&str; 6] = ["per_page", "perPage", "page_size", "pageSize", "limit", "numberReturned"];

/// What a page says of the pages after it.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Continuation {
    /// The address of the next, which may be relative.
    pub next: Option<String>,
    /// The key that indicates further data which cannot be fetched that way.
    pub unreachable: Option<String>,
    /// The key whose count shows that it is one of several pages.
    pub count: Option<&'static str>,
}

/// Finds what a page says about later pages. `links` are the values of the reply's `Link` headers.
pub(super) fn continuation<'a>(mut links: impl Iterator<Item = &'a str>, body: &str) -> Continuation {
    let text = body.trim_start();
    let in_body = match text.bytes().next() {
        Some(b'{') => serde_json::from_str(text).map(|document| in_json(&document)).unwrap_or_default(),
        Some(b'<') => Continuation { next: in_xml(text), ..Continuation::default() },
        _ => Continuation::default(),
    };
    match links.find_map(in_header) {
        Some(next) => Continuation {
            next: Some(next.to_owned()),
            unreachable: in_body.unreachable.filter(|key| !MORE.contains(&key.as_str())),
            ..in_body
        },
        None => in_body,
    }
}

/// The target of `rel="next"` in a header of RFC 8288.
fn in_header(mut rest: &str) -> Option<&str> {
    loop {
        let (target, after) = rest.split_once('<')?.1.split_once('>')?;
        let mut is_quoted = false;
        let mut ends_part = |c: char| {
            is_quoted ^= c == '"';
            !is_quoted && matches!(c, ';' | ',')
        };
        rest = after;
        for part in after.split_inclusive(&mut ends_part) {
            rest = &rest[part.len()..];
            if let Some((name, value)) = part.split_once('=')
                && name.trim().eq_ignore_ascii_case("rel")
                && value.split(['"', ' ', '\t', ';', ',']).any(|one| one.eq_ignore_ascii_case("next"))
            {
                return Some(target);
            }
            if part.ends_with(',') {
                break;
            }
        }
    }
}

fn in_json(document: &Value) -> Continuation {
    // CKAN links to a next page for ever.
    if document.pointer("/result/records").and_then(Value::as_array).is_some_and(Vec::is_empty) {
        return Continuation::default();
    }
    let address = |value: &Value| {
        let text = value.get("href").unwrap_or(value).as_str()?;
        // A plain key such as `next` may as well hold a token, or a reading's value.
        (text.contains("://") || text.starts_with(['/', '.']) || text.contains('?')).then(|| text.to_owned())
    };
    // OGC APIs list their links.
    let links = document["links"].as_array().into_iter().flatten();
    let mut listed = links.filter(|link| link["rel"] == "next").filter_map(|link| link["href"].as_str());
    let named = NEXT.iter().find_map(|pointer| address(document.pointer(pointer)?));
    let next = named.or_else(|| listed.next().map(str::to_owned));
    let is_set = |value: &Value| *value == true || value.as_str().is_some_and(|token| !token.is_empty());
    let holders =
        [document, &document["meta"], &document["pagination"], &document["paging"], &document["page"]];
    let token = || {
        let more = MORE.into_iter().find(|key| holders.iter().any(|holder| is_set(&holder[key])));
        let named = || NEXT.iter().find(|pointer| document.pointer(pointer).is_some_and(is_set));
        more.or_else(|| Some(&named()?[1..])).filter(|_| next.is_none())
    };
    let unreachable = nested_link(document).or_else(token).map(str::to_owned);
    Continuation { next, unreachable, count: holders.into_iter().find_map(count_of_several) }
}

fn count_of_several(holder: &Value) -> Option<&'static str> {
    let number = |keys: &[&'static str]| keys.iter().find_map(|key| Some((*key, holder[key].as_u64()?)));
    match number(&PAGES) {
        Some((key, pages)) => (pages > 1).then_some(key),
        // A `total` alone may be a meter's reading.
        None => number(&TOTAL)
            .zip(number(&PAGE_SIZE))
            .filter(|(total, size)| total.1 > size.1)
            .map(|(total, _)| total.0),
    }
}

/// A key such as `Observations@iot.nextLink`, by which an expanded list goes on.
fn nested_link(value: &Value) -> Option<&str> {
    let is_link = |key: &str| {
        key.split_once('@').is_some_and(|(list, term)| !list.is_empty() && term.ends_with("nextLink"))
    };
    match value {
        Value::Array(items) => items.iter().find_map(nested_link),
        Value::Object(members) => members.iter().find_map(|(key, value)| {
            if is_link(key) && value.is_string() { Some(key.as_str()) } else { nested_link(value) }
        }),
        _ => None,
    }
}

/// Atom's `<link rel="next">`, or the attribute `next` that WFS gives its root.
fn in_xml(text: &str) -> Option<String> {
    let document = roxmltree::Document::parse(text).ok()?;
    let root = document.root_element();
    let link = root
        .children()
        .find(|node| node.tag_name().name() == "link" && node.attribute("rel") == Some("next"));
    link.and_then(|link| link.attribute("href")).or(root.attribute("next")).map(str::to_owned)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_link_header_is_read_by_its_grammar() {
        for (header, next) in [
            (r#"</a?x=1,2;3>; rel="next""#, Some("/a?x=1,2;3")),
            (r#"</p>; rel=prev, </n>; title="a, <b>; rel=prev"; REL="last next""#, Some("/n")),
            (r#"</p>;rel=prev,</n>;rel=next,</l>;rel=last"#, Some("/n")),
            (r#"</p>; title="x; rel=next"; rel="next-archive""#, None),
            ("", None),
        ] {
            assert_eq!(continuation([header].into_iter(), "[]").next.as_deref(), next, "{header}");
        }
    }

    #[test]
    fn the_usual_links_in_a_body_are_found() {
        for body in [
            r#"{"value": [], "@iot.nextLink": "/n?a&b"}"#,
            r#"{"@odata.nextLink": "/n?a&b", "has_more": true}"#,
            r#"{"links": [{"rel": "self", "href": "/s"}, {"rel": "next", "href": "/n?a&b"}]}"#,
            r#"{"_links": {"next": {"href": "/n?a&b"}}}"#,
            r#" {"links": {"next": "/n?a&b"}}"#,
            r#"{"result": {"records": [1], "_links": {"next": "/n?a&b"}}}"#,
            r#"<feed xmlns="http://www.w3.org/2005/Atom"><link rel="next" href="/n?a&amp;b"/></feed>"#,
        ] {
            let expected = Continuation { next: Some("/n?a&b".into()), ..Continuation::default() };
            assert_eq!(continuation(std::iter::empty(), body), expected, "{body}");
        }
    }

    #[test]
    fn more_data_with_no_address_is_noticed_and_a_last_page_is_not() {
        for (body, key) in [
            (r#"{"features": [], "exceededTransferLimit": true}"#, Some("exceededTransferLimit")),
            (r#"{"meta": {"next_cursor": "abc"}}"#, Some("next_cursor")),
            (r#"{"paging": {"next": "abc"}}"#, Some("paging/next")),
            (r#"{"value": [{"Observations@iot.nextLink": "/o"}]}"#, Some("Observations@iot.nextLink")),
            (r#"{"links": {"next": null}, "has_more": false, "nextPageToken": ""}"#, None),
            (r#"{"result": {"records": [], "_links": {"next": "/n"}}}"#, None),
        ] {
            let expected = Continuation { unreachable: key.map(Into::into), ..Continuation::default() };
            assert_eq!(continuation(std::iter::empty(), body), expected, "{body}");
        }
    }

    #[test]
    fn counts_show_that_a_page_is_one_of_several() {
        for (body, key) in [
            (r#"{"page": 1, "per_page": 3, "total": 9, "total_pages": 3}"#, Some("total_pages")),
            (r#"{"meta": {"limit": 100, "found": 101}}"#, Some("found")),
            (r#"{"page": {"totalPages": 2}}"#, Some("totalPages")),
            (r#"{"per_page": 3, "total": 3, "total_pages": 1}"#, None),
            (r#"{"total": 4711, "phases": [1, 2, 3]}"#, None),
        ] {
            assert_eq!(continuation(std::iter::empty(), body).count, key, "{body}");
        }
    }
}
