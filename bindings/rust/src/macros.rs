//! The shapes that the raw bindings and the safe ones repeat.

macro_rules! opaque {
    ($name:ident) => {
        #[repr(C)]
        pub struct $name {
            _private: [u8; 0],
        }
    };
}

/// A C struct. Its default is all zeros, with `struct_size` set.
macro_rules! structure {
    ($name:ident { struct_size: usize, $($field:ident: $type:ty,)* }) => {
        #[repr(C)]
        #[derive(Clone, Copy, Debug)]
        pub struct $name {
            pub struct_size: usize,
            $(pub $field: $type,)*
        }

        impl Default for $name {
            fn default() -> Self {
                // SAFETY: zero is valid for numbers, pointers and optional functions.
                Self { struct_size: size_of::<Self>(), ..unsafe { std::mem::zeroed() } }
            }
        }
    };
}

macro_rules! functions {
    ($($name:ident($($parameter:ident: $type:ty),*) $(-> $result:ty)?;)*) => {
        /// Every function of the library. [`crate::api`] gives the loaded ones.
        pub struct Api {
            $(pub $name: unsafe extern "C" fn($($parameter: $type),*) $(-> $result)?,)*
        }

        impl Api {
            /// `find` must give the address of the function with a NUL-terminated name.
            pub(crate) unsafe fn resolve(
                find: impl Fn(&str) -> crate::Result<*mut c_void>,
            ) -> crate::Result<Self> {
                Ok(Self {$($name: unsafe {
                    std::mem::transmute::<*mut c_void, unsafe extern "C" fn($($type),*) $(-> $result)?>(
                        find(concat!(stringify!($name), "\0"))?,
                    )
                },)*})
            }
        }
    };
}

/// Calls a function that cannot fail. The library must be loaded, as it is once a handle exists.
macro_rules! get {
    ($function:ident($($argument:expr),* $(,)?)) => {
        ($crate::library::loaded().$function)($($argument),*)
    };
}

/// Calls a function that returns an error, and gives a `Result<()>`.
macro_rules! call {
    ($function:ident($($argument:expr),* $(,)?)) => {{
        let error = ($crate::api()?.$function)($($argument),*);
        $crate::Error::check(error)
    }};
}

/// Calls a function whose last parameter, left out here, is `out`, and gives a `Result` of that.
macro_rules! make {
    ($function:ident($($argument:expr),* $(,)?)) => {{
        let mut out = std::mem::zeroed();
        call!($function($($argument,)* &raw mut out)).and_then(|()| $crate::ffi::Output::adopt(out))
    }};
}

/// `make!` for a function that gives an `sw_value`, as any `FromValue`.
macro_rules! value {
    ($($call:tt)*) => {
        make!($($call)*).and_then($crate::Value::get)
    };
}

/// Copies the extents that a function lends along with their number.
macro_rules! extents {
    ($function:ident($handle:expr)) => {{
        let mut count = 0;
        let data = get!($function($handle, &raw mut count));
        $crate::ffi::read_extents(data, count)
    }};
}

/// The owner of a handle that the headers call immutable or synchronized.
macro_rules! handle {
    ($(#[$meta:meta])* $visibility:vis struct $name:ident($raw:ident, $release:ident)) => {
        $(#[$meta])*
        #[derive(Clone)]
        $visibility struct $name(std::sync::Arc<$crate::ffi::Owned<$crate::sys::$raw>>);

        // SAFETY: such a handle may be used and released on any thread.
        unsafe impl Send for $crate::ffi::Owned<$crate::sys::$raw> {}
        unsafe impl Sync for $crate::ffi::Owned<$crate::sys::$raw> {}

        impl $name {
            /// The C handle, for use with [`sys`](crate::sys). It stays owned by `self`.
            $visibility fn as_ptr(&self) -> *mut $crate::sys::$raw {
                self.0.as_ptr()
            }
        }

        impl $crate::ffi::Output for $name {
            type Raw = *mut $crate::sys::$raw;

            unsafe fn adopt(raw: Self::Raw) -> $crate::Result<Self> {
                let release = $crate::library::loaded().$release;
                Ok(Self(unsafe { $crate::ffi::Owned::new(raw, release) }?.into()))
            }
        }
    };
}

/// Implements `Debug` as the name of the type, and what some of its methods return.
macro_rules! debug {
    ($type:ident $(, $method:ident)*) => {
        impl std::fmt::Debug for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($type))
                    $(.field(stringify!($method), &self.$method()))*
                    .finish_non_exhaustive()
            }
        }
    };
}

/// Implements `Display` and `Debug` by a function that describes a handle.
macro_rules! display {
    ($type:ident, $function:ident) => {
        impl std::fmt::Display for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                let text =
                    || -> $crate::Result<String> { unsafe { value!($function(self.as_ptr())) } };
                f.write_str(&text().map_err(|_| std::fmt::Error)?)
            }
        }

        impl std::fmt::Debug for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                write!(f, "{}({self})", stringify!($type))
            }
        }
    };
}

/// An enum of the ABI's constants.
macro_rules! constants {
    ($(#[$meta:meta])* pub enum $name:ident {
        $($(#[$variant_meta:meta])* $variant:ident = $constant:ident,)*
    }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        #[repr(i32)]
        pub enum $name {
            $(
                $(#[$variant_meta])*
                #[doc = concat!("`", stringify!($constant), "` in C.")]
                $variant = $crate::sys::$constant,
            )*
        }

        impl $name {
            /// The variant with this number in the C ABI, if this crate knows it.
            pub fn from_raw(raw: i32) -> Option<Self> {
                [$(Self::$variant),*].into_iter().find(|&variant| variant as i32 == raw)
            }
        }
    };
}

/// Implements `Eq` and `Hash` by the functions that compare and hash handles.
macro_rules! comparable {
    ($type:ident, $equal:ident, $hash:ident) => {
        impl PartialEq for $type {
            fn eq(&self, other: &Self) -> bool {
                unsafe { get!($equal(self.as_ptr(), other.as_ptr())) != 0 }
            }
        }

        impl Eq for $type {}

        impl std::hash::Hash for $type {
            fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
                state.write_i64(unsafe { get!($hash(self.as_ptr())) });
            }
        }
    };
}

/// `make!` or `value!` for a function that takes a shape after its first arguments.
macro_rules! with_shape {
    ($macro:ident!($function:ident($($before:expr),*; $shape:expr $(; $($after:expr),*)?))) => {{
        let shape = $crate::ffi::all_signed($shape);
        $macro!($function($($before,)* shape.as_ptr(), shape.len() $($(, $after)*)?))
    }};
}
