//! Addresses, byte counts, and the ownership of a range of memory.

use core::arch::asm;
use core::iter::Sum;
use core::ops::{Add, AddAssign, Div, Mul, Range, Sub, SubAssign};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[repr(transparent)]
pub struct Address(pub usize);

/// A number of bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[repr(transparent)]
pub struct Size(pub usize);

impl Address {
    /// `step` is a power of two, here and below.
    pub fn round_down(self, step: Size) -> Self {
        Self(self.0 & !(step.0 - 1))
    }

    pub fn round_up(self, step: Size) -> Self {
        Self(self.0 + step.0 - 1).round_down(step)
    }

    pub fn is_aligned(self, step: Size) -> bool {
        self.round_down(step) == self
    }

    /// Starts to load the line, if it is mapped.
    #[inline(always)]
    pub fn prefetch(self) {
        // SAFETY: these instructions do not fault, whatever the address.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            asm!("prefetcht0 [{}]", in(reg) self.0, options(nostack, readonly, preserves_flags));
            #[cfg(target_arch = "aarch64")]
            asm!("prfm pstl1keep, [{}]", in(reg) self.0, options(nostack, readonly, preserves_flags));
        }
    }

    #[inline(always)]
    pub fn pointer(self) -> *mut u8 {
        self.0 as *mut u8
    }
}

impl Size {
    pub const ZERO: Self = Self(0);
    /// More than any address space, and small enough to add to.
    pub const ENDLESS: Self = Self(1 << 60);

    pub const fn kib(count: usize) -> Self {
        Self(count << 10)
    }

    pub const fn mib(count: usize) -> Self {
        Self(count << 20)
    }

    /// By how much this exceeds `other`, if at all.
    pub fn beyond(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }

    pub fn round_up(self, step: Self) -> Self {
        Self(self.0.next_multiple_of(step.0))
    }
}

macro_rules! operators {
    ($($trait:ident::$method:ident($left:ty, $right:ty) -> $result:ident),+) => {$(
        impl $trait<$right> for $left {
            type Output = $result;

            #[inline(always)]
            fn $method(self, other: $right) -> $result {
                $result(self.0.$method(usize::from(other)))
            }
        }
    )+};
}

operators!(
    Add::add(Address, Size) -> Address,
    Sub::sub(Address, Size) -> Address,
    Add::add(Size, Size) -> Size,
    Sub::sub(Size, Size) -> Size,
    Mul::mul(Size, usize) -> Size,
    Div::div(Size, usize) -> Size
);

impl Sub for Address {
    type Output = Size;

    #[inline(always)]
    fn sub(self, lower: Self) -> Size {
        Size(self.0 - lower.0)
    }
}

impl From<Size> for usize {
    #[inline(always)]
    fn from(size: Size) -> Self {
        size.0
    }
}

impl AddAssign for Size {
    fn add_assign(&mut self, more: Self) {
        self.0 += more.0;
    }
}

impl SubAssign for Size {
    fn sub_assign(&mut self, less: Self) {
        self.0 -= less.0;
    }
}

impl Sum for Size {
    fn sum<I: Iterator<Item = Self>>(sizes: I) -> Self {
        sizes.fold(Self::ZERO, Add::add)
    }
}

/// Mapped memory that its holder alone may write, purge or unmap. Dropping one leaves it mapped.
#[derive(Debug, PartialEq)]
pub struct Span {
    start: Address,
    len: Size,
}

impl Span {
    /// # Safety
    /// The range is mapped, and nothing else uses it while the span exists.
    pub unsafe fn claim(range: Range<Address>) -> Self {
        Self { start: range.start, len: range.end - range.start }
    }

    pub fn start(&self) -> Address {
        self.start
    }

    pub fn len(&self) -> Size {
        self.len
    }

    pub fn range(&self) -> Range<Address> {
        self.start..self.start + self.len
    }

    /// Removes the first `len` bytes, or all if there are fewer.
    pub fn split_front(&mut self, len: Size) -> Self {
        let front = Self { start: self.start, len: len.min(self.len) };
        *self = Self { start: self.start + front.len, len: self.len - front.len };
        front
    }

    /// Removes the last `len` bytes, or all if there are fewer.
    pub fn split_back(&mut self, len: Size) -> Self {
        let front = self.split_front(self.len.beyond(len));
        core::mem::replace(self, front)
    }

    /// Removes all that is not in whole steps, and returns what lay before and after them.
    pub fn align(&mut self, step: Size) -> [Self; 2] {
        let before = self.split_front(self.start.round_up(step) - self.start);
        [before, self.split_back(Size(self.len.0 % step.0))]
    }

    pub fn fill(&mut self, byte: u8) {
        // SAFETY: the type's invariant.
        unsafe { self.start.pointer().write_bytes(byte, self.len.0) };
    }
}
