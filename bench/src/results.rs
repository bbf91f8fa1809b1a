//! What a run of the suite measured, and the ratios that follow from it.
//!
//! A figure is `None` where an arm failed or did not run, and so is everything computed from it:
//! a mean never leaves out a row.

use crate::arms::{self, FLOOR};
use crate::rows::{Group, Row};
use hakmem_cli::report::{Measured, Report};
use hakmem_cli::stats::{Summary, geometric_mean};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct Results {
    /// Hardware and versions, as names and values.
    pub machine: Vec<(String, String)>,
    pub arms: Vec<String>,
    pub runs: usize,
    /// Every row ran with the usual arms.
    pub whole_suite: bool,
    pub outcomes: Vec<Outcome>,
}

#[derive(Serialize, Deserialize)]
pub struct Outcome {
    pub row: Row,
    /// The names of the report's arms, in its order.
    pub arms: Vec<String>,
    pub report: Report,
}

impl Outcome {
    fn measured(&self, arm: &str) -> Option<&Measured> {
        let index = self.arms.iter().position(|name| name == arm)?;
        self.report.arms.get(index)?.measured.as_ref()
    }

    pub fn seconds(&self, arm: &str) -> Option<f64> {
        let figure = self.measured(arm)?.figure.median;
        Some(self.row.operations.map_or(figure, |count| count / figure))
    }

    pub fn rss_kib(&self, arm: &str) -> Option<f64> {
        Some(self.measured(arm)?.peak_rss_kib.median)
    }

    /// Above 1, `arm` is the faster.
    pub fn speed_ratio(&self, arm: &str, against: &str) -> Option<f64> {
        Some(self.seconds(against)? / self.seconds(arm)?)
    }

    /// Below 1, `arm` is the smaller.
    pub fn rss_ratio(&self, arm: &str, against: &str) -> Option<f64> {
        Some(self.rss_kib(arm)? / self.rss_kib(against)?)
    }

    /// The fastest rival; `None` if one failed, because it might have been that one.
    pub fn best_rival(&self) -> Option<&str> {
        let rivals = self.arms.iter().filter(|arm| arms::is_rival(arm));
        let times: Option<Vec<_>> = rivals.map(|arm| Some((self.seconds(arm)?, arm))).collect();
        let (_, best) = times?.into_iter().min_by(|a, b| a.0.total_cmp(&b.0))?;
        Some(best)
    }

    pub fn against_best(&self, arm: &str) -> Option<f64> {
        self.speed_ratio(arm, self.best_rival()?)
    }

    /// The arm's time above the do-nothing `malloc`, as a share of the best rival's.
    pub fn share_above_floor(&self, arm: &str) -> Option<f64> {
        let above = |arm| Some(self.seconds(arm)? - self.seconds(FLOOR)?);
        let rival = above(self.best_rival()?).filter(|&time| time > 0.0)?;
        Some(above(arm)? / rival)
    }

    pub fn failures(&self) -> impl Iterator<Item = String> {
        self.arms.iter().zip(&self.report.arms).filter_map(|(arm, report)| {
            Some(format!("{} on {arm}: {}", self.row.name, report.failure.as_ref()?))
        })
    }
}

/// One ratio for each row of a group.
pub struct Ratios(Vec<f64>);

impl Ratios {
    pub fn geometric_mean(&self) -> f64 {
        geometric_mean(&self.0)
    }

    pub fn median(&self) -> f64 {
        Summary::of(&self.0).map_or(self.0[0], |summary| summary.median)
    }

    pub fn least(&self) -> f64 {
        self.0.iter().copied().fold(f64::INFINITY, f64::min)
    }

    pub fn count_below(&self, bound: f64) -> usize {
        self.0.iter().filter(|&&ratio| ratio < bound).count()
    }
}

impl Results {
    pub fn group(&self, group: Group) -> impl Iterator<Item = &Outcome> {
        self.outcomes.iter().filter(move |outcome| outcome.row.group == group)
    }

    pub fn row(&self, name: &str) -> Option<&Outcome> {
        self.outcomes.iter().find(|outcome| outcome.row.name == name)
    }

    pub fn rivals(&self) -> impl Iterator<Item = &str> {
        self.arms.iter().map(String::as_str).filter(|arm| arms::is_rival(arm))
    }

    pub fn candidates(&self) -> impl Iterator<Item = &str> {
        self.arms.iter().map(String::as_str).filter(|arm| !arms::is_rival(arm))
    }

    pub fn ratios(&self, group: Group, ratio: impl Fn(&Outcome) -> Option<f64>) -> Option<Ratios> {
        let values: Vec<_> = self.group(group).map(ratio).collect::<Option<_>>()?;
        (!values.is_empty()).then_some(Ratios(values))
    }

    pub fn speed_ratios(&self, group: Group, arm: &str, against: &str) -> Option<Ratios> {
        self.ratios(group, |outcome| outcome.speed_ratio(arm, against))
    }

    pub fn mean_rss_ratio(&self, group: Group, arm: &str, against: &str) -> Option<f64> {
        let ratios = self.ratios(group, |outcome| outcome.rss_ratio(arm, against))?;
        Some(ratios.geometric_mean())
    }

    /// By what factor a call's cost grows from a scaling pattern's `1x` row to its `10x` row.
    pub fn growth(&self, pattern: &str, arm: &str) -> Option<f64> {
        let seconds = |scale| self.row(&format!("{pattern} {scale}"))?.seconds(arm);
        Some(seconds("10x")? / seconds("1x")?)
    }
}
