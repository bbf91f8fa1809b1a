//! The profile as the `Profile` message of pprof's `profile.proto`, with its functions named.

use super::maps::{Mapping, Maps};
use super::protobuf::Message;
use super::symbols::Symbols;
use super::{Profile, Site};
use crate::config::snapshot::snapshot;
use crate::meta::array::Array;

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
const ALLOCATING_FUNCTIONS: &str = concat!(
    "(__libc_)?(malloc|calloc|realloc|memalign|p?valloc)|aligned_alloc|posix_memalign",
    r"|operator new(\[\])?|hakmem_operator_slow|<?hakmem::.*|\[libhakmem\.so.*\]",
    "|(__rustc::)?__rust_(alloc|alloc_zeroed|realloc)|<?alloc::(alloc|raw_vec)::.*",
);

struct Encoder {
    out: Message,
    strings: usize,
}

pub fn encode(profile: &Profile) -> Option<Message> {
    let mut encoder = Encoder { out: Message::new(), strings: 0 };
    encoder.header()?;
    profile.sites.iter().try_for_each(|site| encoder.sample(site, profile.frames_of(site)))?;
    encoder.code(&distinct(&profile.frames)?)?;
    Some(encoder.out)
}

/// Each of `addresses` once, in order.
fn distinct(addresses: &[usize]) -> Option<Array<usize>> {
    let (mut all, mut each) = (Array::new(), Array::new());
    all.extend(addresses)?;
    all.sort_unstable();
    all.chunk_by(usize::eq).try_for_each(|same| each.extend(&same[..1]))?;
    Some(each)
}

impl Encoder {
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

    fn header(&mut self) -> Option<()> {
        // The table must start with the empty string.
        self.string(&[])?;
        SAMPLE_TYPES.into_iter().try_for_each(|kind| self.value_type(SAMPLE_TYPE, kind))?;
        self.value_type(PERIOD_TYPE, ("space", "bytes"))?;
        self.out.number(PERIOD, snapshot().sample_bytes)?;
        let pattern = self.string(&[ALLOCATING_FUNCTIONS.as_bytes()])?;
        self.out.number(DROP_FRAMES, pattern)
    }

    /// A location's id is its address.
    fn sample(&mut self, Site { live, total, .. }: &Site, frames: &[usize]) -> Option<()> {
        let (location_id, value) = (1, 2);
        let values = [total.blocks(), total.bytes, live.blocks(), live.bytes];
        let mut sample = Message::of(&values.map(|amount| (value, amount)))?;
        frames.iter().try_for_each(|&frame| sample.number(location_id, frame))?;
        self.out.nested(SAMPLE, &sample)
    }

    /// The mappings, locations and functions for the sorted `addresses`.
    fn code(&mut self, mut addresses: &[usize]) -> Option<()> {
        let unknown = self.function(&[b"[unknown]"])?;
        for mapping in Maps::read().iter().filter(|mapping| mapping.is_code) {
            let mut take_below =
                |end| addresses.split_off(..addresses.partition_point(|&address| address < end));
            let unmapped = take_below(mapping.addresses.start)?;
            unmapped.iter().try_for_each(|&address| self.location(address, 0, unknown))?;
            if let inside @ [_, ..] = take_below(mapping.addresses.end)? {
                self.code_in(&mapping, inside)?;
            }
        }
        addresses.iter().try_for_each(|&address| self.location(address, 0, unknown))
    }

    fn code_in(&mut self, mapping: &Mapping, addresses: &[usize]) -> Option<()> {
        let mapping_id = self.mapping(mapping)?;
        let symbols = Symbols::of(mapping);
        let mut function = (&[][..], 0);
        let nameless = self.function(&[b"[", mapping.file_name(), b"]"])?;
        for (&address, &name) in addresses.iter().zip(&*symbols.names(mapping, addresses)?) {
            if name != function.0 && !name.is_empty() {
                function = (name, self.function(&[name])?);
            }
            self.location(
                address,
                mapping_id,
                if name.is_empty() { nameless } else { function.1 },
            )?;
        }
        Some(())
    }

    /// Returns the id, which is the index of the path.
    fn mapping(&mut self, mapping: &Mapping) -> Option<usize> {
        let (id, start, limit, file_offset, filename, has_functions) = (1, 2, 3, 4, 5, 7);
        let path = self.string(&[mapping.path])?;
        let message = Message::of(&[
            (id, path),
            (start, mapping.addresses.start),
            (limit, mapping.addresses.end),
            (file_offset, mapping.file_offset),
            (filename, path),
            (has_functions, 1),
        ])?;
        self.out.nested(MAPPING, &message).map(|()| path)
    }

    /// Returns the id, which is the index of the name. pprof demangles a name that is the same as
    /// the system name.
    fn function(&mut self, pieces: &[&[u8]]) -> Option<usize> {
        let (id, name, system_name) = (1, 2, 3);
        let index = self.string(pieces)?;
        let message = Message::of(&[(id, index), (name, index), (system_name, index)])?;
        self.out.nested(FUNCTION, &message).map(|()| index)
    }

    fn location(&mut self, at: usize, mapping: usize, function: usize) -> Option<()> {
        let (id, mapping_id, address, line, function_id) = (1, 2, 3, 4, 1);
        let mut location = Message::of(&[(id, at), (mapping_id, mapping), (address, at)])?;
        location.nested(line, &Message::of(&[(function_id, function)])?)?;
        self.out.nested(LOCATION, &location)
    }
}
