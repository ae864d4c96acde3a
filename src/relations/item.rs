//! The trait for the values that [`gather`](super::gather) collects, such as events, edges and features.

use phenosql_kernels::Rows;

/// The compact form of one input row, without its sample. Its codes are numbers.
pub trait Item: Copy + Default + Send + 'static {
    /// The fixed-size form in which an item is spilled to disk.
    type Bytes: AsRef<[u8]> + AsMut<[u8]> + Default;

    /// Replaces each code's number in one partition with `ranks[number]`, its position among all the sorted codes.
    fn renumber(self, ranks: &[u32]) -> Self;
    /// Sorts each sample's items, so that results do not depend on the order of the input's rows.
    fn sort(rows: &mut Rows<Self>);
    fn to_bytes(self) -> Self::Bytes;
    fn from_bytes(bytes: Self::Bytes) -> Self;
}

/// Encodes an item that consists of one 64-bit value (a time or a weight) and some codes.
pub fn pack<const BYTES: usize>(value: u64, codes: &[u32]) -> [u8; BYTES] {
    let mut bytes = [0; BYTES];
    bytes[..8].copy_from_slice(&value.to_le_bytes());
    bytes[8..].as_chunks_mut().0.iter_mut().zip(codes).for_each(|(slot, code)| *slot = code.to_le_bytes());
    bytes
}

/// Reverses [`pack`].
pub fn unpack<const CODES: usize>(bytes: &[u8]) -> (u64, [u32; CODES]) {
    let codes = std::array::from_fn(|index| u32::from_le_bytes(bytes[8..].as_chunks().0[index]));
    (u64::from_le_bytes(bytes.as_chunks().0[0]), codes)
}
