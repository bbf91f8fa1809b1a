//! What `hakmem compare` shares with the tools that drive it: the JSON report, the statistics
//! behind it, and the chart.

pub mod chart;
pub mod report;
pub mod stats;
