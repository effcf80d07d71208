//! The `abi!` macro, which declares items and describes them to the generator of the other views.

/// The items of one `abi!` invocation.
pub struct Schema {
    pub constants: &'static [Constant],
    pub structs: &'static [Struct],
}

pub struct Constant {
    pub name: &'static str,
    pub doc: &'static [&'static str],
    pub value: u64,
}

pub struct Struct {
    pub name: &'static str,
    pub doc: &'static [&'static str],
    pub size: usize,
    pub fields: &'static [Field],
}

pub struct Field {
    pub name: &'static str,
    pub doc: &'static [&'static str],
    /// The Rust type of the field, or of its elements.
    pub element: &'static str,
    /// The number of elements, if the field is an array.
    pub length: Option<u64>,
    pub size: usize,
}

/// An ioctl number in Linux's generic encoding, for an argument that is read and written.
pub const fn ioctl<T>(number: u64) -> u64 {
    3 << 30 | (size_of::<T>() as u64) << 16 | crate::device::IOCTL_TYPE << 8 | number
}

macro_rules! field_type {
    ($element:ident) => {
        $element
    };
    ($element:ident $length:expr) => {
        [$element; $length as usize]
    };
}

macro_rules! field_length {
    () => {
        None
    };
    ($length:expr) => {
        Some($length)
    };
}

macro_rules! abi {
    (
        constants { $($(#[doc = $constant_doc:literal])* $constant:ident = $value:expr;)* }
        $(
            $(#[doc = $doc:literal])*
            $(#[derive($($derive:ident),*)])?
            struct $name:ident {
                $($(#[doc = $field_doc:literal])* $field:ident: $element:ident $([$length:expr])?,)*
            }
        )*
    ) => {
        $($(#[doc = $constant_doc])* pub const $constant: u64 = $value;)*
        $(
            $(#[doc = $doc])*
            $(#[derive($($derive),*)])?
            #[repr(C)]
            pub struct $name {
                $($(#[doc = $field_doc])* pub $field: field_type!($element $($length)?),)*
            }
        )*
        pub const SCHEMA: $crate::schema::Schema = $crate::schema::Schema {
            constants: &[$($crate::schema::Constant {
                name: stringify!($constant),
                doc: &[$($constant_doc),*],
                value: $constant,
            }),*],
            structs: &[$($crate::schema::Struct {
                name: stringify!($name),
                doc: &[$($doc),*],
                size: size_of::<$name>(),
                fields: &[$($crate::schema::Field {
                    name: stringify!($field),
                    doc: &[$($field_doc),*],
                    element: stringify!($element),
                    length: field_length!($($length)?),
                    size: size_of::<field_type!($element $($length)?)>(),
                }),*],
            }),*],
        };
    };
}
