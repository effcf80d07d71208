//! Writes the C and Go views of the ABI.

mod c;
mod go;

use std::path::{Path, PathBuf};

use skerry_abi::schema::Schema;
use skerry_abi::{boot, bridge, device, guest, message, monitor, proxy, xemem};

const NOTICE: &str = "Code generated from kernel/abi by `cargo run -p skerry-abi`. DO NOT EDIT.";
const ALL: [Schema; 9] = [
    skerry_abi::SCHEMA,
    message::SCHEMA,
    guest::SCHEMA,
    boot::SCHEMA,
    device::SCHEMA,
    proxy::SCHEMA,
    monitor::SCHEMA,
    xemem::SCHEMA,
    bridge::SCHEMA,
];

fn views() -> [(PathBuf, String); 2] {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    [
        (root.join("include/skerry_abi.h"), c::header(&ALL)),
        (root.join("../../runtime-shim/abi/abi.go"), go::package(&ALL)),
    ]
}

fn main() -> std::io::Result<()> {
    views().iter().try_for_each(|(path, text)| std::fs::write(path, text))
}

/// Renders doc comment lines as line comments.
fn comment(indent: &str, doc: &[&str]) -> String {
    doc.iter().map(|line| format!("{indent}//{line}\n")).collect()
}

/// The width in bits of an integer type, atomic or not.
fn integer_bits(rust_type: &str) -> Option<&str> {
    rust_type.strip_prefix("AtomicU").or(rust_type.strip_prefix('u'))
}

#[cfg(test)]
mod tests {
    #[test]
    fn committed_views_are_current() {
        for (path, text) in super::views() {
            let committed = std::fs::read_to_string(&path).unwrap();
            assert!(committed == text, "{} is stale: run `cargo run -p skerry-abi`", path.display());
        }
    }

    /// Without hidden padding, every language lays a structure out alike and none leaks stack bytes.
    #[test]
    fn no_structure_has_hidden_padding() {
        for item in super::ALL.iter().flat_map(|schema| schema.structs) {
            assert_eq!(item.fields.iter().map(|field| field.size).sum::<usize>(), item.size, "{}", item.name);
        }
    }
}
