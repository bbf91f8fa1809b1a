//! A profile as the `Profile` message of pprof's `profile.proto`. The `hakmem` command builds this
//! file too, so it asks nothing of the process.

use super::protobuf::{Buffer, Message};
use super::{Mapping, table::Table};

// The fields of `Profile`. Those of the other messages are named where they are written.
const SAMPLE_TYPE: usize = 1;
const SAMPLE: usize = 2;
const MAPPING: usize = 3;
const LOCATION: usize = 4;
const FUNCTION: usize = 5;
const STRING_TABLE: usize = 6;
const DROP_FRAMES: usize = 7;
const PERIOD_TYPE: usize = 11;
const PERIOD: usize = 12;

/// In the order of a sample's values. pprof shows the last one by default.
const SAMPLE_TYPES: [(&str, &str); 4] = [
    ("alloc_objects", "count"),
    ("alloc_space", "bytes"),
    ("inuse_objects", "count"),
    ("inuse_space", "bytes"),
];

/// pprof hides these functions and all that they call, so that a stack ends in the function that
/// wanted the memory.
pub const ALLOCATING_FUNCTIONS: &str = concat!(
    "(__libc_)?(malloc|calloc|realloc|memalign|p?valloc)|aligned_alloc|posix_memalign",
    r"|operator new(\[\])?|hakmem_operator_slow|<?hakmem::.*|\[libhakmem\.so.*\]",
    "|(__rustc::)?__rust_(alloc|alloc_zeroed|realloc)|<?alloc::(alloc|raw_vec)::.*",
);

/// A place in a function. What is not known is empty, or 0.
#[derive(Clone, Copy, Default)]
pub struct Line<'a> {
    pub function: &'a [u8],
    pub file: &'a [u8],
    pub number: usize,
}

pub struct Encoder<B> {
    out: Message<B>,
    strings: usize,
}

/// `describe` is given each mapping with the sorted addresses in it, and calls `Encoder::code`.
pub fn encode<'a, B: Buffer>(
    table: Table,
    mappings: impl Iterator<Item = Mapping<'a>> + Clone,
    mut describe: impl FnMut(&mut Encoder<B>, &Mapping, &[usize]) -> Option<()>,
) -> Option<B> {
    let mut encoder = Encoder { out: Message::new(), strings: 0 };
    encoder.header(table.rate)?;
    table.sites().try_for_each(|(values, frames)| encoder.sample(values, frames))?;
    let (program, addresses) = (table.program, table.into_addresses());
    let code = mappings.filter(|mapping| mapping.is_code());
    let is_program = |mapping: &Mapping| mapping.addresses.contains(&program);
    // pprof takes the first mapping for the program.
    for mapping in code.clone().filter(is_program).chain(code.clone().filter(|it| !is_program(it)))
    {
        let inside = mapping.among(addresses);
        if !inside.is_empty() || is_program(&mapping) {
            describe(&mut encoder, &mapping, inside)?;
        }
    }
    let unknown = encoder.function(&[b"[unknown]"], b"")?;
    let mut ranges = code.map(|mapping| mapping.addresses).peekable();
    for &at in addresses {
        while ranges.next_if(|range| range.end <= at).is_some() {}
        if !ranges.peek().is_some_and(|range| range.contains(&at)) {
            encoder.location(at, 0, |_, location| Encoder::line(location, unknown, 0))?;
        }
    }
    Some(encoder.out.0)
}

impl<B: Buffer> Encoder<B> {
    /// Adds a string to the table, and returns its index.
    fn string(&mut self, pieces: &[&[u8]]) -> Option<usize> {
        self.out.string(STRING_TABLE, pieces)?;
        self.strings += 1;
        Some(self.strings - 1)
    }

    fn value_type(&mut self, field: usize, (kind, unit): (&str, &str)) -> Option<()> {
        let (kind, unit) = (self.string(&[kind.as_bytes()])?, self.string(&[unit.as_bytes()])?);
        self.out.nested(field, &Message::of(&[(1, kind), (2, unit)])?)
    }

    fn header(&mut self, rate: usize) -> Option<()> {
        // The table must start with the empty string.
        self.string(&[])?;
        SAMPLE_TYPES.into_iter().try_for_each(|kind| self.value_type(SAMPLE_TYPE, kind))?;
        self.value_type(PERIOD_TYPE, ("space", "bytes"))?;
        self.out.number(PERIOD, rate)?;
        let pattern = self.string(&[ALLOCATING_FUNCTIONS.as_bytes()])?;
        self.out.number(DROP_FRAMES, pattern)
    }

    /// A location's id is its address.
    fn sample(&mut self, values: [usize; 4], frames: &[usize]) -> Option<()> {
        let (location_id, value) = (1, 2);
        let mut sample = Message::of(&values.map(|amount| (value, amount)))?;
        frames.iter().try_for_each(|&frame| sample.number(location_id, frame))?;
        self.out.nested(SAMPLE, &sample)
    }

    /// Adds a mapping, and each address in it with its lines: inlined functions, then their caller.
    pub fn code<'a>(
        &mut self,
        mapping: &Mapping,
        build_id: &[u8],
        places: impl Iterator<Item = (usize, impl IntoIterator<Item = Line<'a>>)>,
    ) -> Option<()> {
        let mapping_id = self.mapping(mapping, build_id)?;
        let nameless = self.function(&[b"[", mapping.file_name(), b"]"], b"")?;
        let mut last = (Line::default(), nameless);
        for (at, lines) in places {
            self.location(at, mapping_id, |encoder, location| {
                lines.into_iter().try_for_each(|line| {
                    if line.function.is_empty() {
                        return Self::line(location, nameless, 0);
                    }
                    if (line.function, line.file) != (last.0.function, last.0.file) {
                        last = (line, encoder.function(&[line.function], line.file)?);
                    }
                    Self::line(location, last.1, line.number)
                })
            })?;
        }
        Some(())
    }

    /// Returns the id, which is the index of the path.
    fn mapping(&mut self, mapping: &Mapping, build: &[u8]) -> Option<usize> {
        let (id, start, limit, file_offset, filename, build_id, has_functions) =
            (1, 2, 3, 4, 5, 6, 7);
        let mut hex = B::empty();
        for digit in build.iter().flat_map(|byte| [byte >> 4, byte & 15]) {
            hex.append(&[b"0123456789abcdef"[usize::from(digit)]])?;
        }
        let path = self.string(&[mapping.path])?;
        let message = Message::of(&[
            (id, path),
            (start, mapping.addresses.start),
            (limit, mapping.addresses.end),
            (file_offset, mapping.file_offset),
            (filename, path),
            (build_id, self.string(&[&hex])?),
            (has_functions, 1),
        ])?;
        self.out.nested(MAPPING, &message).map(|()| path)
    }

    /// Returns the id, which is the index of the name. pprof demangles a name that is the same as
    /// the system name.
    fn function(&mut self, pieces: &[&[u8]], file: &[u8]) -> Option<usize> {
        let (id, name, system_name, filename) = (1, 2, 3, 4);
        let index = self.string(pieces)?;
        let file = if file.is_empty() { 0 } else { self.string(&[file])? };
        let fields = [(id, index), (name, index), (system_name, index), (filename, file)];
        self.out.nested(FUNCTION, &Message::of(&fields)?).map(|()| index)
    }

    fn location(
        &mut self,
        at: usize,
        mapping: usize,
        add_lines: impl FnOnce(&mut Self, &mut Message<B>) -> Option<()>,
    ) -> Option<()> {
        let (id, mapping_id, address) = (1, 2, 3);
        let mut location = Message::of(&[(id, at), (mapping_id, mapping), (address, at)])?;
        add_lines(self, &mut location)?;
        self.out.nested(LOCATION, &location)
    }

    fn line(location: &mut Message<B>, function: usize, number: usize) -> Option<()> {
        let (line, function_id, line_number) = (4, 1, 2);
        location.nested(line, &Message::of(&[(function_id, function), (line_number, number)])?)
    }
}
