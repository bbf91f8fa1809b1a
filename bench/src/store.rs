//! Results as a JSON file.

use crate::arms::HAKMEM;
use crate::measures;
use crate::results::Results;
use anyhow::{Context, Result};
use serde::Serialize;
use std::fs;
use std::path::Path;

pub fn load(path: &Path) -> Result<Results> {
    let context = || format!("cannot read the saved run {}", path.display());
    serde_json::from_slice(&fs::read(path).with_context(context)?).with_context(context)
}

/// With the measures, which follow from the rest. An interruption leaves the old file or the new.
pub fn save(path: &Path, results: &Results) -> Result<()> {
    let text = format!(
        "{{\"standard\": {},\n\"measures\": {},\n\"sittings\": {},\n\"rows\": {}}}\n",
        results.standard,
        line_each(&measures::all(results, HAKMEM))?,
        line_each(&results.sittings)?,
        line_each(&results.rows)?,
    );
    let draft = path.with_extension("draft");
    let saved = fs::write(&draft, text).and_then(|()| fs::rename(&draft, path));
    saved.with_context(|| format!("cannot write {}", path.display()))
}

fn line_each(items: &[impl Serialize]) -> Result<String> {
    let lines: Vec<_> = items.iter().map(serde_json::to_string).collect::<Result<_, _>>()?;
    Ok(format!("[\n{}\n]", lines.join(",\n")))
}
