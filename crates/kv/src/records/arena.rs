//! Pages by number, with a memory of which page had the keys that were asked for lately.
//!
//! A command looks its key up several times, and only the first need search the ordered index. A hint
//! is checked by finding the key in the page, so none ever has to be withdrawn.

use std::ops::{Index, IndexMut};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use super::key::Key;
use super::page::Page;

/// Several for each key of the largest epochs.
const MOST_HINTS: usize = 1 << 15;
const HINTS_FOR_A_PAGE: usize = 16;

#[derive(Default)]
pub struct PageArena {
    /// Each with its name. A vacant place has an empty page.
    pages: Vec<(Key, Arc<Page>)>,
    vacant: Vec<u32>,
    hints: Vec<AtomicU32>,
}

impl PageArena {
    /// Returns the page's number.
    pub fn add(&mut self, name: Key, page: Page) -> u32 {
        if let Some(number) = self.vacant.pop() {
            self[number] = (name, Arc::new(page));
            return number;
        }
        self.pages.push((name, Arc::new(page)));
        let hints = (self.pages.len() * HINTS_FOR_A_PAGE).next_power_of_two().min(MOST_HINTS);
        self.hints.resize_with(hints, AtomicU32::default);
        self.pages.len() as u32 - 1
    }

    pub fn remove(&mut self, number: u32) -> Arc<Page> {
        self.vacant.push(number);
        let empty = (Key::default(), Arc::new(Page::new(std::iter::empty())));
        std::mem::replace(&mut self[number], empty).1
    }

    /// A hash's low byte is for the key's pointer, and its high byte rules most wrong hints out.
    fn hint(&self, hash: u64) -> Option<&AtomicU32> {
        self.hints.get((hash >> 8) as usize & self.hints.len().wrapping_sub(1))
    }

    /// The page that last had a key with about this hash.
    pub fn recall(&self, hash: u64) -> Option<u32> {
        let hint = self.hint(hash)?.load(Ordering::Relaxed);
        (hint >> 24 == (hash >> 56) as u32).then_some(hint & 0xff_ffff)
    }

    /// Of a very large number only the low bits stay, which is a wrong hint like any other.
    pub fn remember(&self, hash: u64, number: u32) {
        let hint = ((hash >> 56) as u32) << 24 | number & 0xff_ffff;
        self.hint(hash).inspect(|place| place.store(hint, Ordering::Relaxed));
    }
}

impl Index<u32> for PageArena {
    type Output = (Key, Arc<Page>);

    fn index(&self, number: u32) -> &Self::Output {
        &self.pages[number as usize]
    }
}

impl IndexMut<u32> for PageArena {
    fn index_mut(&mut self, number: u32) -> &mut Self::Output {
        &mut self.pages[number as usize]
    }
}
