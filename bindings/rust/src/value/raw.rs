//! Values as the C ABI holds them.

use std::ffi::c_char;

use super::OtherObject;
use crate::ffi::{Output, chars, handles, read_slice, read_text, signed};
use crate::sys::{self, sw_value};
use crate::{DType, Error, Ragged, RaggedSpec, Result, Strings, TensorSpec, Value};

handle! {
    pub(crate) struct RawValue(sw_value, sw_value_release)
}

impl RawValue {
    pub(crate) fn new(value: impl Into<Value>) -> Result<Self> {
        write(&value.into())
    }

    /// A function's arguments, for which `()` means none.
    pub(crate) fn arguments(arguments: impl Into<Value>) -> Result<Self> {
        match arguments.into() {
            Value::None => write(&Value::Tuple(Vec::new())),
            arguments => write(&arguments),
        }
    }
}

impl Output for Value {
    type Raw = *mut sw_value;

    unsafe fn adopt(raw: Self::Raw) -> Result<Self> {
        unsafe { Self::read(RawValue::adopt(raw)?.as_ptr()) }
    }
}

impl Value {
    /// Copies a borrowed value. Tensors and objects are shared.
    pub(crate) unsafe fn read(raw: *const sw_value) -> Result<Self> {
        unsafe {
            let data = || read_bytes(|size| get!(sw_value_data(raw, size)));
            let indices = 0..get!(sw_value_count(raw));
            let item = |index| Self::read(get!(sw_value_item(raw, index)));
            let key = |index| utf8(read_bytes(|size| get!(sw_value_key(raw, index, size))));
            Ok(match get!(sw_value_get_kind(raw)) {
                sys::SW_VALUE_NONE => Self::None,
                sys::SW_VALUE_BOOL => Self::Bool(get!(sw_value_bool(raw)) != 0),
                sys::SW_VALUE_INT => Self::Int(get!(sw_value_int(raw))),
                sys::SW_VALUE_FLOAT => Self::Float(get!(sw_value_float(raw))),
                sys::SW_VALUE_STRING => Self::String(utf8(data())?),
                sys::SW_VALUE_BYTES => Self::Bytes(data()),
                sys::SW_VALUE_OPAQUE => Self::Opaque(data()),
                sys::SW_VALUE_TENSOR => {
                    let is_list = get!(sw_value_is_ragged_row(raw)) != 0;
                    let tensor = make!(sw_tensor_share(get!(sw_value_tensor(raw))))?;
                    if is_list { Self::RaggedRow(tensor) } else { Self::Tensor(tensor) }
                }
                sys::SW_VALUE_SPEC => Self::Spec(read_spec(raw)?),
                sys::SW_VALUE_TUPLE => Self::Tuple(indices.map(item).collect::<Result<_>>()?),
                sys::SW_VALUE_LIST => Self::List(indices.map(item).collect::<Result<_>>()?),
                sys::SW_VALUE_DICT => {
                    Self::Dict(indices.map(|i| Ok((key(i)?, item(i)?))).collect::<Result<_>>()?)
                }
                _ => read_object(raw)?,
            })
        }
    }
}

pub(crate) fn utf8(bytes: Vec<u8>) -> Result<String> {
    String::from_utf8(bytes)
        .map_err(|error| Error::invalid(format!("a string is not UTF-8: {error}")))
}

/// Copies what `lend` returns, along with a size.
unsafe fn read_bytes(lend: impl FnOnce(*mut usize) -> *const c_char) -> Vec<u8> {
    let mut size = 0;
    let data = lend(&raw mut size);
    unsafe { read_slice(data.cast(), size) }.to_vec()
}

unsafe fn read_spec(raw: *const sw_value) -> Result<TensorSpec> {
    unsafe {
        let mut rank = 0;
        let extents = get!(sw_value_spec_shape(raw, &raw mut rank));
        let shape = read_slice(extents, rank).iter().map(|&extent| usize::try_from(extent).ok());
        Ok(TensorSpec {
            dtype: DType::known(get!(sw_value_spec_dtype(raw)))?,
            shape: (!extents.is_null()).then(|| shape.collect()),
        })
    }
}

unsafe fn read_object(raw: *const sw_value) -> Result<Value> {
    unsafe {
        Ok(match read_text(get!(sw_value_object_type(raw))).as_str() {
            "dtensor" => Value::DTensor(make!(sw_dtensor_from_value(raw))?),
            "variable" => Value::Variable(make!(sw_variable_from_value(raw))?),
            "table" => Value::Table(make!(sw_table_from_value(raw))?),
            "strings" => Value::Strings(Strings::read(raw)?),
            "ragged" => Value::Ragged(Ragged::read(raw)?),
            "ragged_spec" => Value::RaggedSpec(RaggedSpec::read(raw)?),
            "dataset" => Value::Dataset(make!(sw_dataset_from_value(raw))?),
            "iterator" => Value::Iterator(make!(sw_iterator_from_value(raw))?),
            "function" => Value::Function(make!(sw_function_from_value(raw))?),
            "remote_value" => Value::Remote(make!(sw_remote_value_from_value(raw))?),
            "per_worker_values" => Value::PerWorker(make!(sw_per_worker_values_from_value(raw))?),
            _ => Value::Other(OtherObject(make!(sw_value_share(raw))?)),
        })
    }
}

fn write_all<'a>(items: impl IntoIterator<Item = &'a Value>) -> Result<Vec<RawValue>> {
    items.into_iter().map(write).collect()
}

fn write(value: &Value) -> Result<RawValue> {
    let pointers = |items: &[RawValue]| handles(items, RawValue::as_ptr);
    unsafe {
        match value {
            Value::None => make!(sw_value_create_none()),
            Value::Bool(flag) => make!(sw_value_create_bool(u8::from(*flag))),
            Value::Int(number) => make!(sw_value_create_int(*number)),
            Value::Float(number) => make!(sw_value_create_float(*number)),
            Value::String(text) => make!(sw_value_create_string(chars(text), text.len())),
            Value::Bytes(data) => make!(sw_value_create_bytes(data.as_ptr().cast(), data.len())),
            Value::Opaque(data) => make!(sw_value_create_opaque(data.as_ptr().cast(), data.len())),
            Value::Tensor(tensor) => make!(sw_value_create_tensor(tensor.as_ptr())),
            Value::Spec(TensorSpec { dtype, shape }) => {
                let extents: Vec<_> =
                    shape.iter().flatten().map(|n| n.map_or(-1, signed)).collect();
                make!(sw_value_create_spec(
                    *dtype as i32,
                    extents.as_ptr(),
                    extents.len(),
                    shape.is_none().into()
                ))
            }
            Value::Tuple(items) => {
                make!(sw_value_create_tuple(pointers(&write_all(items)?).as_ptr(), items.len()))
            }
            Value::List(items) => {
                make!(sw_value_create_list(pointers(&write_all(items)?).as_ptr(), items.len()))
            }
            Value::Dict(entries) => {
                let (keys, sizes): (Vec<_>, Vec<_>) =
                    entries.keys().map(|key| (chars(key), key.len())).unzip();
                let items = write_all(entries.values())?;
                make!(sw_value_create_dict(
                    keys.as_ptr(),
                    sizes.as_ptr(),
                    pointers(&items).as_ptr(),
                    items.len()
                ))
            }
            Value::DTensor(tensor) => make!(sw_dtensor_to_value(tensor.as_ptr())),
            Value::Variable(variable) => make!(sw_variable_to_value(variable.as_ptr())),
            Value::Table(table) => make!(sw_table_to_value(table.as_ptr())),
            Value::Dataset(dataset) => make!(sw_dataset_to_value(dataset.as_ptr())),
            Value::Iterator(iterator) => make!(sw_iterator_to_value(iterator.as_ptr())),
            Value::Function(function) => make!(sw_function_to_value(function.as_ptr())),
            Value::Remote(remote) => make!(sw_remote_value_to_value(remote.as_ptr())),
            Value::PerWorker(values) => make!(sw_per_worker_values_to_value(values.as_ptr())),
            Value::Strings(strings) => Ok(strings.raw.clone()),
            Value::Ragged(ragged) => Ok(ragged.raw.clone()),
            Value::RaggedRow(tensor) => make!(sw_value_create_ragged_row(tensor.as_ptr())),
            Value::RaggedSpec(spec) => spec.write(),
            Value::Other(object) => Ok(object.0.clone()),
        }
    }
}
