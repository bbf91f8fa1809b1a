//! Where the report of `HAKMEM_STATS` goes when the program closes stderr.

use crate::harness::Case;
use crate::harness::settings::STATS;

fn case(name: &str) -> Case {
    Case::new("settings.c", name).env(STATS, "json")
}

#[test]
fn the_reader_of_a_daemons_stderr_sees_it_close() {
    for kind in ["pipe", "socket"] {
        case("start_a_daemon").arg(kind).succeeds();
    }
}

#[test]
fn a_pipe_that_an_exit_handler_closes_still_gets_the_report() {
    let report = case("close_stderr_in_an_exit_handler").succeeds().json_report();
    assert_eq!(report["version"], env!("CARGO_PKG_VERSION"));
}

#[test]
fn a_file_gets_the_report_whenever_it_was_closed() {
    case("close_a_stderr_that_is_a_file").succeeds();
}

#[test]
fn the_report_counts_no_call_of_its_own() {
    let report = Case::new("calls.c", "one_pair").env(STATS, "json").succeeds().json_report();
    for paths in ["header_paths", "free_paths"] {
        let counts = report[paths].as_object().unwrap().values();
        assert_eq!(counts.map(|count| count.as_u64().unwrap()).sum::<u64>(), 1, "{report}");
    }
}
