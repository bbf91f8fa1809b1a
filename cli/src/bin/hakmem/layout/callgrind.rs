//! Which functions ran, from a profile in callgrind's format.

use anyhow::{Context, Result, ensure};
use std::collections::{BTreeMap, HashMap};

/// The object of code that valgrind cannot place. That includes `.text.hot` and `.text.unlikely`,
/// because it takes an object's code to be its `.text` section.
pub const UNKNOWN_OBJECT: &str = "???";

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Activity {
    pub calls: u64,
    /// The function's own, without those of its callees.
    pub instructions: u64,
}

#[derive(Debug, Default)]
pub struct Profile<'a> {
    /// By object, and then by function.
    pub objects: BTreeMap<&'a str, BTreeMap<&'a str, Activity>>,
    /// Callgrind always names the objects and ends with totals. The format demands neither.
    pub is_from_callgrind: bool,
}

impl<'a> Profile<'a> {
    fn activity(&mut self, object: &'a str, function: &'a str) -> &mut Activity {
        self.objects.entry(object).or_default().entry(function).or_default()
    }
}

pub fn parse(text: &str) -> Result<Profile<'_>> {
    let header = |start| text.lines().find_map(|line| line.strip_prefix(start));
    let is_from_callgrind = header("creator:").is_some_and(|name| name.contains("callgrind"));
    let ends_in_totals = text.trim_end().lines().last().is_some_and(|it| it.starts_with("totals:"));
    ensure!(ends_in_totals || !is_from_callgrind, "it was cut short: it does not end in `totals:`");
    let events = header("events:");
    let events = events.context("it is not a callgrind profile: there is no `events:` line")?;
    ensure!(events.split_whitespace().next() == Some("Ir"), "its first event is not Ir");

    let mut parser = Parser { positions: 1, object: UNKNOWN_OBJECT, ..Parser::default() };
    for (index, line) in text.lines().enumerate() {
        parser.read(line).with_context(|| format!("line {} is malformed", index + 1))?;
        // A file of several dumps has totals after each.
        if let Some(totals) = line.strip_prefix("totals:") {
            let sum = std::mem::take(&mut parser.instructions);
            ensure!(
                totals.split_whitespace().next() == Some(&sum.to_string()),
                "it was cut short or edited: the costs add up to {sum}, but line {} has `{line}`",
                index + 1
            );
        }
    }
    Ok(Profile { is_from_callgrind, ..parser.profile })
}

/// `(ID) NAME` defines an abbreviation, and a later `(ID)` uses it.
#[derive(Default)]
struct Names<'a>(HashMap<u64, &'a str>);

impl<'a> Names<'a> {
    fn expand(&mut self, text: &'a str) -> Option<&'a str> {
        let parts = text.strip_prefix('(').and_then(|rest| rest.split_once(')'));
        match parts.and_then(|(id, name)| Some((id.parse().ok()?, name.trim()))) {
            None => Some(text),
            Some((id, "")) => self.0.get(&id).copied(),
            Some((id, name)) => {
                self.0.insert(id, name);
                Some(name)
            }
        }
    }
}

#[derive(Default)]
struct Parser<'a> {
    profile: Profile<'a>,
    objects: Names<'a>,
    functions: Names<'a>,
    /// How many columns of a cost line come before the first event, which is instructions.
    positions: usize,
    object: &'a str,
    function: &'a str,
    /// Holds for one call, and is given only if it differs from `object`.
    called_object: Option<&'a str>,
    called_function: &'a str,
    /// The cost line after `calls=` is the callee's.
    after_call: bool,
    /// Of all functions, since the last totals.
    instructions: u128,
}

impl<'a> Parser<'a> {
    fn read(&mut self, line: &'a str) -> Option<()> {
        if line.starts_with(|first: char| first.is_ascii_digit() || "+-*".contains(first)) {
            return self.read_cost(line);
        }
        if let Some(columns) = line.strip_prefix("positions:") {
            self.positions = columns.split_whitespace().count();
        }
        match line.split_once('=') {
            Some(("ob", name)) => self.object = self.objects.expand(name)?,
            Some(("cob", name)) => self.called_object = Some(self.objects.expand(name)?),
            Some(("fn", name)) => self.function = self.function_name(name)?,
            Some(("cfn", name)) => self.called_function = self.function_name(name)?,
            Some(("jfn", name)) => _ = self.function_name(name)?,
            Some(("calls", fields)) => self.read_call(fields)?,
            _ => {}
        }
        Some(())
    }

    /// Drops the `'2` or `'caller` by which callgrind tells recursion levels and callers apart.
    fn function_name(&mut self, text: &'a str) -> Option<&'a str> {
        self.functions.expand(text)?.split('\'').next()
    }

    fn read_call(&mut self, fields: &str) -> Option<()> {
        let object = self.called_object.take().unwrap_or(self.object);
        let callee = self.profile.activity(object, self.called_function);
        callee.calls = callee.calls.checked_add(fields.split_whitespace().next()?.parse().ok()?)?;
        self.after_call = true;
        Some(())
    }

    fn read_cost(&mut self, line: &str) -> Option<()> {
        if !std::mem::take(&mut self.after_call) {
            let cost = line.split_whitespace().nth(self.positions).unwrap_or("0").parse().ok()?;
            let own = self.profile.activity(self.object, self.function);
            own.instructions = own.instructions.checked_add(cost)?;
            self.instructions += u128::from(cost);
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn calls_and_own_cost_go_to_the_right_function() {
        let text = "positions: instr line\nevents: Ir Dr\n\
            ob=(1) app\nfn=(1) main\n0x10 3 5 1\n\
            cob=(2) lib.so\ncfn=(2) work\ncalls=4 0x20 7\n+1 * 900\n\
            cfn=(3) local\ncalls=1 0x30 9\n+2 * 70\n+1 +1 2\n\n\
            ob=(2)\nfn=(2)\n0x20 7 600\nfn=(4) work'2\n* * 300\n";
        let profile = parse(text).unwrap().objects;
        let activity = |calls, instructions| Activity { calls, instructions };
        assert_eq!(profile["app"]["main"], activity(0, 7));
        assert_eq!(profile["app"]["local"], activity(1, 0));
        assert_eq!(profile["lib.so"]["work"], activity(4, 900));
    }

    #[test]
    fn other_text_is_refused() {
        assert!(parse("func a 1\n").unwrap_err().to_string().contains("not a callgrind profile"));
        assert_eq!(parse("events: Ir\nfn=(9)\n").unwrap_err().to_string(), "line 2 is malformed");
    }
}
