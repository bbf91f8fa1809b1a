//! `hakmem layout`: what placing hot and cold functions apart does to the code's footprint.

mod callgrind;
mod directives;
mod elf;
mod model;

use anyhow::{Context, Result};
use model::Geometry;
use std::io::{self, Read};
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

/// Model how hot and cold attributes change the cache lines and pages that code touches
///
/// Reads one directive a line, where # starts a comment:
///
///   line BYTES                  the size of a cache line
///   page BYTES                  the size of a page
///   func NAME SIZE [hot|cold]   declares a function, 32 at most
///   run NAME [COUNT]            records that it ran; runs add up
///
/// Prints the footprint of the functions that ran, in source order and with the hot ones first
/// and the cold ones last. The exit status is 1 if a directive was bad. With --elf, the
/// functions come from a real binary and the runs from callgrind.
#[derive(clap::Args)]
#[command(verbatim_doc_comment, after_help = EXAMPLES)]
pub struct Options {
    /// The directives [default: standard input]
    #[arg(conflicts_with = "elf")]
    file: Option<PathBuf>,

    /// Report on this library or program, which must not be stripped
    #[arg(long, value_name = "LIB", requires = "profiles")]
    elf: Option<PathBuf>,

    /// A callgrind profile of a run that used LIB; repeat to add runs up
    #[arg(long = "profile", value_name = "CALLGRIND_FILE", requires = "elf")]
    profiles: Vec<PathBuf>,

    /// With --elf, print a table of the functions that ran instead of every address
    #[arg(long, requires = "elf")]
    ran: bool,

    /// With --elf, leave out functions that ran fewer times, such as start-up code
    #[arg(long, value_name = "N", requires = "elf")]
    min_runs: Option<u64>,

    /// The size of a cache line, unless a directive sets it
    #[arg(long, value_name = "BYTES", default_value = "64")]
    line: NonZeroU64,

    /// The size of a page, unless a directive sets it
    #[arg(long, value_name = "BYTES", default_value = "4096")]
    page: NonZeroU64,
}

const EXAMPLES: &str = r"Examples:
  printf 'func parse 100 hot\nfunc report 300 cold\nfunc eval 40 hot\nrun parse\nrun eval\n' | hakmem layout

  LD_PRELOAD=./libhakmem.so valgrind --tool=callgrind --demangle=no --callgrind-out-file=run.out ./program
  hakmem layout --elf libhakmem.so --profile run.out --ran";

pub fn main(options: &Options) -> Result<ExitCode> {
    let geometry = Geometry { line: options.line, page: options.page };
    if let Some(binary) = &options.elf {
        let binary = elf::Binary::profiled(binary, &options.profiles)?;
        crate::print(&binary.report(geometry, options.min_runs.unwrap_or(0).into(), options.ran))?;
        return Ok(ExitCode::SUCCESS);
    }
    let mut program = directives::Program::new(geometry);
    let mut any_bad = false;
    for (index, line) in read_text(options.file.as_deref())?.lines().enumerate() {
        if let Err(bad) = program.apply(line) {
            crate::print(&format!("{}\n", bad.report))?;
            crate::complain(format_args!("line {}: {}", index + 1, bad.cause));
            any_bad = true;
        }
    }
    crate::print(&model::report(&program.functions, program.geometry))?;
    Ok(ExitCode::from(u8::from(any_bad)))
}

/// Reads `file`, or standard input for `-` or none. A byte order mark chooses the encoding.
fn read_text(file: Option<&Path>) -> Result<String> {
    let mut bytes = Vec::new();
    match file.filter(|&file| file != "-") {
        Some(file) => bytes = read_file(file)?,
        None => _ = io::stdin().read_to_end(&mut bytes).context("cannot read standard input")?,
    }
    Ok(encoding_rs::UTF_8.decode(&bytes).0.replace("\r\n", "\n").replace('\r', "\n"))
}

fn read_file(file: &Path) -> Result<Vec<u8>> {
    std::fs::read(file).with_context(|| format!("cannot read {}", file.display()))
}
