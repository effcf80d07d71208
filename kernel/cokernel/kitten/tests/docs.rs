//! Keeps `docs/syscalls.md` in step with the table. `UPDATE_DOCS=1 cargo test -p kitten` rewrites it.

use kitten::calls::{Handling, TABLE};
use skerry_machine::call_numbers::{AARCH64, X86_64};

const INTRODUCTION: &str = "\
# System calls

<!-- Generated from kernel/cokernel/kitten/src/calls/table.rs by `UPDATE_DOCS=1 cargo test -p kitten`. -->

Every call of Linux 6.12 is local, delegated or refused. A call marked * exists on x86-64 only.
[The co-kernel](cokernel.md#differences-from-linux) lists where a served call differs from Linux.
";

fn names(chosen: impl Fn(Handling) -> bool) -> Vec<&'static str> {
    let mut names: Vec<_> =
        TABLE.iter().filter(|(_, handling)| chosen(*handling)).map(|(name, _)| *name).collect();
    names.sort_unstable();
    names
}

fn list(names: &[&str]) -> String {
    let marked =
        names.iter().map(|name| format!("`{name}`{}", if AARCH64.contains(name) { "" } else { "\\*" }));
    marked.collect::<Vec<_>>().join(", ")
}

fn page() -> String {
    let local = names(|handling| matches!(handling, Handling::Immediate(_) | Handling::Local(_)));
    let assisted = names(|handling| matches!(handling, Handling::Assisted(_)));
    let refused = names(|handling| matches!(handling, Handling::Refused(_)));
    let delegated = names(|handling| {
        matches!(handling, Handling::Delegated | Handling::DelegatedWait | Handling::DelegatedInherited)
    });
    let served = [
        ("Local", "The co-kernel serves these.", &local),
        (
            "Delegated",
            "The thread's twin makes these in Linux, with the program's own arguments.",
            &delegated,
        ),
        (
            "Delegated, with a local part",
            "The co-kernel adds what Linux cannot know, or serves some cases itself.",
            &assisted,
        ),
    ];

    let mut page = format!("{INTRODUCTION}\n| Calls | x86-64 | arm64 |\n|---|---|---|\n");
    for (title, _, names) in served.into_iter().chain([("Refused", "", &refused)]) {
        let [x86, arm] =
            [X86_64, AARCH64].map(|known| names.iter().filter(|name| known.contains(name)).count());
        page += &format!("| {title} | {x86} | {arm} |\n");
    }
    for (title, meaning, names) in served {
        page += &format!("\n## {title}\n\n{meaning}\n\n{}\n", list(names));
    }
    page += "\n## Refused\n\nThese fail with `ENOSYS`, and `skerry log` names each once.\n\n| Because | Calls |\n|---|---|\n";
    for group in TABLE.chunk_by(|left, right| left.1 == right.1) {
        if let Handling::Refused(reason) = group[0].1 {
            page += &format!("| {reason} | {} |\n", list(&names(|handling| handling == group[0].1)));
        }
    }
    page
}

#[test]
fn the_page_of_system_calls_is_current() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../../docs/syscalls.md");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(path, page()).unwrap();
    }
    assert!(std::fs::read_to_string(path).unwrap() == page(), "run `UPDATE_DOCS=1 cargo test -p kitten`");
}
