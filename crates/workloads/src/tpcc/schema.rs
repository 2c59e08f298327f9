//! TPC-C's tables. Each row has the specification's size, and money is in cents.
//!
//! Columns that change often are kept apart from those that are only read.

use crate::table::{Key, rows};

/// By warehouse: [`Warehouse`], and its year-to-date payments.
pub const WAREHOUSE: u8 = b'W';
pub const WAREHOUSE_YTD: u8 = b'w';
/// By warehouse and district: [`District`], its year-to-date payments and its next order's number.
pub const DISTRICT: u8 = b'D';
pub const DISTRICT_YTD: u8 = b'd';
pub const NEXT_ORDER: u8 = b'x';
/// By warehouse, district and customer: [`Customer`], [`Balance`] and up to 500 bytes of notes.
pub const CUSTOMER: u8 = b'C';
pub const BALANCE: u8 = b'b';
pub const NOTES: u8 = b'c';
/// By warehouse, district, last name, first name and customer: the customer.
const BY_NAME: u8 = b'n';
/// By warehouse, district, customer and order: the order.
pub const BY_CUSTOMER: u8 = b'o';
/// By the customer's warehouse, district and number, and their count of payments: [`History`].
pub const HISTORY: u8 = b'H';
/// By warehouse, district and order: [`Order`] and [`Undelivered`].
pub const ORDER: u8 = b'O';
pub const NEW_ORDER: u8 = b'N';
/// By warehouse, district, order and line: [`Line`].
pub const LINE: u8 = b'L';
/// By item: [`Item`].
pub const ITEM: u8 = b'I';
/// By warehouse and item: [`Stock`].
pub const STOCK: u8 = b'S';

pub const DISTRICTS: u32 = 10;
pub const NOTES_BYTES: usize = 500;
/// Each customer starts with one payment of this much.
pub const FIRST_PAYMENT: i64 = 1000;

rows! {
    /// Taxes and discounts are in hundredths of a percent.
    Warehouse[81] { tax: u16 }
    District[83] { tax: u16 }
    Customer[131] { discount: u16, bad_credit: bool }
    Balance[24] { balance: i64, ytd: i64, payments: u32, deliveries: u32 }
    History[46] { warehouse: u32, district: u32, amount: i64 }
    Order[24] { customer: u32, carrier: Option<u8>, lines: u32, all_local: bool }
    Undelivered[8] { order: u32 }
    Line[54] { item: u32, supplier: u32, quantity: u32, amount: i64, delivered: bool }
    Item[82] { price: i64 }
    Stock[306] { quantity: u32, ytd: u32, orders: u32, remote_orders: u32 }
}

/// The prefix of the index's entries for one of the thousand last names.
pub fn by_name(warehouse: u32, district: u32, name: u32) -> Key {
    const SYLLABLES: [&str; 10] =
        ["BAR", "OUGHT", "ABLE", "PRI", "PRES", "ESE", "ANTI", "CALLY", "ATION", "EING"];
    let syllables = [name / 100, name / 10 % 10, name % 10].map(|digit| SYLLABLES[digit as usize]);
    Key::new(BY_NAME, &[warehouse, district]).text(&syllables.concat())
}
