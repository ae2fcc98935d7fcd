//! The one error of every CPU call.

/// As `#[derive(thiserror::Error)]`, which would be a fortieth of a clean build.
macro_rules! with_messages {
    ($(#[$attribute:meta])* pub enum Error {$(
        $(#[doc = $doc:literal])*
        #[error($($message:tt)*)]
        #[non_exhaustive]
        $variant:ident { $($field:ident: $ty:ty),* $(,)? },
    )*}) => {
        $(#[$attribute])*
        pub enum Error {
            $($(#[doc = $doc])* #[non_exhaustive] $variant { $($field: $ty),* },)*
        }

        impl std::fmt::Display for Error {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                match self {
                    $(Self::$variant { $($field),* } => write!(f, $($message)*),)*
                }
            }
        }

        impl std::error::Error for Error {}
    };
}

with_messages! {
    /// Why a call was refused. Shapes are `(rows, columns)`, and strides count elements.
    #[derive(Clone, Debug, PartialEq, Eq)]
    #[non_exhaustive]
    #[allow(missing_docs, reason = "each message says what its fields are")]
    pub enum Error {
        /// A view reaches outside its slice.
        #[error(
            "a {}×{} matrix from element {first} with strides {strides:?} does not fit a slice of {len}",
            shape.0, shape.1
        )]
        #[non_exhaustive]
        OutsideSlice { shape: (usize, usize), first: usize, strides: (isize, isize), len: usize },

        /// A later matrix of a batch reaches outside the slice.
        #[error(
            "{count} matrices of {}×{}, {stride} elements apart, do not fit a slice of {len}",
            shape.0, shape.1
        )]
        #[non_exhaustive]
        BatchOutsideSlice { count: usize, shape: (usize, usize), stride: isize, len: usize },

        /// A block, or a split, lies outside its matrix.
        #[error(
            "a {}×{} block at {origin:?} does not fit a {}×{} matrix",
            shape.0, shape.1, within.0, within.1
        )]
        #[non_exhaustive]
        OutsideMatrix { origin: (usize, usize), shape: (usize, usize), within: (usize, usize) },

        /// Two elements of a mutable view are at one address.
        #[error("a mutable {}×{} matrix with strides {strides:?} overlaps itself", shape.0, shape.1)]
        #[non_exhaustive]
        Overlap { shape: (usize, usize), strides: (isize, isize) },

        /// A mutable view's rows and columns both interleave, which `ndarray` cannot express.
        #[error("ndarray has no mutable {}×{} view with strides {strides:?}, where rows and columns both interleave", shape.0, shape.1)]
        #[non_exhaustive]
        Interleaved { shape: (usize, usize), strides: (isize, isize) },

        /// The matrices of a mutable batch may share elements.
        #[error(
            "mutable {}×{} matrices with strides {strides:?} cannot be kept apart by a batch stride of {stride}",
            shape.0, shape.1
        )]
        #[non_exhaustive]
        BatchOverlap { shape: (usize, usize), strides: (isize, isize), stride: isize },

        /// The shapes of a product do not agree.
        #[error(
            "cannot multiply {}×{} by {}×{} into {}×{}: the shapes must be m×k, k×n and m×n",
            a.0, a.1, b.0, b.1, c.0, c.1
        )]
        #[non_exhaustive]
        Shapes { a: (usize, usize), b: (usize, usize), c: (usize, usize) },

        /// An argument has the wrong number of elements.
        #[error("{what} has length {found}, and {expected} is needed")]
        #[non_exhaustive]
        Length { what: &'static str, found: usize, expected: usize },

        /// An epilogue's matrix does not have the shape of C.
        #[error("{what} is {}×{}, and C is {}×{}", found.0, found.1, expected.0, expected.1)]
        #[non_exhaustive]
        ArgumentShape { what: &'static str, found: (usize, usize), expected: (usize, usize) },

        /// A size is beyond what can be addressed.
        #[error("a {}×{} matrix is too large to address", shape.0, shape.1)]
        #[non_exhaustive]
        TooLarge { shape: (usize, usize) },

        /// Options were given that cannot be combined.
        #[error("{reason}")]
        #[non_exhaustive]
        Options { reason: &'static str },

        /// C is of a type from which a sum cannot go on.
        #[error(
            "beta and `accumulate` cannot read a C of `{output}` into sums of `{accumulator}`: it must be of that type, or a half float if that is a real float"
        )]
        #[non_exhaustive]
        UnreadableOutput { output: &'static str, accumulator: &'static str },

        /// Zero points were given with a kernel whose sums they cannot correct.
        #[error(
            "zero points need a kernel that adds `a * b` to an integer and has no `identity`, and `{kernel}` is not one"
        )]
        #[non_exhaustive]
        ZeroPoints { kernel: &'static str },

        /// An operand packed for one table was given to another.
        #[error("the operand was packed for `{packed_for}`, and cannot be used with `{used_with}`")]
        #[non_exhaustive]
        PackedForAnother { packed_for: &'static str, used_with: &'static str },

        /// A table's length is not a multiple of its width.
        #[error("{what} has length {len}, which is not a whole number of rows of {width}")]
        #[non_exhaustive]
        PartialRow { what: &'static str, len: usize, width: usize },

        /// The rows of a sparse batch would overlap.
        #[error("a batch stride of {stride} is less than the width, {width}")]
        #[non_exhaustive]
        BatchStride { stride: usize, width: usize },

        /// The offsets of bags do not divide up the indices.
        #[error(
            "offset {position} is {offset}, but offsets must start at 0, never fall, and end at {indices}, the number of indices"
        )]
        #[non_exhaustive]
        BagOffset { position: usize, offset: i64, indices: usize },

        /// An index is negative, or past the last row.
        #[error("index {index}, at position {position}, is outside a table of {rows} rows")]
        #[non_exhaustive]
        IndexOutsideTable { position: usize, index: i64, rows: usize },

        /// The allocator refused.
        #[error("could not allocate {bytes} bytes")]
        #[non_exhaustive]
        OutOfMemory { bytes: usize },

        /// `verify()` found a variant that disagrees with its function.
        #[error("the {isa} variant of `{kernel}` disagrees with the function: {case}")]
        #[non_exhaustive]
        Verification { kernel: &'static str, isa: &'static str, case: String },

        /// Two matrices that must have one shape do not.
        #[error("{what} is {}×{}, and {other} is {}×{}", found.0, found.1, expected.0, expected.1)]
        #[non_exhaustive]
        UnequalShapes {
            what: &'static str,
            found: (usize, usize),
            other: &'static str,
            expected: (usize, usize),
        },

        /// A kernel swaps the pairs or the halves of rows that do not divide evenly.
        #[error(
            "`{kernel}` swaps a row's elements, so it needs a width that is a multiple of {multiple}, and not {width}"
        )]
        #[non_exhaustive]
        UnevenWidth { kernel: &'static str, width: usize, multiple: usize },

        /// An index, or the length of a row, is beyond the type in which a kernel takes it.
        #[error("{what} would reach {value}, and its type holds at most {most}")]
        #[non_exhaustive]
        IndexOverflow { what: &'static str, value: u64, most: u64 },

        /// An argument has none of the values that it may have.
        #[error("{what} is {found}, and must be {allowed}")]
        #[non_exhaustive]
        BadValue { what: &'static str, found: String, allowed: &'static str },

        /// A format of weights has only whole blocks.
        #[error("k is {k}, and {format} needs a multiple of its block of {block}")]
        #[non_exhaustive]
        PartialBlock { format: &'static str, block: usize, k: usize },

        /// A quantised weight has more bits than its format.
        #[error("the code at {position:?} is {code}, which does not fit {bits} bits")]
        #[non_exhaustive]
        CodeTooLarge { code: u8, position: (usize, usize), bits: u32 },

        /// A weight is not finite, or its block's scale would not be.
        #[error("the weight at {position:?} is {value}, which {format} cannot hold")]
        #[non_exhaustive]
        Unrepresentable { format: &'static str, value: String, position: (usize, usize) },

        /// Activations are rounded only for a product with quantised weights.
        #[error("`int8_activations` needs a `QuantizedMatrix` as B, and this {}×{} B is not one", shape.0, shape.1)]
        #[non_exhaustive]
        DenseWeights { shape: (usize, usize) },

        /// More values are to be selected than a row has.
        #[error("cannot select {count} values from each row of {columns}")]
        #[non_exhaustive]
        TooManySelected { count: usize, columns: usize },

        /// An option that reads or masks C was given to a product that has none.
        #[error("{what} needs a C, and `smallest`, `largest` and `row_sums` have none")]
        #[non_exhaustive]
        NeedsC { what: &'static str },

        /// An operand of attention does not suit those before it. Shapes are heads, rows and columns.
        #[error("{what} has heads, rows and columns of {found:?}, and attention needs {expected:?}")]
        #[non_exhaustive]
        AttentionShape { what: &'static str, found: [usize; 3], expected: [usize; 3] },

        /// The heads of Q cannot be shared out among those of K and V.
        #[error("Q has {heads} heads, which is no multiple of the {kv_heads} of K and V")]
        #[non_exhaustive]
        UnevenHeads { heads: usize, kv_heads: usize },

        /// A call on many tables was refused for one of them.
        #[error("in table {table}: {cause}")]
        #[non_exhaustive]
        InTable { table: usize, cause: Box<Error> },
    }
}

impl Error {
    /// How many indices a sparse update got through: the position of the one outside the table,
    /// also as the cause of an [`InTable`](Self::InTable), or else 0. A failed lookup writes nothing, whatever this says.
    pub fn rows_done(&self) -> usize {
        match self {
            Error::IndexOutsideTable { position, .. } => *position,
            Error::InTable { cause, .. } => cause.rows_done(),
            _ => 0,
        }
    }

    #[inline]
    pub(crate) fn in_table(self, table: usize) -> Self {
        Error::InTable { table, cause: Box::new(self) }
    }
}
