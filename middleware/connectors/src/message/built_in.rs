//! The mappings for common platforms, which need not be stored.

/// Each name, and the mapping's JSON.
pub const BUILT_IN_MAPPINGS: [(&str, &str); 4] = [
    ("chirpstack", include_str!("mappings/chirpstack.json")),
    ("tasmota", include_str!("mappings/tasmota.json")),
    ("the-things-stack", include_str!("mappings/the-things-stack.json")),
    ("zigbee2mqtt", include_str!("mappings/zigbee2mqtt.json")),
];
