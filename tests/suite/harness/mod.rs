//! Builds the library and the test programs, and runs one case in one process.

pub mod build;
mod case;
mod machine;
pub mod settings;
pub mod variant;

pub use case::{Case, Outcome};
pub use machine::Machine;

pub const KIB: usize = 1 << 10;
pub const MIB: usize = 1 << 20;

/// Declares one test for each named case of a program, which must pass and print no message.
/// With `const NAME`, also lists the cases under that name. With `also MODULE with SETTING`, declares
/// each again in that module, under that setting.
macro_rules! cases {
    (const $list:ident = $program:literal: $($name:ident),+ $(,)?) => {
        const $list: &[&str] = &[$(stringify!($name)),+];
        cases!($program: $($name),+);
    };
    (also $module:ident with $setting:expr, $program:literal: $($name:ident),+ $(,)?) => {
        cases!($program: $($name),+);
        mod $module {
            use super::*;
            $(#[test]
            fn $name() {
                $crate::harness::Case::new($program, stringify!($name)).envs(&[$setting]).passes();
            })+
        }
    };
    ($program:literal: $($name:ident),+ $(,)?) => {$(
        #[test]
        fn $name() {
            $crate::harness::Case::new($program, stringify!($name)).passes();
        }
    )+};
}
