use std::cell::RefCell;
use std::marker::PhantomData;

use serde::Serialize;
use serde::de::DeserializeOwned;
use zstd::bulk::{Compressor, Decompressor};

thread_local! {
    // Setting one up costs more than a small value's compression.
    static COMPRESSOR: RefCell<Compressor<'static>> = RefCell::new(Compressor::new(1).expect("the level is valid"));
    static DECOMPRESSOR: RefCell<Decompressor<'static>> = RefCell::default();
}

/// A value at rest in a cache, as compressed JSON. A tree of small allocations takes several times the room.
pub struct Packed<T> {
    bytes: Box<[u8]>,
    of: PhantomData<fn() -> T>,
}

impl<T: Serialize + DeserializeOwned> Packed<T> {
    pub fn new(value: &T) -> Self {
        let json = serde_json::to_vec(value).expect("what is cached came from JSON");
        let compressed = COMPRESSOR.with_borrow_mut(|zstd| zstd.compress(&json)).expect("any bytes can be compressed");
        Self { bytes: compressed.as_slice().into(), of: PhantomData }
    }

    pub fn unpack(&self) -> T {
        self.try_unpack().expect("it reads as it was written")
    }

    /// For a type that can write what it cannot read, as Kubernetes' `Time` does with the year -1.
    pub fn try_unpack(&self) -> Option<T> {
        let size = zstd::zstd_safe::get_frame_content_size(&self.bytes).ok()??.try_into().ok()?;
        serde_json::from_slice(&DECOMPRESSOR.with_borrow_mut(|zstd| zstd.decompress(&self.bytes, size)).ok()?).ok()
    }
}

impl<T> Packed<T> {
    pub fn size(&self) -> usize {
        self.bytes.len()
    }
}

impl<T> PartialEq for Packed<T> {
    fn eq(&self, other: &Self) -> bool {
        self.bytes == other.bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_packed_value_is_smaller_and_compares_and_unpacks_as_it_was() {
        let (one, other) = (vec!["the same words".to_owned(); 100], vec!["other words".to_owned(); 100]);
        let packed = Packed::new(&one);
        assert!(packed.size() < 100, "{}", packed.size());
        assert!(packed == Packed::new(&one) && packed != Packed::new(&other));
        assert_eq!(packed.unpack(), one);
    }
}
