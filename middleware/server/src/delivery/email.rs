//! E-mail over SMTP, as plain text.

use eventloom_model::BadInput;
use lettre::address::Envelope;
use lettre::message::Mailbox;
use lettre::message::header::ContentType;
use lettre::{Address, AsyncTransport, Message};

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
        let text = message.formatted();
        let everyone = message.envelope().to();
        match self.send_to(everyone, &text).await {
            // One refused address fails the whole transaction.
            Err((Some(code), _)) if code != TOO_LARGE && everyone.len() > 1 => {
                self.send_to_each(everyone, &text).await
            }
            outcome => {
                outcome.map_err(|(code, failure)| Failure { is_final: code == Some(TOO_LARGE), ..failure })
            }
        }
    }

    /// If only some recipients are refused, the failure is final, so that they do not hold up the others' mail.
    async fn send_to_each(&self, everyone: &[Address], text: &[u8]) -> Result<(), Failure> {
        let mut refusals = Vec::new();
        for address in everyone {
            match self.send_to(std::slice::from_ref(address), text).await {
                Ok(()) => {}
                Err((None, failure)) => return Err(failure),
                Err((Some(_), failure)) => refusals.push(format!("for {address}, {}", failure.why)),
            }
        }
        match refusals.len() {
            0 => Ok(()),
            count if count == everyone.len() => Err(refusals.swap_remove(0).into()),
            _ => Err(Failure::for_good(refusals.join("; "))),
        }
    }

    /// A failure comes with the server's reply code, if it has replied.
    async fn send_to(&self, to: &[Address], text: &[u8]) -> Result<(), (Option<u16>, Failure)> {
        let envelope = Envelope::new(Some(self.server.from.email.clone()), to.to_vec())
            .expect("a subscription has a recipient");
        let mut code = None;
        let outcome = patiently(async {
            self.server.transport().send_raw(&envelope, text).await.map(drop).map_err(|error| {
                code = error.status().map(u16::from);
                Failure::from(format!("sending to the mail server failed: {error}"))
            })
        });
        let outcome = outcome.await;
        outcome.map_err(|failure| (code, failure))
    }
}
