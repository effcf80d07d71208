//! The Go view, for the shim, the `skerry` command and the device plugin.

use skerry_abi::schema::{Schema, Struct};

use crate::{NOTICE, comment, integer_bits};

pub fn package(schemas: &[Schema]) -> String {
    let mut text = format!("// {NOTICE}\n\n// Package abi is the Go view of kernel/abi.\npackage abi\n");
    for schema in schemas {
        for constant in schema.constants {
            let doc = comment("", constant.doc);
            text += &format!("\n{doc}const {} = {:#x}\n", exported(constant.name), constant.value);
        }
        text.extend(schema.structs.iter().map(structure));
    }
    text
}

/// Blank lines between the fields spare us gofmt's column alignment.
fn structure(item: &Struct) -> String {
    let fields = item.fields.iter().map(|field| {
        let length = field.length.map(|length| format!("[{length}]")).unwrap_or_default();
        let element = integer_bits(field.element).map_or(field.element.into(), |bits| format!("uint{bits}"));
        format!("{}\t{} {length}{element}\n", comment("\t", field.doc), exported(field.name))
    });
    let fields = fields.collect::<Vec<_>>().join("\n");
    format!("\n{}type {} struct {{\n{fields}}}\n", comment("", item.doc), item.name)
}

fn exported(name: &str) -> String {
    let word = |word: &str| match word.to_uppercase().as_str() {
        initialism @ ("ABI" | "CPU" | "ID" | "OOM") => initialism.to_string(),
        "CPUS" => "CPUs".to_string(),
        "IDS" => "IDs".to_string(),
        upper => upper[..1].to_string() + &upper[1..].to_lowercase(),
    };
    name.split('_').map(word).collect()
}
