//! A serde deserializer that reads on where the user's intent is plain, and notes each struct's fields.

use std::cell::RefCell;
use std::collections::HashMap;

use serde::de::value::{BorrowedStrDeserializer, MapDeserializer, SeqDeserializer};
use serde::de::{Deserializer, Error as _, IntoDeserializer, Visitor};
use serde_json::{Error, Map, Value};

use super::spelling::nearest;

type Names = &'static [&'static str];

#[derive(Default)]
pub struct Notes {
    /// Each field that was read as something other than what it holds, and why it is still wrong.
    pub slips: Vec<(String, String)>,
    /// The names that each struct accepts, by its field.
    pub structs: HashMap<String, Names>,
}

pub struct Reader<'a> {
    pub value: &'a Value,
    pub field: String,
    pub notes: &'a RefCell<Notes>,
}

impl<'a> Reader<'a> {
    fn slip(&self, message: String) {
        self.notes.borrow_mut().slips.push((self.field.clone(), message));
    }

    fn visit_fields<V: Visitor<'a>>(&self, fields: &'a Map<String, Value>, visitor: V) -> Result<V::Value, Error> {
        let entries = fields.iter().map(|(key, value)| {
            let field = format!("{}.{key}", self.field);
            (BorrowedStrDeserializer::<Error>::new(key), Reader { value, field, notes: self.notes })
        });
        visitor.visit_map(MapDeserializer::new(entries))
    }

    fn integer<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        let Some(number) = self.value.as_str().and_then(|text| text.parse().ok()) else {
            return self.value.deserialize_any(visitor);
        };
        self.slip(format!("string {} where a number belongs; write it without quotes", self.value));
        visitor.visit_i64(number)
    }
}

impl<'a> IntoDeserializer<'a, Error> for Reader<'a> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

macro_rules! integers {
    ($($method:ident)*) => {$(
        fn $method<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
            self.integer(visitor)
        }
    )*};
}

impl<'a> Deserializer<'a> for Reader<'a> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        self.value.deserialize_any(visitor)
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.value.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'a>>(self, _: &'static str, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        let Value::Array(items) = self.value else { return self.value.deserialize_seq(visitor) };
        let item = |(index, value)| Reader { value, field: format!("{}[{index}]", self.field), notes: self.notes };
        visitor.visit_seq(SeqDeserializer::new(items.iter().enumerate().map(item)))
    }

    fn deserialize_map<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.value {
            Value::Object(fields) => self.visit_fields(fields, visitor),
            // Serde would read a list as a struct's fields, in order.
            Value::Array(_) => Err(Error::custom("a list where fields belong; remove the dashes")),
            other => other.deserialize_map(visitor),
        }
    }

    fn deserialize_struct<V: Visitor<'a>>(self, _: &'static str, names: Names, visitor: V) -> Result<V::Value, Error> {
        self.notes.borrow_mut().structs.insert(self.field.clone(), names);
        self.deserialize_map(visitor)
    }

    fn deserialize_enum<V: Visitor<'a>>(self, name: &'static str, names: Names, visitor: V) -> Result<V::Value, Error> {
        if let Some(given) = self.value.as_str().filter(|given| !names.contains(given))
            && let Some(meant) = nearest(given, names.iter().copied())
        {
            self.slip(format!("{}; did you mean {meant}?", Error::unknown_variant(given, names)));
            return visitor.visit_enum(BorrowedStrDeserializer::new(meant));
        }
        self.value.deserialize_enum(name, names, visitor)
    }

    fn deserialize_string<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        self.slip(match self.value {
            Value::Bool(flag) => format!("boolean `{flag}` {BOOLEAN_FOR_TEXT}"),
            Value::Number(number) => {
                let found = if number.is_f64() { "floating point" } else { "integer" };
                format!("{found} `{number}` where text belongs; put the value in quotes")
            }
            other => return other.deserialize_string(visitor),
        });
        visitor.visit_string(self.value.to_string())
    }

    fn deserialize_bool<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        let Some(flag) = self.value.as_str().and_then(|text| text.parse().ok()) else {
            return self.value.deserialize_bool(visitor);
        };
        self.slip(format!("string {} where true or false belongs; write it without quotes", self.value));
        visitor.visit_bool(flag)
    }

    fn deserialize_ignored_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    integers!(deserialize_i32 deserialize_i64 deserialize_u32 deserialize_u64);

    serde::forward_to_deserialize_any! {
        <V: Visitor<'a>>
        i8 i16 i128 u8 u16 u128 f32 f64 char str bytes byte_buf unit unit_struct tuple tuple_struct identifier
    }
}

const BOOLEAN_FOR_TEXT: &str = "where text belongs; YAML reads on, off, yes and no as booleans, so put it in quotes";

/// Adds a remedy to serde's description of a value that could not be read.
pub fn explain(cause: &str) -> String {
    let Some((found, wanted)) = cause.strip_prefix("invalid type: ").and_then(|rest| rest.rsplit_once(", expected "))
    else {
        return cause.to_owned();
    };
    match wanted {
        "string or map" if found.starts_with("boolean") => format!("{found} {BOOLEAN_FOR_TEXT}"),
        "i32" | "i64" | "u32" | "u64" => format!("{found} where a whole number belongs"),
        "a sequence" => format!("{found} where a list belongs; start each item with a dash"),
        "a string" | "string or map" | "Quantity" | "IntOrString" | "Time" => format!("{found} where text belongs"),
        "a boolean" => format!("{found} where true or false belongs; write one of them without quotes"),
        // Serde names a struct by its type, which means nothing to the user.
        _ => format!("{found} where fields belong; write them as indented `name: value` lines"),
    }
}
