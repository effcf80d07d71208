//! The C view, for the modules, the proxy and the vDSO.

use skerry_abi::schema::{Schema, Struct};

use crate::{NOTICE, comment, integer_bits};

pub fn header(schemas: &[Schema]) -> String {
    let mut text = format!(
        "/* SPDX-License-Identifier: Apache-2.0 OR GPL-2.0 */\n// {NOTICE}\n\
         #ifndef SKERRY_ABI_H\n#define SKERRY_ABI_H\n\n#include <linux/types.h>\n"
    );
    for schema in schemas {
        text += "\n";
        for constant in schema.constants {
            text += &comment("", constant.doc);
            text += &format!("#define SKERRY_{} {:#x}UL\n", constant.name, constant.value);
        }
        text.extend(schema.structs.iter().map(structure));
    }
    text + "\n#endif\n"
}

fn structure(item: &Struct) -> String {
    let name = type_name(item.name);
    let mut text = format!("\n{}{name} {{\n", comment("", item.doc));
    for field in item.fields {
        let length = field.length.map(|length| format!("[{length}]")).unwrap_or_default();
        text += &comment("\t", field.doc);
        text += &format!("\t{} {}{length};\n", type_name(field.element), field.name);
    }
    text + &format!("}};\n_Static_assert(sizeof({name}) == {}, \"layout\");\n", item.size)
}

fn type_name(rust_type: &str) -> String {
    if let Some(bits) = integer_bits(rust_type) {
        return format!("__u{bits}");
    }
    let mut name = String::from("struct skerry");
    for letter in rust_type.chars() {
        if letter.is_uppercase() {
            name.push('_');
        }
        name.push(letter.to_ascii_lowercase());
    }
    name
}
