//! What `hakmem compare` shares with the tools that drive it: the JSON report, the statistics
//! behind it, and the charts.

pub mod chart;
pub mod report;
pub mod stats;
pub mod timeline;
