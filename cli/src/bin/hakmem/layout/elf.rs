//! The layout report for a real binary.

use super::callgrind::{self, Activity, Profile, UNKNOWN_OBJECT};
use super::model::{self, Attribute, Function, Geometry, Placement};
use super::{read_file, read_text};
use anyhow::{Context, Result, bail, ensure};
use comfy_table::{Table, presets};
use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};

pub struct Binary {
    by_address: BTreeMap<u64, Code>,
    /// Under each symbol, both mangled and demangled. Instances of a generic function share the
    /// demangled name, and functions that the linker merged share an address.
    addresses_by_name: HashMap<String, BTreeSet<u64>>,
}

struct Code {
    function: Function,
    instructions: u128,
}

impl Binary {
    pub fn profiled(file: &Path, profiles: &[PathBuf]) -> Result<Self> {
        let mut binary =
            Self::parse(&read_file(file)?).with_context(|| file.display().to_string())?;
        // The profile names the file that was mapped, not a link to it.
        let file = file.canonicalize()?;
        for profile in profiles {
            let text = read_text(Some(profile))?;
            binary.add_profile(&text, &file).with_context(|| profile.display().to_string())?;
        }
        Ok(binary)
    }

    fn parse(bytes: &[u8]) -> Result<Self> {
        let elf = object::File::parse(bytes).context("it is not an ELF file")?;
        let mut binary = Self { by_address: BTreeMap::new(), addresses_by_name: HashMap::new() };
        let mut symbols: Vec<_> =
            elf.symbols().filter(|it| it.kind() == SymbolKind::Text).collect();
        // Of several names for one address the first is shown, so put the exported ones first.
        symbols.sort_by_key(ObjectSymbol::is_local);
        for symbol in symbols {
            let (Some(size), Some(section)) =
                (NonZeroU64::new(symbol.size()), symbol.section_index())
            else {
                continue;
            };
            let name = format!("{:#}", rustc_demangle::demangle(symbol.name()?));
            for known_as in [symbol.name()?, &name] {
                binary
                    .addresses_by_name
                    .entry(known_as.into())
                    .or_default()
                    .insert(symbol.address());
            }
            let attribute = attribute_of(elf.section_by_index(section)?.name()?);
            let function = Function { name, size, attribute, runs: 0 };
            binary.by_address.entry(symbol.address()).or_insert(Code { function, instructions: 0 });
        }
        ensure!(!binary.by_address.is_empty(), "it has no function symbols; was it stripped?");
        Ok(binary)
    }

    fn add_profile(&mut self, text: &str, file: &Path) -> Result<()> {
        let profile = callgrind::parse(text)?;
        let ours = self.object_in(&profile, file)?;
        let mut any_ran = false;
        for object in ours.into_iter().chain([UNKNOWN_OBJECT]) {
            for (name, &activity) in profile.objects.get(object).into_iter().flatten() {
                if activity != Activity::default() {
                    any_ran |= self.add_activity(name, activity, object != UNKNOWN_OBJECT)?;
                }
            }
        }
        ensure!(any_ran, "no function of {} ran in it", file.display());
        Ok(())
    }

    /// The profile's object that is this binary: by its path, its name or else its functions.
    fn object_in<'a>(&self, profile: &Profile<'a>, file: &Path) -> Result<Option<&'a str>> {
        let objects = || profile.objects.keys().copied().filter(|&it| it != UNKNOWN_OBJECT);
        let has_our_functions = |object: &&str| {
            let names = || profile.objects[object].keys().filter(|name| !is_made_up(name));
            // Our marked functions are not under our name, so they prove nothing.
            let addresses = names().filter_map(|name| self.addresses(name)).flatten();
            let mut attributes = addresses.map(|it| self.by_address[it].function.attribute);
            names().all(|name| self.addresses(name).is_some())
                && attributes.any(|attribute| attribute == Attribute::Unmarked)
        };
        let tries: [Vec<_>; 3] = [
            objects().filter(|object| Path::new(object) == file).collect(),
            objects().filter(|it| Path::new(it).file_name() == file.file_name()).collect(),
            objects().filter(has_our_functions).collect(),
        ];
        let shown = file.display();
        match tries.into_iter().find(|found| !found.is_empty()).unwrap_or_default()[..] {
            [] if profile.is_from_callgrind => bail!(
                "cannot tell which object is {shown}: none has its name, or only its functions; \
                profile this very file"
            ),
            [] => Ok(None),
            [object] => {
                if Path::new(object).file_name() != file.file_name() {
                    crate::complain(format_args!("taking the profile's {object} for {shown}"));
                }
                Ok(Some(object))
            }
            ref several => bail!("{shown} could be any of {}", several.join(", ")),
        }
    }

    fn addresses(&self, name: &str) -> Option<&BTreeSet<u64>> {
        // Callgrind adds a version to some symbols.
        let symbol = name.split_once('@').map_or(name, |(symbol, _version)| symbol);
        self.addresses_by_name.get(name).or(self.addresses_by_name.get(symbol))
    }

    /// Whether `name` is an address inside one of this binary's functions.
    fn has_a_name_for(&self, name: &str) -> bool {
        let address = name.strip_prefix("0x").and_then(|hex| u64::from_str_radix(hex, 16).ok());
        address.is_some_and(|address| {
            let before = self.by_address.range(..=address).next_back();
            before.is_some_and(|(start, code)| address - start < code.function.size.get())
        })
    }

    /// Returns whether `name` is one of this binary's functions.
    fn add_activity(&mut self, name: &str, activity: Activity, is_ours: bool) -> Result<bool> {
        let address = match self.addresses(name).into_iter().flatten().collect::<Vec<_>>()[..] {
            [&address] => address,
            [] if is_ours && self.has_a_name_for(name) => {
                bail!("it has no name for the function at {name}; was a stripped copy profiled?")
            }
            [] if is_made_up(name) || !is_ours => return Ok(false),
            [] => bail!("the binary has no {name}; profile this very build, with --demangle=no"),
            _ => bail!("several functions are named {name}; profile with --demangle=no"),
        };
        let code = self.by_address.get_mut(&address).expect("every name has its code");
        // Code that is entered by a jump has a cost and no call.
        code.function.runs += u128::from(activity.calls.max(1));
        code.instructions += u128::from(activity.instructions);
        Ok(true)
    }

    /// A binary does not record its source order. Order by name stands in for it, since that too
    /// keeps each module together and knows nothing of the attributes.
    pub fn report(&self, geometry: Geometry, min_runs: u128, as_table: bool) -> String {
        let describe = |mut placement: Placement, title| {
            placement.0.retain(|(_, function)| function.runs >= min_runs);
            placement.describe(title, geometry, !as_table)
        };
        let actual =
            self.by_address.iter().map(|(&address, code)| (address.into(), &code.function));
        let mut by_name: Vec<_> = self.by_address.values().map(|code| &code.function).collect();
        by_name.sort_by_key(|function| &function.name);
        let noted = by_name.iter().filter(|function| !(1..min_runs).contains(&function.runs));
        let table = if as_table { self.table_of_runs(min_runs.max(1)) } else { String::new() };
        table
            + &describe(Placement::packed(by_name.clone()), "without attributes")
            + &describe(Placement(actual.collect()), "actual layout")
            + &model::notes(noted.copied())
    }

    fn table_of_runs(&self, min_runs: u128) -> String {
        let mut table = Table::new();
        table.load_preset(presets::NOTHING);
        table.set_header(["address", "size", "marked", "runs", "instructions", "function"]);
        for (address, code) in
            self.by_address.iter().filter(|(_, code)| code.function.runs >= min_runs)
        {
            let Function { name, size, attribute, runs } = &code.function;
            let marked = match attribute {
                Attribute::Hot => "hot",
                Attribute::Unmarked => "",
                Attribute::Cold => "cold",
            };
            let cells: [&dyn ToString; 6] =
                [address, size, &marked, runs, &code.instructions, name];
            table.add_row(cells.map(ToString::to_string));
        }
        table.trim_fmt() + "\n\n"
    }
}

/// Callgrind makes up names for code that has none.
fn is_made_up(name: &str) -> bool {
    name.starts_with("0x") || name == "(below main)"
}

fn attribute_of(section: &str) -> Attribute {
    match section {
        ".text.hot" => Attribute::Hot,
        ".text.unlikely" => Attribute::Cold,
        _ => Attribute::Unmarked,
    }
}
