# shellcheck shell=bash
# Sourced by the scripts that use the crate from another project.

# Makes the directory `project`, with the programs and the plugin, and with hakmem from $1.
make_project() {
  mkdir project
  cp "$(dirname "${BASH_SOURCE[0]}")"/*.rs project
  cat >project/Cargo.toml <<END
[package]
name = "user"
edition = "2024"

[lib]
name = "plugin"
path = "plugin.rs"
crate-type = ["cdylib"]

[[bin]]
name = "user"
path = "main.rs"

[[bin]]
name = "fiber"
path = "fiber.rs"

[dependencies]
hakmem = { $1 }
libc = "0.2"

[profile.whole]
inherits = "release"
lto = true
panic = "abort"
END
}
