//! Faults that the simulator has found, each as a case that showed it.

use eventloom_storage::broker::memory::Link;

use super::case::{Act, Case, Fault, Flaw};
use super::simulate;
use crate::config::Role::{Both, Gateway, Worker};

#[track_caller]
fn check(case: &Case) {
    assert_eq!(simulate(case).1, Ok(()), "{case:?}");
}

#[test]
fn a_step_of_a_gateways_clock_is_no_silence_to_a_worker_that_comes_later() {
    check(&Case {
        roles: &[Gateway, Worker, Worker],
        values: 50,
        requests: vec!["held"],
        faults: vec![
            (34, 1, Fault::Crash(0), 35),
            (33, 2, Fault::Crash(0), 36),
            (43, 0, Fault::ClockStep(2_200), 1),
        ],
        ..Case::default()
    });
}

#[test]
fn a_reading_that_a_worker_sets_aside_has_its_notice_however_soon_that_worker_dies() {
    for crash in 21..26 {
        check(&Case {
            roles: &[Both],
            requests: vec!["threshold"],
            acts: vec![(20, Act::Invalid("a1", Flaw::OutOfRange))],
            faults: vec![(crash, 0, Fault::Crash(0), 1)],
            ..Case::default()
        });
    }
}

#[test]
fn readings_that_wait_behind_a_slow_append_are_no_silence() {
    check(&Case {
        roles: &[Gateway, Worker, Worker],
        values: 183,
        requests: vec!["held"],
        faults: vec![(18, 0, Fault::Link(Link::LosingReplies), 3)],
        ..Case::default()
    });
}

#[test]
fn an_invalid_reading_after_an_outage_does_not_show_that_its_backlog_has_come() {
    check(&Case {
        values: 93,
        requests: vec!["each"],
        acts: vec![(31, Act::Invalid("a2", Flaw::OutOfRange)), (36, Act::Invalid("a1", Flaw::OutOfRange))],
        faults: vec![(32, 0, Fault::Crash(0), 4), (32, 0, Fault::FullDisk, 5)],
        ..Case::default()
    });
}

#[test]
fn a_window_is_whole_in_the_end_although_a_stalled_gateways_clock_was_behind() {
    check(&Case {
        roles: &[Gateway, Both, Worker],
        values: 195,
        requests: vec!["threshold", "tumbling"],
        faults: vec![(15, 10, Fault::ClockExcursion(-1_200), 28), (28, 4, Fault::Stall, 13)],
        ..Case::default()
    });
}
