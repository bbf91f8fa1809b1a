//! The functions and lines at a process's addresses, from its files' symbols and DWARF.

use crate::inspect::process::Process;
use crate::inspect::shared::{Mapping, elf::Elf, pprof::Line};
use addr2line::Loader;
use memmap2::Mmap;
use std::fs::File;
use std::path::PathBuf;

/// A `Line` that owns its text, and knows its mapping's file.
#[derive(Default)]
pub struct Place {
    pub function: Vec<u8>,
    pub file: String,
    pub number: usize,
    pub object: Vec<u8>,
}

impl Place {
    pub fn line(&self) -> Line<'_> {
        Line { function: &self.function, file: self.file.as_bytes(), number: self.number }
    }
}

/// A mapping's file, and then the one that a distribution has split off from it.
pub struct Symbols(Vec<(PathBuf, Mmap)>);

impl Symbols {
    pub fn of(process: &Process, mapping: &Mapping) -> Self {
        let open = |path: PathBuf| {
            // SAFETY: the bytes are only parsed, with every offset checked.
            let bytes = unsafe { Mmap::map(&File::open(&path).ok()?) }.ok()?;
            Elf::parse(&bytes).is_some().then_some((path, bytes))
        };
        let file = process.mapped_file(mapping).and_then(open);
        let debug_file = file.as_ref().and_then(|(_, bytes)| {
            open(process.find_file(Elf::parse(bytes)?.debug_path()?.to_string().as_bytes())?)
        });
        Self(file.into_iter().chain(debug_file).collect())
    }

    fn files(&self) -> impl Iterator<Item = Elf<'_>> {
        self.0.iter().filter_map(|(_, bytes)| Elf::parse(bytes))
    }

    pub fn build_id(&self) -> &[u8] {
        self.files().next().and_then(|elf| elf.build_id()).unwrap_or_default()
    }

    /// For each of the sorted `addresses`, the inlined functions there and then their caller.
    pub fn places(&self, mapping: &Mapping, addresses: &[usize]) -> Vec<Vec<Place>> {
        let first = addresses.first().zip(self.files().next());
        let bias = first.and_then(|(&at, elf)| elf.bias(at, mapping.offset_of(at)));
        let mut names = vec![&[][..]; addresses.len()];
        if let Some(bias) = bias {
            self.files().for_each(|elf| elf.name(addresses, bias, &mut names));
        }
        let dwarf = bias.zip(self.0.last().and_then(|(path, _)| Loader::new(path).ok()));
        let describe = |(address, name): (&usize, &[u8])| {
            let in_dwarf = |(bias, loader): &(usize, _)| lines(loader, address.wrapping_sub(*bias));
            let mut places = dwarf.as_ref().map(in_dwarf).unwrap_or_default();
            let mut outermost = places.pop().unwrap_or_default();
            if !name.is_empty() {
                outermost.function = name.into();
            }
            places.push(Place { object: mapping.file_name().into(), ..outermost });
            places
        };
        addresses.iter().zip(names).map(describe).collect()
    }
}

fn lines(loader: &Loader, address: usize) -> Vec<Place> {
    let Ok(mut frames) = loader.find_frames(address as u64) else { return Vec::new() };
    let place = |frame: addr2line::Frame<_>| {
        let function = frame.function.as_ref().and_then(|function| function.raw_name().ok());
        let (file, number) = frame.location.map(|at| (at.file, at.line)).unwrap_or_default();
        Place {
            function: function.unwrap_or_default().as_bytes().into(),
            file: file.unwrap_or_default().into(),
            number: number.unwrap_or(0) as usize,
            ..Place::default()
        }
    };
    std::iter::from_fn(|| frames.next().ok()?).map(place).collect()
}
