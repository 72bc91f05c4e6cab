//! What a capture scope has recorded so far.
//!
//! burn hands its operations over only when the scope closes. But the scope is `Debug`, and an
//! operation derives both that and `Deserialize`, so its text can be read back.

use std::fmt::{self, Write};
use std::str::FromStr;

use burn::backend::capture::CaptureScope;
use burn::backend::read_sync;
use burn::serde::de::value::Error;
use burn::serde::de::{self, DeserializeSeed, Deserializer, Error as _, Visitor};
use burn::serde::{Deserialize, forward_to_deserialize_any};
use burn::tensor::TensorData;
use burn_ir::{OperationIr, TensorIr};
use burn_router::RouterClient;

use super::capture::Handle;

/// The operations, unless one is quantised.
pub(crate) fn operations(scope: &CaptureScope) -> Option<Vec<OperationIr>> {
    let mut list = FirstList::default();
    write!(list, "{scope:?}").err()?;
    Vec::deserialize(&mut Text(&list.text)).ok()
}

/// The data of a tensor in the scope of `anchor`, if it was made from data.
pub(crate) fn literal(anchor: &Handle, tensor: &TensorIr) -> Option<TensorData> {
    read_sync(anchor.client.read_tensor_async(tensor.clone())).ok()
}

/// Keeps the first list that is written to it, and then stops the writer with an error.
#[derive(Default)]
struct FirstList {
    text: String,
    depth: usize,
}

impl Write for FirstList {
    fn write_str(&mut self, piece: &str) -> fmt::Result {
        self.depth += usize::from(piece == "[");
        if self.depth == 0 {
            return Ok(());
        }
        self.text.push_str(piece);
        self.depth -= usize::from(piece == "]");
        if self.depth == 0 { Err(fmt::Error) } else { Ok(()) }
    }
}

/// What is left to read of a derived `Debug` text.
struct Text<'de>(&'de str);

impl<'de> Text<'de> {
    /// The next character that is no separator.
    fn peek(&mut self) -> Option<u8> {
        let gap = self.0.bytes().take_while(|byte| matches!(byte, b' ' | b',' | b':')).count();
        self.0 = &self.0[gap..];
        self.0.bytes().next()
    }

    /// A name or a number.
    fn word(&mut self) -> &'de str {
        self.peek();
        let is_part =
            |byte: &u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-' | b'.');
        let word;
        (word, self.0) = self.0.split_at(self.0.bytes().take_while(is_part).count());
        word
    }

    fn parse<T: FromStr<Err: fmt::Display>>(&mut self) -> Result<T, Error> {
        self.word().parse().map_err(Error::custom)
    }

    fn bracket(&mut self, kinds: &[u8]) -> Result<(), Error> {
        self.peek()
            .filter(|byte| kinds.contains(byte))
            .ok_or_else(|| Error::custom("no bracket"))?;
        self.0 = &self.0[1..];
        Ok(())
    }

    fn bracketed<T>(
        &mut self,
        read: impl FnOnce(&mut Self) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.bracket(b"([{")?;
        let value = read(self)?;
        self.bracket(b")]}").map(|()| value)
    }

    /// The next item of a list or a struct.
    fn item<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        if matches!(self.peek(), Some(b')' | b']' | b'}')) {
            return Ok(None);
        }
        seed.deserialize(self).map(Some)
    }
}

type Names = &'static [&'static str];

impl<'de> Deserializer<'de> for &mut Text<'de> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.peek() {
            Some(b'[' | b'(') => self.bracketed(|text| visitor.visit_seq(text)),
            Some(b'"') => {
                let string;
                (string, self.0) = self.0[1..].split_once('"').unwrap_or_default();
                visitor.visit_borrowed_str(string)
            }
            Some(b't' | b'f') => visitor.visit_bool(self.parse()?),
            Some(b'-') => visitor.visit_i64(self.parse()?),
            _ => visitor.visit_u64(self.parse()?),
        }
    }

    fn deserialize_f32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_f32(self.parse()?)
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_f64(self.parse()?)
    }

    fn deserialize_identifier<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_borrowed_str(self.word())
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.word() {
            "None" => visitor.visit_none(),
            _ => self.bracketed(|text| visitor.visit_some(text)),
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        _: Names,
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.word();
        self.bracketed(|text| visitor.visit_map(text))
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        _: Names,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_enum(self)
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 char str string bytes byte_buf unit unit_struct
        newtype_struct seq tuple tuple_struct map ignored_any
    }
}

impl<'de> de::SeqAccess<'de> for Text<'de> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        self.item(seed)
    }
}

impl<'de> de::MapAccess<'de> for Text<'de> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        self.item(seed)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        seed.deserialize(self)
    }
}

impl<'de> de::EnumAccess<'de> for &mut Text<'de> {
    type Error = Error;
    type Variant = Self;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self), Error> {
        Ok((seed.deserialize(&mut *self)?, self))
    }
}

impl<'de> de::VariantAccess<'de> for &mut Text<'de> {
    type Error = Error;

    fn unit_variant(self) -> Result<(), Error> {
        Ok(())
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Error> {
        self.bracketed(|text| seed.deserialize(text))
    }

    fn tuple_variant<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value, Error> {
        self.bracketed(|text| visitor.visit_seq(text))
    }

    fn struct_variant<V: Visitor<'de>>(self, _: Names, visitor: V) -> Result<V::Value, Error> {
        self.bracketed(|text| visitor.visit_map(text))
    }
}
