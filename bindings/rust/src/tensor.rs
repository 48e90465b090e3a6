//! Arrays in host memory.

use std::ffi::c_void;
use std::ptr::null;

use crate::ffi::{all_signed, read_extents, read_slice};
use crate::{Code, Error, Result};

constants! {
    /// An element type.
    pub enum DType {
        Bool = SW_DTYPE_BOOL,
        I8 = SW_DTYPE_INT8,
        I16 = SW_DTYPE_INT16,
        I32 = SW_DTYPE_INT32,
        I64 = SW_DTYPE_INT64,
        U8 = SW_DTYPE_UINT8,
        U16 = SW_DTYPE_UINT16,
        U32 = SW_DTYPE_UINT32,
        U64 = SW_DTYPE_UINT64,
        F16 = SW_DTYPE_FLOAT16,
        BF16 = SW_DTYPE_BFLOAT16,
        F32 = SW_DTYPE_FLOAT32,
        F64 = SW_DTYPE_FLOAT64,
        Complex64 = SW_DTYPE_COMPLEX64,
        Complex128 = SW_DTYPE_COMPLEX128,
        F8E4M3Fn = SW_DTYPE_FLOAT8_E4M3FN,
        F8E5M2 = SW_DTYPE_FLOAT8_E5M2,
        F8E4M3Fnuz = SW_DTYPE_FLOAT8_E4M3FNUZ,
        F8E5M2Fnuz = SW_DTYPE_FLOAT8_E5M2FNUZ,
        F8E8M0Fnu = SW_DTYPE_FLOAT8_E8M0FNU,
    }
}

impl DType {
    pub(crate) fn known(raw: i32) -> Result<Self> {
        let message = || format!("dtype {raw} is newer than this crate; upgrade it");
        Self::from_raw(raw).ok_or_else(|| Error::new(Code::Unimplemented, message()))
    }
}

/// A Rust type that is a tensor's element. Other dtypes go through [`Tensor::cast`] or bytes.
///
/// # Safety
///
/// It must have the size of its dtype, no padding, and no invalid bit pattern.
pub unsafe trait Element: Copy + Default + Send + Sync + 'static {
    /// Its dtype.
    const DTYPE: DType;
}

macro_rules! elements {
    ($($type:ty: $dtype:ident),*) => {$(
        // SAFETY: it is a plain number.
        unsafe impl Element for $type {
            const DTYPE: DType = DType::$dtype;
        }
    )*};
}

elements!(i8: I8, i16: I16, i32: I32, i64: I64, u8: U8, u16: U16, u32: U32, u64: U64, f32: F32, f64: F64);

/// A dtype and a shape, without data.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TensorSpec {
    /// The element type.
    pub dtype: DType,
    /// The extents. The rank, or any extent, may be unknown.
    pub shape: Option<Vec<Option<usize>>>,
}

handle! {
    /// An array in host memory. Its elements never change, so it is freely shared.
    pub struct Tensor(sw_tensor, sw_tensor_release)
}
debug!(Tensor, dtype, shape);

impl Tensor {
    /// Takes over `elements`, which are in row-major order, without a copy.
    pub fn from_vec<T: Element>(shape: &[usize], elements: Vec<T>) -> Result<Self> {
        unsafe extern "C" fn release<T>(elements: *mut c_void) {
            drop(unsafe { Box::from_raw(elements.cast::<Vec<T>>()) });
        }

        let count = shape.iter().fold(1, |count: usize, &extent| count.saturating_mul(extent));
        if count != elements.len() {
            return Err(Error::invalid(format!(
                "{} elements do not fill the shape {shape:?}",
                elements.len()
            )));
        }
        let (data, extents) = (elements.as_ptr().cast(), all_signed(shape));
        // SAFETY: moving the vector leaves its elements in place, and `release` runs exactly once.
        unsafe {
            make!(sw_tensor_wrap(
                T::DTYPE as i32,
                extents.as_ptr(),
                extents.len(),
                null(),
                data,
                1,
                Box::into_raw(Box::new(elements)).cast(),
                Some(release::<T>),
            ))
        }
    }

    /// A tensor with one axis.
    pub fn vector<T: Element>(elements: impl Into<Vec<T>>) -> Result<Self> {
        let elements = elements.into();
        Self::from_vec(&[elements.len()], elements)
    }

    /// A tensor with no axes.
    pub fn scalar<T: Element>(element: T) -> Result<Self> {
        Self::from_vec(&[], vec![element])
    }

    /// Copies elements of any dtype, little-endian and in row-major order.
    pub fn from_bytes(dtype: DType, shape: &[usize], bytes: &[u8]) -> Result<Self> {
        let shape = all_signed(shape);
        unsafe {
            make!(sw_tensor_create(
                dtype as i32,
                shape.as_ptr(),
                shape.len(),
                bytes.as_ptr().cast(),
                bytes.len()
            ))
        }
    }

    /// A tensor of zeros.
    pub fn zeros(dtype: DType, shape: &[usize]) -> Result<Self> {
        let shape = all_signed(shape);
        unsafe { make!(sw_tensor_create(dtype as i32, shape.as_ptr(), shape.len(), null(), 0)) }
    }

    /// The element type. Fails only for one that is newer than this crate.
    pub fn dtype(&self) -> Result<DType> {
        DType::known(unsafe { get!(sw_tensor_dtype(self.as_ptr())) })
    }

    /// The extent of each axis.
    pub fn shape(&self) -> Vec<usize> {
        unsafe {
            read_extents(get!(sw_tensor_shape(self.as_ptr())), get!(sw_tensor_rank(self.as_ptr())))
        }
    }

    /// A copy with another dtype.
    pub fn cast(&self, dtype: DType) -> Result<Self> {
        unsafe { make!(sw_tensor_cast(self.as_ptr(), dtype as i32)) }
    }

    /// Borrows the elements. Fails for another dtype, or if they are strided or unaligned.
    pub fn as_slice<T: Element>(&self) -> Result<&[T]> {
        self.check_dtype::<T>()?;
        let data = unsafe { get!(sw_tensor_data(self.as_ptr())) }.cast::<T>();
        if !data.is_aligned() || unsafe { get!(sw_tensor_is_contiguous(self.as_ptr())) } == 0 {
            return Err(Error::new(
                Code::FailedPrecondition,
                "the elements are strided or unaligned; use to_vec",
            ));
        }
        // SAFETY: neither the library nor this crate writes to a tensor once it is handed out.
        Ok(unsafe { read_slice(data, self.byte_size() / size_of::<T>()) })
    }

    /// Copies the elements in row-major order. Fails for another dtype.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        self.check_dtype::<T>()?;
        self.read()
    }

    /// Copies the elements' bytes in row-major order.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        self.read()
    }

    /// The only element. Fails for another dtype or any other number of elements.
    pub fn item<T: Element>(&self) -> Result<T> {
        self.check_dtype::<T>()?;
        if self.byte_size() != size_of::<T>() {
            return Err(Error::invalid(format!(
                "expected one element, not the shape {:?}",
                self.shape()
            )));
        }
        Ok(self.read()?[0])
    }

    fn byte_size(&self) -> usize {
        unsafe { get!(sw_tensor_byte_size(self.as_ptr())) }
    }

    fn check_dtype<T: Element>(&self) -> Result<()> {
        match self.dtype()? {
            dtype if dtype == T::DTYPE => Ok(()),
            dtype => Err(Error::invalid(format!(
                "the tensor holds {dtype:?}, not {:?}; cast it first",
                T::DTYPE
            ))),
        }
    }

    fn read<T: Element>(&self) -> Result<Vec<T>> {
        let mut elements = vec![T::default(); self.byte_size() / size_of::<T>()];
        let size = size_of_val(elements.as_slice());
        unsafe { call!(sw_tensor_read(self.as_ptr(), elements.as_mut_ptr().cast(), size)) }?;
        Ok(elements)
    }
}
