//! Every run-time decision: log, monitor, adapt and take over.
