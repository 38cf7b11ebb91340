//! E-mail over SMTP, as plain text.

use eventloom_model::BadInput;
use lettre::message::Mailbox;
use lettre::message::header::ContentType;
use lettre::{AsyncTransport, Message};

use super::Subscription;
use super::digest::Digest;
use super::subscription::undefined;
use crate::Config;
use crate::config::MailServer;
use crate::outbound::{Failure, patiently};

const MOST_RECIPIENTS: usize = 50;
/// "Exceeded storage allocation" is the one reply that is about the message, and not about its addresses.
const TOO_LARGE: u16 = 552;

pub(super) struct Mailer {
    server: MailServer,
    to: Vec<Mailbox>,
}

impl Mailer {
    pub fn of(subscription: &Subscription, config: &Config) -> Result<Self, BadInput> {
        let server = match (&subscription.smtp, &Vec::from_iter(config.smtp.values())[..]) {
            (Some(name), _) => config.smtp.get(name).ok_or_else(|| undefined("smtp", name))?,
            (None, [only]) => only,
            (None, []) => Err(undefined("smtp", "NAME"))?,
            (None, _) => {
                Err(BadInput::new("the configuration has several mail servers", "name one in `smtp`"))?
            }
        };
        let mailbox = |address: &String| {
            address.trim().parse().map_err(|_| {
                BadInput::new(
                    format!("\"{address}\" is not an e-mail address"),
                    r#"write `to` like ["a@example.org", "b@example.org"]"#,
                )
            })
        };
        let to: Vec<_> =
            subscription.to.iter().flat_map(|to| to.all()).map(mailbox).collect::<Result<_, _>>()?;
        if !(1..=MOST_RECIPIENTS).contains(&to.len()) {
            return Err(BadInput::new(
                format!("`email` needs 1 to {MOST_RECIPIENTS} recipients"),
                "list them in `to`",
            ));
        }
        Ok(Self { server: server.clone(), to })
    }

    /// Sends a digest. A retry has the same `id`, so that a mailbox can drop the duplicate.
    pub async fn send(&self, id: &str, digest: &Digest) -> Result<(), Failure> {
        let from = self.server.from.clone();
        let message = (self.to.iter().cloned().fold(Message::builder(), |builder, to| builder.to(to)))
            .message_id(Some(format!("<{id}@{}>", from.email.domain())))
            .from(from)
            .subject(&digest.title)
            .header(ContentType::TEXT_PLAIN)
            .body(format!("{}\n\n{}\n", digest.title, digest.body()))
            .map_err(|error| Failure::for_good(error.to_string()))?;
        patiently(async {
            self.server.transport().send(message).await.map(drop).map_err(|error| Failure {
                is_final: error.status().is_some_and(|code| u16::from(code) == TOO_LARGE),
                ..format!("the mail server does not take it: {error}").into()
            })
        })
        .await
    }
}
