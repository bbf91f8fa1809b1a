//! Placement and footprint. Addresses are 128-bit, so that no sum of 64-bit sizes overflows.

use std::num::NonZeroU64;

const FUNCTION_ALIGNMENT: u128 = 16;

#[derive(Clone, Copy)]
pub struct Geometry {
    pub line: NonZeroU64,
    pub page: NonZeroU64,
}

/// In the order of placement.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Attribute {
    Hot,
    Unmarked,
    Cold,
}

pub struct Function {
    pub name: String,
    pub size: NonZeroU64,
    pub attribute: Attribute,
    pub runs: u128,
}

/// Functions with their addresses, in ascending order.
pub struct Placement<'a>(pub Vec<(u128, &'a Function)>);

impl<'a> Placement<'a> {
    /// Places `functions` one after another from address 0.
    pub fn packed(functions: impl IntoIterator<Item = &'a Function>) -> Self {
        let mut end = 0u128;
        let place = |function: &'a Function| {
            let address = end.next_multiple_of(FUNCTION_ALIGNMENT);
            end = address + u128::from(function.size.get());
            (address, function)
        };
        Self(functions.into_iter().map(place).collect())
    }

    /// The title, each function's address if `with_addresses`, and the footprint.
    pub fn describe(&self, title: &str, geometry: Geometry, with_addresses: bool) -> String {
        let shown = self.0.iter().filter(|_| with_addresses);
        let addresses: String = shown.map(|(at, it)| format!(" {}@{at}", it.name)).collect();
        let (lines, pages) = (self.touched(geometry.line), self.touched(geometry.page));
        format!("{title}:{addresses}\n  footprint: {lines} lines, {pages} pages\n")
    }

    /// How many distinct blocks of `size` bytes the functions that ran overlap.
    fn touched(&self, size: NonZeroU64) -> u128 {
        let size = u128::from(size.get());
        let (mut count, mut first_uncounted) = (0, 0);
        for (address, function) in self.0.iter().filter(|(_, function)| function.runs > 0) {
            let end = (address + u128::from(function.size.get())).div_ceil(size);
            count += end.saturating_sub(first_uncounted.max(address / size));
            first_uncounted = first_uncounted.max(end);
        }
        count
    }
}

/// Both layouts of `functions`, which are in declaration order, and the notes.
pub fn report(functions: &[Function], geometry: Geometry) -> String {
    let mut by_attribute: Vec<_> = functions.iter().collect();
    by_attribute.sort_by_key(|function| function.attribute);
    Placement::packed(functions).describe("source order", geometry, true)
        + &Placement::packed(by_attribute).describe("with attributes", geometry, true)
        + &notes(functions)
}

/// A line for each function whose attribute its runs contradict.
pub fn notes<'a>(functions: impl IntoIterator<Item = &'a Function>) -> String {
    let note = |Function { name, attribute, runs, .. }: &Function| match (attribute, runs) {
        (Attribute::Cold, 1..) => {
            Some(format!("note: {name} is marked cold but ran {runs} times\n"))
        }
        (Attribute::Hot, 0) => Some(format!("note: {name} is marked hot but never ran\n")),
        _ => None,
    };
    functions.into_iter().filter_map(note).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::HashSet;

    #[test]
    fn the_footprint_equals_a_count_byte_by_byte() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let function = |_| Function {
                name: String::new(),
                size: random.u64(1..200).try_into().unwrap(),
                attribute: Attribute::Unmarked,
                runs: random.u128(0..2),
            };
            let functions: Vec<_> = (0..10).map(function).collect();
            let placement = Placement::packed(&functions);
            let block = random.u64(1..300);
            let ran = placement.0.iter().filter(|(_, function)| function.runs > 0);
            let bytes = ran.flat_map(|&(at, it)| at..at + u128::from(it.size.get()));
            let blocks: HashSet<_> = bytes.map(|byte| byte / u128::from(block)).collect();
            assert_eq!(placement.touched(block.try_into().unwrap()), blocks.len() as u128);
        }
    }
}
