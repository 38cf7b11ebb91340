//! The shared operator graph, in event time.
