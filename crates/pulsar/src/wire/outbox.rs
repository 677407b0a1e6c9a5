//! Frames on their way to a socket. Large bodies are shared and not copied.

use std::collections::VecDeque;
use std::io::IoSlice;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use prost::Message as _;

use super::CHECKSUM_MAGIC;
use super::brief::Brief;
use crate::proto::{BaseCommand, Body};

/// Below this, copying costs less than one more slice in a vectored write.
const SHARED_BYTES_MIN: usize = 2 << 10;
/// The copied bytes are cut into chunks, so that they are neither moved nor kept when they grow.
const CHUNK_BYTES: usize = 64 << 10;

/// Write it as a [`Buf`]: its bytes are `chunks` followed by `copied`.
#[derive(Default)]
pub struct Outbox {
    chunks: VecDeque<Bytes>,
    copied: BytesMut,
    pushed: u64,
    written: u64,
}

impl Outbox {
    pub fn push(&mut self, command: Body) {
        self.push_header(command, 0);
    }

    /// `checksum` covers the parts of `body`, joined.
    pub fn push_entry(&mut self, command: Body, checksum: u32, body: &[&Bytes]) {
        self.push_header(command, 6 + body.iter().map(|part| part.len()).sum::<usize>());
        self.copied.put_slice(&CHECKSUM_MAGIC);
        self.copied.put_u32(checksum);
        for &part in body {
            if part.len() < SHARED_BYTES_MIN {
                self.copied.put_slice(part);
            } else {
                self.cut_chunk();
                self.chunks.push_back(part.clone());
            }
        }
    }

    fn push_header(&mut self, command: Body, rest_bytes: usize) {
        if self.copied.len() >= CHUNK_BYTES - 2 * SHARED_BYTES_MIN {
            self.cut_chunk();
            self.copied = BytesMut::with_capacity(CHUNK_BYTES);
        }
        if let Some(encoded) = Brief::new().encode(&command) {
            self.push_sizes(encoded.len(), rest_bytes);
            return self.copied.put_slice(encoded);
        }
        let command = BaseCommand { kind: command.kind(), body: Some(command) };
        self.push_sizes(command.encoded_len(), rest_bytes);
        command.encode_raw(&mut self.copied);
    }

    fn push_sizes(&mut self, command_bytes: usize, rest_bytes: usize) {
        self.copied.put_u32((4 + command_bytes + rest_bytes) as u32);
        self.copied.put_u32(command_bytes as u32);
        self.pushed += (8 + command_bytes + rest_bytes) as u64;
    }

    fn cut_chunk(&mut self) {
        if !self.copied.is_empty() {
            self.chunks.push_back(self.copied.split().freeze());
        }
    }

    /// All bytes ever pushed.
    pub fn pushed(&self) -> u64 {
        self.pushed
    }

    /// All bytes ever taken out.
    pub fn written(&self) -> u64 {
        self.written
    }
}

impl Buf for Outbox {
    fn remaining(&self) -> usize {
        (self.pushed - self.written) as usize
    }

    fn chunk(&self) -> &[u8] {
        self.chunks.front().map_or(&self.copied, |chunk| chunk)
    }

    fn chunks_vectored<'a>(&'a self, slices: &mut [IoSlice<'a>]) -> usize {
        let chunks = self.chunks.iter().map(|chunk| &chunk[..]).chain([&self.copied[..]]);
        let filled = slices.iter_mut().zip(chunks.filter(|chunk| !chunk.is_empty()));
        filled.map(|(slice, chunk)| *slice = IoSlice::new(chunk)).count()
    }

    fn advance(&mut self, mut count: usize) {
        self.written += count as u64;
        while let Some(chunk) = self.chunks.pop_front_if(|chunk| chunk.len() <= count) {
            count -= chunk.len();
        }
        match self.chunks.front_mut() {
            Some(chunk) => chunk.advance(count),
            None => self.copied.advance(count),
        }
    }
}
