//! Conversions between values and Rust's types.

use std::collections::BTreeMap;

use crate::{
    DTensor, Dataset, DatasetIterator, Function, PerWorkerValues, Ragged, RaggedSpec, RemoteValue,
    Result, Strings, Table, Tensor, TensorSpec, Value, Variable,
};

/// A type that a [`Value`] may convert to: the inverse of `Into<Value>`.
pub trait FromValue: Sized {
    /// Converts `value`, or fails with [`Code::InvalidArgument`](crate::Code::InvalidArgument).
    fn from_value(value: Value) -> Result<Self>;
}

impl FromValue for Value {
    fn from_value(value: Value) -> Result<Self> {
        Ok(value)
    }
}

macro_rules! leaves {
    ($($variant:ident $(| $also:ident)? ($type:ty)),* $(,)?) => {$(
        impl From<$type> for Value {
            fn from(leaf: $type) -> Self {
                Self::$variant(leaf)
            }
        }

        impl From<&$type> for Value {
            fn from(leaf: &$type) -> Self {
                Self::$variant(leaf.to_owned())
            }
        }

        impl FromValue for $type {
            fn from_value(value: Value) -> Result<Self> {
                match value {
                    Value::$variant(leaf) $(| Value::$also(leaf))? => Ok(leaf),
                    other => Err(other.mismatch(stringify!($type))),
                }
            }
        }
    )*};
}

leaves! {
    Bool(bool), Int(i64), String(String), Tensor | RaggedRow(Tensor), Spec(TensorSpec),
    DTensor(DTensor), Variable(Variable), Dataset(Dataset), Iterator(DatasetIterator),
    Function(Function), Remote(RemoteValue), PerWorker(PerWorkerValues), Table(Table),
    Strings(Strings), Ragged(Ragged), RaggedSpec(RaggedSpec),
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::String(text.to_owned())
    }
}

impl From<&Value> for Value {
    fn from(value: &Value) -> Self {
        value.clone()
    }
}

impl From<f64> for Value {
    fn from(number: f64) -> Self {
        Self::Float(number)
    }
}

/// An integer converts too, as it does in the languages that may have sent it.
impl FromValue for f64 {
    fn from_value(value: Value) -> Result<Self> {
        match value {
            Value::Float(number) => Ok(number),
            Value::Int(number) => Ok(number as f64),
            other => Err(other.mismatch("a number")),
        }
    }
}

impl FromValue for usize {
    fn from_value(value: Value) -> Result<Self> {
        match value {
            Value::Int(count) if count >= 0 => Ok(count as usize),
            other => Err(other.mismatch("a count")),
        }
    }
}

impl From<Vec<u8>> for Value {
    fn from(bytes: Vec<u8>) -> Self {
        Self::Bytes(bytes)
    }
}

impl FromValue for Vec<u8> {
    fn from_value(value: Value) -> Result<Self> {
        match value {
            Value::Bytes(bytes) => Ok(bytes),
            other => Err(other.mismatch("bytes")),
        }
    }
}

/// `()` is none: no result, or no arguments.
impl From<()> for Value {
    fn from((): ()) -> Self {
        Self::None
    }
}

impl FromValue for () {
    fn from_value(value: Value) -> Result<Self> {
        match value {
            Value::None => Ok(()),
            Value::Tuple(items) if items.is_empty() => Ok(()),
            other => Err(other.mismatch("nothing")),
        }
    }
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(option: Option<T>) -> Self {
        option.map_or(Self::None, Into::into)
    }
}

impl<T: FromValue> FromValue for Option<T> {
    fn from_value(value: Value) -> Result<Self> {
        match value {
            Value::None => Ok(None),
            other => other.get().map(Some),
        }
    }
}

impl<T: Into<Value>> From<Vec<T>> for Value {
    fn from(items: Vec<T>) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}

impl<T: FromValue> FromValue for Vec<T> {
    fn from_value(value: Value) -> Result<Self> {
        match value {
            Value::Tuple(items) | Value::List(items) => items.into_iter().map(Value::get).collect(),
            other => Err(other.mismatch("a list or a tuple")),
        }
    }
}

impl<T: Into<Value>> From<BTreeMap<String, T>> for Value {
    fn from(entries: BTreeMap<String, T>) -> Self {
        Self::Dict(entries.into_iter().map(|(key, item)| (key, item.into())).collect())
    }
}

impl<T: FromValue> FromValue for BTreeMap<String, T> {
    fn from_value(value: Value) -> Result<Self> {
        match value {
            Value::Dict(entries) => {
                entries.into_iter().map(|(key, item)| Ok((key, item.get()?))).collect()
            }
            other => Err(other.mismatch("a dict")),
        }
    }
}

macro_rules! tuples {
    ($($count:literal: ($($type:ident $item:ident),*);)*) => {$(
        impl<$($type: Into<Value>),*> From<($($type,)*)> for Value {
            fn from(($($item,)*): ($($type,)*)) -> Self {
                Self::Tuple(vec![$($item.into()),*])
            }
        }

        impl<$($type: FromValue),*> FromValue for ($($type,)*) {
            fn from_value(value: Value) -> Result<Self> {
                let [$($item),*] = <[Value; $count]>::try_from(value.get::<Vec<Value>>()?)
                    .map_err(|items| Value::Tuple(items).mismatch(concat!("a tuple of ", $count)))?;
                Ok(($($item.get()?,)*))
            }
        }
    )*};
}

tuples! {
    1: (A a);
    2: (A a, B b);
    3: (A a, B b, C c);
    4: (A a, B b, C c, D d);
    5: (A a, B b, C c, D d, E e);
    6: (A a, B b, C c, D d, E e, F f);
    7: (A a, B b, C c, D d, E e, F f, G g);
    8: (A a, B b, C c, D d, E e, F f, G g, H h);
}
