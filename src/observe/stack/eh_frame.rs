//! Finding an address's rule in `.eh_frame`: DWARF's call frame information, in the form that the
//! Linux Standard Base gives it. Whatever a `Rule` cannot express gives `None`.

mod reader;

use super::machine::{DWARF_FP, DWARF_SP};
use super::objects::Object;
use super::rules::{Kind, Rule};
use reader::Reader;

/// The version, and then the encodings that every linker uses for the count and the table.
const INDEX_HEADER: (u8, [u8; 2]) = (1, [0x03, 0x3b]);

const OP_DEREF: u8 = 0x06;
const OP_FP_PLUS: u8 = 0x70 + DWARF_FP as u8;

pub fn rule_at(address: usize, object: &Object) -> Option<Rule> {
    let record = |at| Reader(object.bytes_from(at)?).record();
    let mut function = record(search(object.frame_index()?, address)?)?;
    let common = function.address().wrapping_sub(function.fixed::<4>()?);
    let common = Common::parse(record(common)?)?;
    let start = function.pointer(common.encoding)?;
    let offset = address.checked_sub(start)?;
    (offset < function.number(common.encoding)?).then_some(())?;
    if common.is_augmented {
        function.block()?;
    }
    let initial = common.run(common.program, Row::BLANK, usize::MAX)?;
    common.run(function, initial, offset)?.rule()
}

/// The address of the record for the last function that starts at or before `address`.
fn search(index: &[u8], address: usize) -> Option<usize> {
    let mut reader = Reader(index);
    let (version, section) = (reader.byte()?, reader.byte()?);
    ((version, [reader.byte()?, reader.byte()?]) == INDEX_HEADER).then_some(())?;
    reader.number(section)?;
    let count = reader.fixed::<4>()?;
    let table = reader.0.as_chunks::<4>().0.as_chunks::<2>().0.get(..count)?;
    let absolute =
        |field| (index.as_ptr() as usize).wrapping_add_signed(i32::from_ne_bytes(field) as isize);
    let after = table.partition_point(|&[start, _]| absolute(start) <= address);
    Some(absolute(table[after.checked_sub(1)?][1]))
}

#[derive(Clone, Copy, PartialEq)]
enum Saved {
    InRegister,
    /// At this offset from the frame.
    At(isize),
    /// Where the frame pointer points.
    AtFp,
    Elsewhere,
}

/// The state at one instruction.
#[derive(Clone, Copy)]
struct Row {
    /// The register that the frame is found from, or `REALIGNED`.
    base: usize,
    offset: isize,
    return_address: Saved,
    fp: Saved,
}

const REALIGNED: usize = usize::MAX;
const UNKNOWN: usize = usize::MAX - 1;

impl Row {
    const BLANK: Self =
        Self { base: UNKNOWN, offset: 0, return_address: Saved::InRegister, fp: Saved::InRegister };

    fn rule(self) -> Option<Rule> {
        let offset_of = |saved, from: isize| match saved {
            Saved::InRegister => Some(0),
            Saved::At(offset) if offset != from => offset.checked_sub(from),
            _ => None,
        };
        let return_address = offset_of(self.return_address, 0)?;
        let (kind, fp) = match self.base {
            DWARF_SP => (Kind::FromSp, offset_of(self.fp, return_address)?),
            DWARF_FP => (Kind::FromFp, offset_of(self.fp, return_address)?),
            REALIGNED if self.fp == Saved::AtFp => (Kind::Realigned, 0),
            _ => return None,
        };
        Rule::new(kind, self.offset, return_address, fp)
    }
}

/// A CIE: what a group of functions have in common.
struct Common<'a> {
    code_unit: usize,
    data_unit: isize,
    return_register: usize,
    is_augmented: bool,
    /// Of a function's start and length.
    encoding: u8,
    program: Reader<'a>,
}

impl<'a> Common<'a> {
    fn parse(mut record: Reader<'a>) -> Option<Self> {
        let (0, version @ (1 | 3)) = (record.fixed::<4>()?, record.byte()?) else { return None };
        let (letters, code_unit, data_unit) =
            (record.text()?, record.unsigned()?, record.signed()?);
        let return_register = if version == 1 { record.fixed::<1>() } else { record.unsigned() }?;
        let (is_augmented, mut encoding) = (!letters.is_empty(), 0);
        if is_augmented {
            let mut data = record.block()?;
            for letter in letters.strip_prefix(b"z")? {
                match letter {
                    b'R' => encoding = data.byte()?,
                    b'L' => _ = data.byte()?,
                    b'P' => _ = data.byte().and_then(|encoding| data.number(encoding))?,
                    b'S' | b'B' | b'G' => {}
                    _ => return None,
                }
            }
        }
        Some(Self {
            code_unit,
            data_unit,
            return_register,
            is_augmented,
            encoding,
            program: record,
        })
    }

    /// The row in force `offset` bytes into the function. The opcodes are DWARF's `DW_CFA_*`.
    fn run(&self, mut program: Reader, initial: Row, mut offset: usize) -> Option<Row> {
        let (mut row, mut remembered, mut depth) = (initial, [initial; 4], 0);
        let scaled = |units: isize| units.wrapping_mul(self.data_unit);
        let save = |row: &mut Row, register, saved: Option<Saved>| match register {
            DWARF_FP => row.fp = saved.unwrap_or(initial.fp),
            _ if register != self.return_register => {}
            _ => row.return_address = saved.unwrap_or(initial.return_address),
        };
        let at = |units: isize| Some(Saved::At(scaled(units)));
        while let Some(opcode) = program.byte() {
            let (operand, mut advance) = (usize::from(opcode & 0x3f), 0);
            match opcode {
                // advance_loc, and its longer forms
                0x40..0x80 => advance = operand,
                0x02 => advance = program.fixed::<1>()?,
                0x03 => advance = program.fixed::<2>()?,
                0x04 => advance = program.fixed::<4>()?,
                // offset, offset_extended, offset_extended_sf
                0x80..0xc0 => save(&mut row, operand, at(program.unsigned()? as isize)),
                0x05 => save(&mut row, program.unsigned()?, at(program.unsigned()? as isize)),
                0x11 => save(&mut row, program.unsigned()?, at(program.signed()?)),
                // restore, restore_extended, undefined, same_value
                0xc0.. => save(&mut row, operand, None),
                0x06 => save(&mut row, program.unsigned()?, None),
                0x07 => save(&mut row, program.unsigned()?, Some(Saved::Elsewhere)),
                0x08 => save(&mut row, program.unsigned()?, Some(Saved::InRegister)),
                // register, val_offset, val_offset_sf
                0x09 | 0x14 | 0x15 => {
                    save(&mut row, program.unsigned()?, Some(Saved::Elsewhere));
                    program.unsigned()?;
                }
                // expression, val_expression
                0x10 | 0x16 => {
                    let register = program.unsigned()?;
                    let is_at_fp = program.block()?.0 == [OP_FP_PLUS, 0] && opcode == 0x10;
                    let saved = if is_at_fp { Saved::AtFp } else { Saved::Elsewhere };
                    save(&mut row, register, Some(saved));
                }
                // remember_state, restore_state
                0x0a => (*remembered.get_mut(depth)?, depth) = (row, depth + 1),
                0x0b => (row, depth) = (remembered[depth.checked_sub(1)?], depth - 1),
                // def_cfa, its `_sf`, `_register`, `_offset`, `_offset_sf` and `_expression`
                0x0c => {
                    (row.base, row.offset) = (program.unsigned()?, program.unsigned()? as isize)
                }
                0x12 => (row.base, row.offset) = (program.unsigned()?, scaled(program.signed()?)),
                0x0d => row.base = program.unsigned()?,
                0x0e => row.offset = program.unsigned()? as isize,
                0x13 => row.offset = scaled(program.signed()?),
                0x0f => {
                    let mut code = program.block()?;
                    (row.base, row.offset) = match (code.byte(), code.signed(), code.0) {
                        (Some(OP_FP_PLUS), Some(offset), [OP_DEREF]) => (REALIGNED, offset),
                        _ => (UNKNOWN, row.offset),
                    };
                }
                // GNU_args_size
                0x2e => _ = program.unsigned()?,
                // nop, and aarch64's notes that the return address is signed
                0x00 | 0x2c | 0x2d => {}
                _ => return None,
            }
            let Some(rest) = offset.checked_sub(advance.checked_mul(self.code_unit)?) else {
                break;
            };
            offset = rest;
        }
        Some(row)
    }
}
