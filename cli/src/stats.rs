//! Summaries of repeated measurements, and the verdict on a difference between two sets.

use serde::{Deserialize, Serialize};
use statrs::distribution::{ContinuousCDF, StudentsT};
use statrs::statistics::{Data, OrderStatistics, Statistics};
use std::fmt;

/// The smallest change in speed, in percent, that earns a GO or a NO-GO.
pub const VERDICT_THRESHOLD_PERCENT: f64 = 1.0;

/// One quantity, measured several times.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub count: usize,
    pub mean: f64,
    pub median: f64,
    /// The sample standard deviation; zero for one value.
    pub stddev: f64,
    pub min: f64,
    pub max: f64,
}

impl Summary {
    /// `None` without values.
    pub fn of(values: &[f64]) -> Option<Self> {
        (!values.is_empty()).then(|| Self {
            count: values.len(),
            mean: values.mean(),
            median: Data::new(values.to_vec()).median(),
            stddev: if values.len() > 1 { values.std_dev() } else { 0.0 },
            min: Statistics::min(values),
            max: Statistics::max(values),
        })
    }

    /// The standard deviation in percent of the mean. One value has none.
    pub fn spread_percent(&self) -> Option<f64> {
        (self.count > 1).then(|| 100.0 * self.stddev / self.mean)
    }

    /// The 95% interval of the mean. One value has none.
    pub fn interval(&self) -> Option<(f64, f64)> {
        let margin = (self.count > 1).then(|| t_95(self.freedom()) * self.standard_error())?;
        Some((self.mean - margin, self.mean + margin))
    }

    fn standard_error(&self) -> f64 {
        self.stddev / (self.count as f64).sqrt()
    }

    fn freedom(&self) -> f64 {
        self.count as f64 - 1.0
    }
}

/// The geometric mean, the right average for ratios.
pub fn geometric_mean(values: &[f64]) -> f64 {
    values.geometric_mean()
}

/// The two-sided 95% point of Student's t.
fn t_95(freedom: f64) -> f64 {
    StudentsT::new(0.0, 1.0, freedom)
        .expect("two values have a degree of freedom")
        .inverse_cdf(0.975)
}

/// The figure by which arms are judged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Metric {
    /// Wall time of the whole process; less is faster.
    Seconds,
    /// The program's own `Throughput = N`; more is faster.
    Throughput,
}

impl Metric {
    /// How many times as fast as `baseline` the figure `candidate` is.
    pub fn speedup(self, baseline: f64, candidate: f64) -> f64 {
        match self {
            Self::Seconds => baseline / candidate,
            Self::Throughput => candidate / baseline,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING-KEBAB-CASE")]
pub enum Verdict {
    Go,
    Neutral,
    NoGo,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Go => "GO",
            Self::Neutral => "NEUTRAL",
            Self::NoGo => "NO-GO",
        })
    }
}

/// A candidate's speed against a baseline's. Positive is faster under either metric.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Difference {
    /// By the means: +100 is twice as fast.
    pub percent: f64,
    /// The ends of the 95% interval of `percent`.
    pub low_percent: f64,
    pub high_percent: f64,
    /// By the medians.
    pub median_percent: f64,
    /// The interval holds zero: the noise is larger than the difference.
    pub noisy: bool,
    pub verdict: Verdict,
}

impl Difference {
    /// The speed, its interval and the verdict, as tables show them.
    pub fn cells(&self) -> [String; 3] {
        [
            format!("{:+.1}%", self.percent),
            format!("{:+.1}% to {:+.1}%", self.low_percent, self.high_percent),
            format!("{}{}", self.verdict, if self.noisy { " (noisy)" } else { "" }),
        ]
    }

    /// Both summaries must be of two or more positive figures.
    pub fn between(baseline: &Summary, candidate: &Summary, metric: Metric) -> Self {
        let to_percent = |ratio: f64| 100.0 * ratio - 100.0;
        let ratio = metric.speedup(baseline.mean, candidate.mean);
        let margin = log_ratio_margin(baseline, candidate).exp();
        let percent = to_percent(ratio);
        let (low_percent, high_percent) = (to_percent(ratio / margin), to_percent(ratio * margin));
        let noisy = low_percent <= 0.0 && high_percent >= 0.0;
        let verdict = if noisy || percent.abs() < VERDICT_THRESHOLD_PERCENT {
            Verdict::Neutral
        } else if percent > 0.0 {
            Verdict::Go
        } else {
            Verdict::NoGo
        };
        Self {
            percent,
            low_percent,
            high_percent,
            median_percent: to_percent(metric.speedup(baseline.median, candidate.median)),
            noisy,
            verdict,
        }
    }
}

/// Half the width of Welch's 95% interval for the logarithm of the ratio of two means. On that
/// scale times and rates get the same interval, and no amount of noise gives a negative speed.
fn log_ratio_margin(a: &Summary, b: &Summary) -> f64 {
    let [variance_a, variance_b] = [a, b].map(|s| (s.standard_error() / s.mean).powi(2));
    let variance = variance_a + variance_b;
    if variance == 0.0 {
        return 0.0;
    }
    let freedom =
        variance.powi(2) / (variance_a.powi(2) / a.freedom() + variance_b.powi(2) / b.freedom());
    t_95(freedom) * variance.sqrt()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn difference(a: &[f64], b: &[f64], metric: Metric) -> Difference {
        Difference::between(&Summary::of(a).unwrap(), &Summary::of(b).unwrap(), metric)
    }

    #[test]
    fn a_summary_agrees_with_the_t_table() {
        let summary = Summary::of(&[4.0, 1.0, 2.0, 9.0]).unwrap();
        assert_eq!([summary.mean, summary.min, summary.max], [4.0, 1.0, 9.0]);
        assert!((summary.median - 3.0).abs() < 1e-9);
        assert!((summary.stddev - (38.0f64 / 3.0).sqrt()).abs() < 1e-9);
        assert!((summary.interval().unwrap().1 - 4.0 - 3.1824 * summary.stddev / 2.0).abs() < 1e-3);
        assert_eq!(Summary::of(&[1.0]).unwrap().interval(), None);
    }

    #[test]
    fn the_verdict_turns_at_one_percent() {
        let verdict = |b: f64| difference(&[1000.0; 3], &[b; 3], Metric::Throughput).verdict;
        assert_eq!(verdict(1010.0), Verdict::Go);
        assert_eq!(verdict(1009.0), Verdict::Neutral);
        assert_eq!(verdict(991.0), Verdict::Neutral);
        assert_eq!(verdict(990.0), Verdict::NoGo);
    }

    #[test]
    fn half_the_time_is_twice_the_speed() {
        let found = difference(&[2.0, 2.02, 1.98], &[1.0, 1.01, 0.99], Metric::Seconds);
        assert!((found.percent - 100.0).abs() < 1e-9);
        assert_eq!(found.verdict, Verdict::Go);
    }

    #[test]
    fn a_large_difference_inside_the_noise_is_neutral() {
        let found = difference(&[80.0, 120.0, 100.0], &[90.0, 130.0, 110.0], Metric::Throughput);
        assert!(found.percent > 9.0 && found.noisy);
        assert_eq!(found.verdict, Verdict::Neutral);
    }

    #[test]
    fn the_interval_holds_the_true_difference_19_times_in_20() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut draw = |mean: f64, noise: f64| -> Vec<f64> {
            let value = |_| mean + noise * (random.f64() + random.f64() + random.f64() - 1.5);
            (0..10).map(value).collect()
        };
        let held = (0..2000)
            .map(|_| difference(&draw(100.0, 5.0), &draw(120.0, 15.0), Metric::Throughput))
            .filter(|found| (found.low_percent..found.high_percent).contains(&20.0))
            .count();
        assert!((1870..=1930).contains(&held), "{held} of 2000");
    }
}
