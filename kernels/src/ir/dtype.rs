//! Element types.

/// The type of a tensor's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[allow(missing_docs)]
pub enum DType {
    Bool,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F16,
    BF16,
    F32,
    F64,
}

/// The family that a type belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Class {
    Bool,
    Signed,
    Unsigned,
    Float,
}

impl DType {
    /// Name, family, bytes, and the OpenCL C type that holds an element.
    const fn row(self) -> (&'static str, Class, usize, &'static str) {
        match self {
            Self::Bool => ("bool", Class::Bool, 1, "uchar"),
            Self::I8 => ("int8", Class::Signed, 1, "char"),
            Self::I16 => ("int16", Class::Signed, 2, "short"),
            Self::I32 => ("int32", Class::Signed, 4, "int"),
            Self::I64 => ("int64", Class::Signed, 8, "long"),
            Self::U8 => ("uint8", Class::Unsigned, 1, "uchar"),
            Self::U16 => ("uint16", Class::Unsigned, 2, "ushort"),
            Self::U32 => ("uint32", Class::Unsigned, 4, "uint"),
            Self::U64 => ("uint64", Class::Unsigned, 8, "ulong"),
            Self::F16 => ("float16", Class::Float, 2, "ushort"),
            Self::BF16 => ("bfloat16", Class::Float, 2, "ushort"),
            Self::F32 => ("float32", Class::Float, 4, "float"),
            Self::F64 => ("float64", Class::Float, 8, "double"),
        }
    }

    /// The name that NumPy gives the type.
    pub const fn name(self) -> &'static str {
        self.row().0
    }

    /// The type's family.
    pub const fn class(self) -> Class {
        self.row().1
    }

    /// Bytes in one element.
    pub const fn bytes(self) -> usize {
        self.row().2
    }

    /// The OpenCL C type that holds an element. The 16-bit floats are held as their bits.
    pub const fn c_type(self) -> &'static str {
        self.row().3
    }

    /// The OpenCL C type of `width` elements.
    pub fn c_vector(self, width: usize) -> String {
        if width == 1 { self.c_type().into() } else { format!("{}{width}", self.c_type()) }
    }

    /// Whether this is a floating-point type.
    pub const fn is_float(self) -> bool {
        matches!(self.class(), Class::Float)
    }

    /// Whether this is a signed or unsigned integer type.
    pub const fn is_integer(self) -> bool {
        matches!(self.class(), Class::Signed | Class::Unsigned)
    }

    /// Whether this is a 16-bit float. These are moved and cast, but have no arithmetic.
    pub const fn is_half(self) -> bool {
        matches!(self, Self::F16 | Self::BF16)
    }

    /// The type in which arithmetic on this type is done.
    pub const fn computed_as(self) -> Self {
        if self.is_half() { Self::F32 } else { self }
    }

    /// The unsigned integer type of the same size.
    pub const fn as_unsigned(self) -> Self {
        match self.bytes() {
            1 => Self::U8,
            2 => Self::U16,
            4 => Self::U32,
            _ => Self::U64,
        }
    }

    /// The integer type that a float is first converted to, on its way to this integer type. With
    /// it, a small negative number wraps in an unsigned type as it does on x86.
    pub const fn truncated_via(self) -> Self {
        match self {
            Self::U64 => Self::U64,
            Self::I64 | Self::U32 => Self::I64,
            _ => Self::I32,
        }
    }

    /// The narrower of int32 and int64 that holds every number up to `count`.
    pub const fn index_for(count: usize) -> Self {
        if count <= i32::MAX as usize { Self::I32 } else { Self::I64 }
    }
}

impl std::fmt::Display for DType {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(self.name())
    }
}
