//! The setting `notify-keyspace-events`.

use std::fmt;
use std::str::FromStr;

/// One letter of the setting. Its number is its place in `LETTERS`.
#[derive(Clone, Copy)]
pub(crate) enum Class {
    Generic = 0,
    String = 1,
    List = 2,
    Set = 3,
    Hash = 4,
    SortedSet = 5,
    Expired = 6,
    Stream = 8,
    New = 10,
    Keyspace = 11,
    Keyevent = 12,
    Miss = 13,
}

/// In the order that Redis prints them. Evictions and modules have a letter, and never an event.
const LETTERS: &str = "g$lshzxetdnKEm";
/// What `A` stands for.
const ALL: u16 = (1 << Class::New as u16) - 1;

/// Which keyspace notifications are published, in the letters of Redis. The default is none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct EventClasses(u16);

impl EventClasses {
    pub(crate) fn has(self, class: Class) -> bool {
        self.0 >> class as u16 & 1 == 1
    }

    /// Whether events of a class go to any channel.
    pub(crate) fn publishes(self, class: Class) -> bool {
        self.has(class) && (self.has(Class::Keyspace) || self.has(Class::Keyevent))
    }

    pub(crate) fn bits(self) -> u16 {
        self.0
    }

    pub(crate) fn from_bits(bits: u16) -> Self {
        Self(bits)
    }
}

impl FromStr for EventClasses {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let bits =
            |letter| if letter == 'A' { Some(ALL) } else { Some(1 << LETTERS.find(letter)?) };
        let all = text.chars().try_fold(0, |all, letter| Some(all | bits(letter)?));
        all.map(Self).ok_or("Invalid event class character. Use 'Ag$lshzxeKEtmdn'.")
    }
}

impl fmt::Display for EventClasses {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (start, bits) = if self.0 & ALL == ALL { ("A", self.0 & !ALL) } else { ("", self.0) };
        let letters = LETTERS.char_indices().filter(|(at, _)| bits >> at & 1 == 1);
        write!(f, "{start}{}", letters.map(|(_, letter)| letter).collect::<String>())
    }
}
