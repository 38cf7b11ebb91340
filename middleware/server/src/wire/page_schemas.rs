//! More [`schemas`](super::schemas): those of the streams' pages.

use serde_json::Value;
use utoipa::ToSchema;

use super::io_schemas::{AlarmTransition, Reading};
use super::news::News;
use super::{Time, WireMatch};

/// What is put around an entry with `format=cloudevents`.
#[derive(ToSchema)]
pub struct CloudEvent {
    pub specversion: String,
    pub id: String,
    /// The stream's path.
    pub source: String,
    pub r#type: String,
    pub time: Time,
    pub datacontenttype: String,
    #[schema(nullable = false)]
    pub subject: Option<String>,
}

macro_rules! page {
    ($page:ident { $field:ident: $entry:ident($plain:ident) }) => {
        #[derive(ToSchema)]
        #[serde(untagged)]
        pub enum $entry {
            #[schema(value_type = $plain)]
            Json(Value),
            CloudEvent {
                #[serde(flatten)]
                attributes: CloudEvent,
                #[schema(value_type = $plain)]
                data: Value,
            },
        }

        #[derive(ToSchema)]
        pub struct $page {
            pub $field: Vec<$entry>,
            /// The cursor to continue from.
            pub next: String,
            /// How many entries after the given cursor are no longer kept.
            pub missed: u64,
            /// With `points`: the number of entries before downsampling.
            #[schema(nullable = false)]
            pub total: Option<u64>,
        }
    };
}

page!(ReadingPage { readings: ReadingEntry(Reading) });
page!(MatchPage { matches: MatchEntry(WireMatch) });
page!(AlarmPage { alarms: AlarmEntry(AlarmTransition) });
page!(NoticePage { notices: NoticeEntry(News) });
