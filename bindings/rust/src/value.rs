//! Values: the one type for nests of tensors, arguments, results and reports.

mod convert;
mod raw;

use std::collections::BTreeMap;

pub use convert::FromValue;
pub(crate) use raw::{RawValue, utf8};

use crate::{
    DTensor, Dataset, DatasetIterator, Error, Function, PerWorkerValues, Ragged, RaggedSpec,
    RemoteValue, Result, Strings, Table, Tensor, TensorSpec, Variable,
};

/// A leaf, or a tuple, list or dict of values, nested up to 64 deep.
///
/// Numbers, strings, this crate's objects, and tuples, vectors, options and maps of them convert
/// with [`Into`] and [`Value::get`].
///
/// ```
/// let value = shardwise::Value::from((1, vec!["a", "b"]));
/// let (count, names): (i64, Vec<String>) = value.get()?;
/// # assert_eq!((count, names.len()), (1, 2));
/// # Ok::<(), shardwise::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant is named for what it holds")]
pub enum Value {
    #[default]
    None,
    Bool(bool),
    Int(i64),
    Float(f64),
    String(String),
    Bytes(Vec<u8>),
    /// Bytes that only the language that wrote them reads, such as a pickle.
    Opaque(Vec<u8>),
    Tensor(Tensor),
    Spec(TensorSpec),
    Tuple(Vec<Value>),
    List(Vec<Value>),
    Dict(BTreeMap<String, Value>),
    DTensor(DTensor),
    Variable(Variable),
    Dataset(Dataset),
    Iterator(DatasetIterator),
    Function(Function),
    Remote(RemoteValue),
    PerWorker(PerWorkerValues),
    Other(OtherObject),
    Table(Table),
    Strings(Strings),
    Ragged(Ragged),
    /// One list of numbers. A batch of them is a [`Ragged`], whatever their lengths.
    RaggedRow(Tensor),
    RaggedSpec(RaggedSpec),
}

/// A leaf of a type that this crate does not wrap. It can still be passed on.
#[derive(Clone)]
pub struct OtherObject(RawValue);
debug!(OtherObject);

impl Value {
    /// Makes a dict.
    pub fn dict<'a>(entries: impl IntoIterator<Item = (&'a str, Value)>) -> Self {
        Self::Dict(entries.into_iter().map(|(key, item)| (key.to_owned(), item)).collect())
    }

    /// Converts it, or fails with a message that says what it is.
    pub fn get<T: FromValue>(self) -> Result<T> {
        T::from_value(self)
    }

    /// Converts a copy of a dict's entry.
    pub fn field<T: FromValue>(&self, key: &str) -> Result<T> {
        match self {
            Self::Dict(entries) if entries.contains_key(key) => entries[key].clone().get(),
            _ => Err(self.mismatch(&format!("a dict with the key {key:?}"))),
        }
    }

    fn mismatch(&self, expected: &str) -> Error {
        let text = format!("{self:?}");
        let shown: String = text.chars().take(120).collect();
        let rest = if shown.len() < text.len() { "..." } else { "" };
        Error::invalid(format!("expected {expected}, not {shown}{rest}"))
    }
}
