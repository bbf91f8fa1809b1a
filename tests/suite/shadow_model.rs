//! Random calls from several threads, checked against a model of what each block holds.

use std::env;
use std::time::{Duration, Instant};

use crate::harness::Case;
use crate::harness::settings::{GUARD_PAGES, HUGE_PAGES, PROFILE, PURGE, STATS, combinations};

fn random_calls(seed: usize, steps: usize) -> Case {
    Case::new("shadow_model.c", "random_calls").arg(seed).arg(steps)
}

#[test]
fn blocks_keep_their_contents() {
    random_calls(1, 300_000).passes();
}

#[test]
fn blocks_keep_their_contents_under_every_combination() {
    assert_eq!(combinations().count(), 96);
    for (seed, settings) in combinations().enumerate() {
        random_calls(seed, 12_000).envs(&settings).passes();
    }
}

#[test]
fn blocks_keep_their_contents_under_every_profile_and_memory_policy() {
    let profiles = ["FAST", "LEAN", "DEBUG"].map(|name| (PROFILE, name));
    let others = [(PURGE, "eager"), (PURGE, "never"), (HUGE_PAGES, "0"), (GUARD_PAGES, "7")];
    for (seed, setting) in profiles.into_iter().chain(others).enumerate() {
        random_calls(seed, 40_000).envs(&[setting]).passes();
    }
}

#[test]
fn blocks_keep_their_contents_while_calls_are_counted() {
    random_calls(2, 40_000).env(STATS, "json").succeeds();
}

#[test]
#[ignore = "runs for minutes: see ci/soak.sh"]
fn soak() {
    let number = |name| -> usize { env::var(name).expect(name).parse().expect(name) };
    let deadline = Instant::now() + Duration::from_secs(number("SOAK_SECONDS") as u64);
    let combinations: Vec<_> = combinations().collect();
    for seed in (number("SOAK_SEED")..).take_while(|_| Instant::now() < deadline) {
        // The stride is coprime to 96, so even a short soak varies every switch.
        let settings = &combinations[seed * 37 % combinations.len()];
        random_calls(seed, 500_000).passes();
        random_calls(seed, 200_000).envs(settings).passes();
        crate::load::reclaim_under_load(seed as u64, 60);
        println!("seed {seed} passed with the defaults and with {settings:?}");
    }
}
