//! The ways in which a source loses messages, and how a notice describes each.

use eventloom_model::{Name, Timestamp};

use crate::wall_clock;

/// A way in which messages are lost, or may be.
pub(super) enum Loss {
    /// An MQTT broker no longer has our session.
    Session,
    /// Core NATS keeps nothing while we are away.
    CoreNats,
    /// Nor does an MQTT broker keep what is published at QoS 0.
    PublishedAtQos0,
    GrantedQos0,
    /// An MQTT broker's queue may have reached its limit.
    QueueFull,
    /// Our own buffer has reached its limit.
    BufferFull,
    /// A service with a steady rate has no readings between these times.
    Hole {
        service: Name,
        from: Timestamp,
        to: Timestamp,
    },
}

impl Loss {
    /// Describes the loss. One caused by a disconnection consumes `absence`, the time without a connection, and gives
    /// None if there is none.
    pub fn describe(&self, absence: &mut Option<(Timestamp, Timestamp)>) -> Option<String> {
        let mut absence = || absence.take().map(|(from, to)| format!("from {from} to {to}"));
        Some(match self {
            Self::Session => format!(
                "the broker has lost the source's session, so what was published {} may be lost; have the \
                 broker keep its sessions on disk",
                absence()?
            ),
            Self::CoreNats => {
                format!("core NATS queues nothing, so what was published {} may be lost", absence()?)
            }
            Self::PublishedAtQos0 => format!(
                "messages come at QoS 0, which a broker need not queue, so those published {} may be lost; \
                 publish at QoS 1",
                absence()?
            ),
            Self::GrantedQos0 => {
                "the broker grants only QoS 0, so what is published while the server is disconnected or too \
                 slow is lost; allow QoS 1 at the broker"
                    .to_owned()
            }
            Self::QueueFull => format!(
                "the broker's queue may have overflowed, so some of what was published up to {} may be lost; \
                 raise its limit (Mosquitto's `max_queued_messages`), and give that as the broker's `queue_size`",
                wall_clock()
            ),
            Self::BufferFull => "messages come faster than they are stored, and some are lost".to_owned(),
            Self::Hole { service, from, to } => format!(
                "{service} has no readings between {from} and {to}, around a time when the broker was \
                 unreachable or had to queue them, so these and other services' messages may be lost; check \
                 that devices resend after an outage, the broker's queue limit, and how often it saves its \
                 sessions"
            ),
        })
    }
}
