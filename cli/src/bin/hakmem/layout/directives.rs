//! The model's input language.

use super::model::{Attribute, Function, Geometry};
use std::num::NonZeroU64;

const MOST_FUNCTIONS: usize = 32;

pub struct Program {
    pub geometry: Geometry,
    pub functions: Vec<Function>,
}

pub struct BadDirective {
    /// The line for the output.
    pub report: String,
    /// The explanation for stderr.
    pub cause: String,
}

type Applied = Result<(), BadDirective>;

fn rejected(subject: &str, cause: impl Into<String>) -> BadDirective {
    BadDirective { report: format!("{subject}: rejected"), cause: cause.into() }
}

fn parse_size(subject: &str, word: &str) -> Result<NonZeroU64, BadDirective> {
    let cause = || format!("the size '{word}' is not a whole number from 1 to {}", u64::MAX);
    word.parse().map_err(|_| rejected(subject, cause()))
}

impl Program {
    pub fn new(geometry: Geometry) -> Self {
        Self { geometry, functions: Vec::new() }
    }

    /// Applies one line of input. A bad directive changes nothing.
    pub fn apply(&mut self, line: &str) -> Applied {
        let code = line.split_once('#').map_or(line, |(code, _comment)| code);
        let words: Vec<_> = code.split_whitespace().collect();
        let Some((keyword, arguments)) = words.split_first() else {
            return Ok(());
        };
        match (keyword.to_lowercase().as_str(), arguments) {
            ("line", [size]) => parse_size("line", size).map(|size| self.geometry.line = size),
            ("page", [size]) => parse_size("page", size).map(|size| self.geometry.page = size),
            ("func", [name, size]) => self.declare(name, size, None),
            ("func", [name, size, attribute]) => self.declare(name, size, Some(attribute)),
            ("run", [name]) => self.run(name, "1"),
            ("run", [name, count]) => self.run(name, count),
            (keyword @ ("line" | "page"), _) => {
                Err(rejected(keyword, format!("expected {keyword} BYTES")))
            }
            (keyword @ ("func" | "run"), _) => {
                let subject = [&[keyword], &arguments[..arguments.len().min(1)]].concat().join(" ");
                let form = if keyword == "run" { "[COUNT]" } else { "SIZE [hot|cold]" };
                Err(rejected(&subject, format!("expected {keyword} NAME {form}")))
            }
            _ => Err(BadDirective {
                report: format!("{keyword}: unknown directive"),
                cause: "expected line, page, func or run".into(),
            }),
        }
    }

    fn declare(&mut self, name: &str, size: &str, attribute: Option<&str>) -> Applied {
        let subject = format!("func {name}");
        let attribute = match attribute {
            None => Attribute::Unmarked,
            Some(word) if word.eq_ignore_ascii_case("hot") => Attribute::Hot,
            Some(word) if word.eq_ignore_ascii_case("cold") => Attribute::Cold,
            Some(word) => {
                return Err(BadDirective {
                    report: format!("{subject}: unknown attribute {word}"),
                    cause: "expected hot or cold".into(),
                });
            }
        };
        let size = parse_size(&subject, size)?;
        if self.functions.iter().any(|function| function.name == name) {
            return Err(rejected(&subject, format!("{name} is a duplicate")));
        }
        if self.functions.len() == MOST_FUNCTIONS {
            return Err(rejected(
                &subject,
                format!("the model holds at most {MOST_FUNCTIONS} functions"),
            ));
        }
        self.functions.push(Function { name: name.into(), size, attribute, runs: 0 });
        Ok(())
    }

    fn run(&mut self, name: &str, count: &str) -> Applied {
        let declared = self.functions.iter_mut().find(|function| function.name == name);
        let function = declared.ok_or_else(|| BadDirective {
            report: format!("run: unknown function {name}"),
            cause: format!("no earlier func declares {name}"),
        })?;
        let cause = || format!("the count '{count}' is not a whole number from 0 to {}", u64::MAX);
        let count: u64 = count.parse().map_err(|_| rejected(&format!("run {name}"), cause()))?;
        function.runs += u128::from(count);
        Ok(())
    }
}
