//! The wording of one message for people, about one alert or about many.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

use super::alert::{Alert, Change, Links, one_line};

/// The most alerts that are described in full. Larger numbers are counted by request.
const MOST_IN_FULL: usize = 3;
const MOST_EVIDENCE: usize = 4;
const MOST_GROUPS: usize = 7;
/// The most examples in all groups together.
const MOST_EXAMPLES: usize = 14;

/// Plain text, in at most 30 lines.
pub(super) struct Digest {
    pub title: String,
    pub paragraphs: Vec<Vec<String>>,
    pub link: String,
}

/// An alert, and its outcome within this message.
type Item = (Alert, &'static str);

impl Digest {
    /// Builds the digest of one or more alerts.
    pub fn of(alerts: Vec<Alert>, links: &Links) -> Self {
        let raised: HashSet<_> =
            alerts.iter().filter(|one| one.change == Change::Raised).map(|one| one.id.clone()).collect();
        let with_news = |alert: Alert| {
            let news = match (alert.change, raised.contains(&alert.id)) {
                (Change::Cleared, true) => "raised and cleared",
                (Change::Acknowledged, true) => "raised and acknowledged",
                (Change::Raised, _) | (Change::Reminded, true) => "raised",
                (Change::Reminded, _) => "still unacknowledged",
                (Change::Acknowledged, _) => "acknowledged",
                (Change::Cleared, _) => "cleared",
                (Change::Event, _) => "new",
            };
            (alert, news)
        };
        let mut items: Vec<Item> = Alert::latest(alerts).into_iter().map(with_news).collect();
        items.sort_by_key(|(alert, _)| (alert.change > Change::Event, Reverse(alert.severity)));
        let (title, paragraphs, link) = match &items[..] {
            [only] => (headline(only), vec![details(&only.0)], only.0.link.clone()),
            few if few.len() <= MOST_IN_FULL => {
                let told = few.iter().map(|item| [vec![headline(item)], details(&item.0)].concat());
                (overall(few), told.collect(), links.all())
            }
            many => (overall(many), groups(many), links.all()),
        };
        let lines = |lines: Vec<String>| lines.iter().map(|line| one_line(line)).collect();
        Self { title: one_line(&title), paragraphs: paragraphs.into_iter().map(lines).collect(), link }
    }

    /// All but the title.
    pub fn body(&self) -> String {
        let paragraphs: Vec<_> = self.paragraphs.iter().map(|lines| lines.join("\n")).collect();
        format!("{}\n{}", paragraphs.join("\n\n"), self.link)
    }
}

fn tag((alert, news): &Item) -> String {
    match *news {
        "raised" | "new" => alert.severity.name().to_uppercase(),
        _ if alert.change == Change::Reminded => format!("{}, {news}", alert.severity.name()).to_uppercase(),
        _ => news.to_uppercase(),
    }
}

fn headline(item: &Item) -> String {
    format!("[{}] {}", tag(item), item.0.summary)
}

fn details(alert: &Alert) -> Vec<String> {
    let (entry, mut lines) = (&alert.entry, Vec::new());
    let word = if alert.change == Change::Event { "at" } else { "since" };
    lines.push(format!("{}, {word} {}", alert.subject(), alert.since));
    lines.extend(entry["acknowledged"]["by"].as_str().map(|by| format!("Acknowledged by {by}")));
    lines.extend(entry["cleared"]["time"].as_str().map(|time| match entry["cleared"]["cause"].as_str() {
        Some("withdrawn") => "Withdrawn: late readings have shown that the condition was not met".to_owned(),
        Some("earlier") => "It has cleared since this message was first sent".to_owned(),
        Some("edited" | "removed") => {
            format!("Ended at {time}, since its request has been changed or removed")
        }
        _ => format!("Cleared at {time}"),
    }));
    lines.extend(alert.evidence.iter().take(MOST_EVIDENCE).map(|one| format!("Evidence: {one}")));
    lines
}

/// Such as `[CRITICAL] Alarms: 240 raised, 3 cleared`. The worst item is the first.
fn overall(items: &[Item]) -> String {
    let mut counts = BTreeMap::new();
    for (alert, news) in items {
        *counts.entry((alert.change, *news)).or_insert(0) += 1;
    }
    let counts: Vec<_> = counts.iter().map(|((_, news), count)| format!("{count} {news}")).collect();
    let what = if items[0].0.change == Change::Event { "Events" } else { "Alarms" };
    format!("[{}] {what}: {}", tag(&items[0]), counts.join(", "))
}

fn groups(items: &[Item]) -> Vec<Vec<String>> {
    let (mut groups, mut places) = (Vec::<Vec<&Item>>::new(), BTreeMap::new());
    for item @ (alert, news) in items {
        let place = *places.entry((&alert.name, alert.severity, news)).or_insert(groups.len());
        groups.resize_with(groups.len().max(place + 1), Vec::new);
        groups[place].push(item);
    }
    let examples = MOST_EXAMPLES / groups.len().min(MOST_GROUPS);
    let describe = |group: &Vec<&Item>| {
        let ((first, news), since) = (group[0], group.iter().map(|(alert, _)| &alert.since).min());
        let (count, severity) = (group.len(), first.severity.name());
        let heading = format!(
            "{}: {count} {news} ({severity}), the first at {}",
            first.name,
            since.map_or("", |time| time)
        );
        let listed = group.iter().take(examples).map(|(alert, _)| match &alert.place {
            Some(place) if !alert.summary.contains(place) => format!("- {place}: {}", alert.summary),
            _ => format!("- {}", alert.summary),
        });
        let rest = (count > examples).then(|| format!("and {} more", count - examples));
        [heading].into_iter().chain(listed).chain(rest).collect()
    };
    let others: usize = groups.iter().skip(MOST_GROUPS).map(Vec::len).sum();
    let rest = (others > 0).then(|| vec![format!("and {others} more of other kinds")]);
    groups.iter().take(MOST_GROUPS).map(describe).chain(rest).collect()
}
