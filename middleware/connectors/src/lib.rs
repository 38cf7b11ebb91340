//! The formats in which services, events and quality updates arrive.
